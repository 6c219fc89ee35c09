// One instruction of NVIDIA's matrix units: 32 neighbouring items (a warp) multiply 16 rows of A by
// 8 columns of B over one step of K, and add the result to sums of the type `real`.
//
// PTX     1 uses inline PTX (compute capability 8.0 or later). With 0 the same functions have
//         plain bodies, which are slow, and let any device check the kernels built on them.
// FORMAT  what the unit multiplies:
//         tf32    floats rounded to 11 bits
//         fp16    halves as they are
//         bf16    bfloat16 values as they are
//         tf32x3  floats as a high and a low part of 11 bits each; three products
//         bf16x3  the same with parts of 8 bits, which take half the time and memory
//         fp64    doubles as they are (9.0 or later); a unit's two parts are its two elements
//
// A unit is UNIT neighbours along K, and a step is four units. Item 4 g + q of a warp supplies unit
// q of rows g and g + 8 and of column g, and gets columns 2 q and 2 q + 1 of those two rows.
#ifndef MATRIX_UNIT_H
#define MATRIX_UNIT_H

#include "half_words.h"

#define FORMAT_tf32 0
#define FORMAT_fp16 1
#define FORMAT_tf32x3 2
#define FORMAT_bf16x3 3
#define FORMAT_bf16 4
#define FORMAT_fp64 5
#define FORMAT_IS(name) (JOIN(FORMAT_, FORMAT) == FORMAT_##name)
#define IS_SPLIT (FORMAT_IS(tf32x3) || FORMAT_IS(bf16x3))
#define PARTS (IS_SPLIT || FORMAT_IS(fp64) ? 2 : 1)

#if FORMAT_IS(tf32) || FORMAT_IS(tf32x3) || FORMAT_IS(fp64)
#define UNIT 2
#else
#define UNIT 4
#endif

// What the formats keep of a float.
#define TF32_BITS 0xffffe000u
#define BF16_BITS 0xffff0000u

// Values of 16 bits are only moved, so they travel as bits.
#if PRECISION == 16
#define ELEMENT ushort
#else
#define ELEMENT REAL
#endif
typedef ELEMENT element;
typedef JOIN(ELEMENT, UNIT) Unit;

// A unit as the matrix unit takes it: two words for each part, the high one first.
#if PARTS == 2
typedef uint4 Words;
#define PART(words, part) ((part) ? (words).hi : (words).lo)
#else
typedef uint2 Words;
#define PART(words, part) (words)
#endif

// Where the plain bodies pass their operands around the warp: one for each item.
typedef struct { real4 upper, lower, column; } Exchange;

#if PTX
#define EXCHANGE_MEMORY(name, items) __local Exchange *name = 0

INLINE uint to_tf32(float value) {
  uint bits;
  __asm__("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

INLINE uint to_bf16_pair(float2 values) {
  uint bits;
  __asm__("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(values.y), "f"(values.x));
  return bits;
}

#if FORMAT_IS(fp64)
INLINE double4 multiply_add(uint4 a, uint2 b, double4 sums, __local Exchange *exchange) {
  double x = sums.x, y = sums.y, z = sums.z, w = sums.w;
  __asm__ volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
                   " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                   : "+d"(x), "+d"(y), "+d"(z), "+d"(w)
                   : "d"(as_double(a.xy)), "d"(as_double(a.zw)), "d"(as_double(b)));
  return (double4)(x, y, z, w);
}
#else
#if UNIT == 2
#define INSTRUCTION "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
#elif FORMAT_IS(fp16)
#define INSTRUCTION "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
#else
#define INSTRUCTION "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
#endif

INLINE float4 multiply_add(uint4 a, uint2 b, float4 sums, __local Exchange *exchange) {
  float x = sums.x, y = sums.y, z = sums.z, w = sums.w;
  __asm__ volatile(INSTRUCTION " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  return (float4)(x, y, z, w);
}
#endif

#else
#define EXCHANGE_MEMORY(name, items) __local Exchange name[items]

// Ties go away from zero.
INLINE uint to_tf32(float value) {
  return isnan(value) ? 0x7fffe000u : (as_uint(value) + 0x1000u) & TF32_BITS;
}

// Ties go to even.
INLINE uint to_bf16(float value) {
  const uint bits = as_uint(value);
  return isnan(value) ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
}

INLINE uint to_bf16_pair(float2 values) { return to_bf16(values.x) | to_bf16(values.y) << 16; }

INLINE real4 decode(uint2 words) {
#if FORMAT_IS(fp64)
  return (double4)(as_double(words), 0, 0, 0);
#elif UNIT == 2
  return (float4)(as_float2(words & TF32_BITS), 0, 0);
#elif FORMAT_IS(fp16)
  return vload_half4(0, (const __private half *)&words);
#else
  return as_float4((uint4)(words << 16, words & BF16_BITS));
#endif
}

// Every item of the work-group must call it.
INLINE real4 multiply_add(uint4 a, uint2 b, real4 sums, __local Exchange *exchange) {
  const uint item = get_local_id(0);
  exchange[item].upper = decode(FORMAT_IS(fp64) ? a.xy : a.xz);
  exchange[item].lower = decode(FORMAT_IS(fp64) ? a.zw : a.yw);
  exchange[item].column = decode(b);
  barrier(CLK_LOCAL_MEM_FENCE);
  const __local Exchange *rows = exchange + item / 4 * 4;
  const __local Exchange *columns = exchange + item / 32 * 32 + item % 4 * 8;
  real4 step = 0;
  for (int q = 0; q < 4; q++) {
    const real4 upper = rows[q].upper, lower = rows[q].lower;
    const real4 left = columns[q].column, right = columns[q + 4].column;
    step += (real4)(dot(upper, left), dot(upper, right), dot(lower, left), dot(lower, right));
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return sums + step;
}
#endif

// The `a` of multiply_add, from one part of a unit of rows g and g + 8.
INLINE uint4 pair_rows(uint2 upper, uint2 lower) {
  return FORMAT_IS(fp64) ? (uint4)(upper, lower) : (uint4)(upper.x, lower.x, upper.y, lower.y);
}

INLINE Unit unit_from(const element *values) {
#if UNIT == 2
  return (Unit)(values[0], values[1]);
#else
  return (Unit)(values[0], values[1], values[2], values[3]);
#endif
}

// Elements `stride` apart, of which the first `count` exist; the others are zero. A unit that
// `is_whole` is aligned, and exists either wholly or not at all.
INLINE Unit load_unit(const __global element *from, uint stride, int count, bool is_whole) {
  if (is_whole) return count > 0 ? *(const __global Unit *)from : (Unit)0;
  element values[4] = {0, 0, 0, 0};
  UNROLL for (int e = 0; e < UNIT; e++)
    if (e < count) values[e] = from[e * stride];
  return unit_from(values);
}

#include "matrix_encoding.h"

#endif
