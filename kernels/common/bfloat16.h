// With BFLOAT16, `storage` is bfloat16, the upper half of a float, instead of half. This replaces
// the loads and stores of common.h, so the families that have no such precision do not depend on it.
#ifndef BFLOAT16_H
#define BFLOAT16_H

#include "common.h"

#if BFLOAT16
// Narrowing rounds to the nearest, and ties to even.
#define DEFINE_BFLOAT16(width, n)                                                      \
  typedef ushort##n Bits##width;                                                       \
  INLINE float##n widen##width(ushort##n bits) {                                       \
    return as_float##n(convert_uint##n(bits) << 16);                                   \
  }                                                                                    \
  INLINE ushort##n narrow##width(float##n values) {                                    \
    const uint##n bits = as_uint##n(values);                                           \
    const uint##n rounded = (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;                \
    return convert_ushort##n(isnan(values) ? (uint##n)0x7fffu : rounded);              \
  }
DEFINE_BFLOAT16(1, )
DEFINE_BFLOAT16(2, 2)
DEFINE_BFLOAT16(4, 4)
DEFINE_BFLOAT16(8, 8)
DEFINE_BFLOAT16(16, 16)

#undef storage
#undef LOAD
#undef STORE
#undef LOAD_ALIGNED
#undef STORE_ALIGNED
#undef LOAD_UNALIGNED
#undef STORE_UNALIGNED
#define storage ushort
#define LOAD(p) widen1(*(p))
#define STORE(value, p) (*(p) = narrow1(value))
#define LOAD_ALIGNED(width, p) JOIN(widen, width)(*(const __global JOIN(Bits, width) *)(p))
#define STORE_ALIGNED(width, value, p) \
  (*(__global JOIN(Bits, width) *)(p) = JOIN(narrow, width)(value))
#define LOAD_UNALIGNED(width, p) JOIN(widen, width)(JOIN(vload, width)(0, p))
#define STORE_UNALIGNED(width, value, p) JOIN(vstore, width)(JOIN(narrow, width)(value), 0, p)
#endif

#endif
