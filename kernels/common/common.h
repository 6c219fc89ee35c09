// Types and small helpers for every family.
//
// PRECISION             bits of `storage`, the type in memory: 16, 32 or 64. Arithmetic is in
//                       `real`, which is float for 16, so half needs no extension.
// RELAX_WORKGROUP_SIZE  0 tells the compiler the work-group's size; 1 leaves it out.
#ifndef COMMON_H
#define COMMON_H

// Tests on constants of the shape are there to be folded away.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wunknown-pragmas"
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wconstant-logical-operand"
#pragma clang diagnostic ignored "-Wtautological-compare"
#pragma clang diagnostic ignored "-Wpsabi"
#endif

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define ROUND_UP(a, b) (CEIL_DIV(a, b) * (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

#if RELAX_WORKGROUP_SIZE
#define GROUP_SIZE(x, y, z)
#else
#define GROUP_SIZE(x, y, z) __attribute__((reqd_work_group_size(x, y, z)))
#endif

#if PRECISION == 64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define REAL double
#else
#define REAL float
#endif
typedef REAL real;
typedef REAL real1;
typedef JOIN(REAL, 2) real2;
typedef JOIN(REAL, 4) real4;
typedef JOIN(REAL, 8) real8;
typedef JOIN(REAL, 16) real16;
#define VECTOR(width) JOIN(real, width)

// Between `storage` in global memory and `real`. The ALIGNED forms take widths 1, 2 and 4 and go
// through typed pointers, because NVIDIA splits vloadN into scalar loads. The UNALIGNED forms
// take 2 to 16.
#if PRECISION == 16
#define storage half
#define LOAD(p) vload_half(0, p)
#define STORE(value, p) vstore_half(value, 0, p)
#define LOAD_HALVES_1 vload_half
#define LOAD_HALVES_2 vloada_half2
#define LOAD_HALVES_4 vloada_half4
#define STORE_HALVES_1 vstore_half
#define STORE_HALVES_2 vstorea_half2
#define STORE_HALVES_4 vstorea_half4
#define LOAD_ALIGNED(width, p) JOIN(LOAD_HALVES_, width)(0, p)
#define STORE_ALIGNED(width, value, p) JOIN(STORE_HALVES_, width)(value, 0, p)
#define LOAD_UNALIGNED(width, p) JOIN(vload_half, width)(0, p)
#define STORE_UNALIGNED(width, value, p) JOIN(vstore_half, width)(value, 0, p)
#else
#define storage real
#define LOAD(p) (*(p))
#define STORE(value, p) (*(p) = (value))
#define LOAD_ALIGNED(width, p) (*(const __global VECTOR(width) *)(p))
#define STORE_ALIGNED(width, value, p) (*(__global VECTOR(width) *)(p) = (value))
#define LOAD_UNALIGNED(width, p) JOIN(vload, width)(0, p)
#define STORE_UNALIGNED(width, value, p) JOIN(vstore, width)(value, 0, p)
#endif

// Between a vector of width 1, 2 or 4 and a private array.
#define PACK(width, from) JOIN(pack, width)(from)
#define UNPACK(width, value, to) JOIN(unpack, width)(value, to)
INLINE real1 pack1(const real *from) { return from[0]; }
INLINE real2 pack2(const real *from) { return (real2)(from[0], from[1]); }
INLINE real4 pack4(const real *from) { return (real4)(from[0], from[1], from[2], from[3]); }
INLINE void unpack1(real1 value, real *to) { to[0] = value; }
INLINE void unpack2(real2 value, real *to) { to[0] = value.x, to[1] = value.y; }
INLINE void unpack4(real4 value, real *to) { unpack2(value.lo, to), unpack2(value.hi, to + 2); }

#endif
