// Aligned loads and stores of several halves as one word, because NVIDIA splits its own.
#ifndef HALF_WORDS_H
#define HALF_WORDS_H

#include "common.h"

#if PRECISION == 16 && !BFLOAT16
#define DEFINE_HALVES(width, n, Word)                                   \
  INLINE float##n load_halves##width(const __global half *from) {       \
    const Word word = *(const __global Word *)from;                     \
    return LOAD_HALVES_##width(0, (const __private half *)&word);       \
  }                                                                     \
  INLINE void store_halves##width(float##n values, __global half *to) { \
    Word word;                                                          \
    STORE_HALVES_##width(values, 0, (__private half *)&word);           \
    *(__global Word *)to = word;                                        \
  }
DEFINE_HALVES(1, , ushort)
DEFINE_HALVES(2, 2, uint)
DEFINE_HALVES(4, 4, uint2)

#undef LOAD_ALIGNED
#undef STORE_ALIGNED
#define LOAD_ALIGNED(width, p) JOIN(load_halves, width)(p)
#define STORE_ALIGNED(width, value, p) JOIN(store_halves, width)(value, p)
#endif

#endif
