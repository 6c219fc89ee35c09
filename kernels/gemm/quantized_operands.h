// C[SIZE_M][SIZE_N] = A[SIZE_M][SIZE_K] times block-quantised weights, and then the epilogue.
//
// Each of the SIZE_N columns is stored along K as whole blocks of BLOCK codes of BITS bits, low bits
// first, with a scale for each block: weight = (code - zero) * scale. The weights start at a
// multiple of 16 bytes.
//
// ZERO_POINTS  none for the middle code; packed like codes, a column in whole bytes; or float
#include "epilogue.h"
#include "sizes.h"

#define PER_WORD (32 / BITS)
#define CODE_MASK ((1u << BITS) - 1)
#define COLUMN_BLOCKS CEIL_DIV(SIZE_K, BLOCK)
#define COLUMN_WORDS (COLUMN_BLOCKS * (BLOCK / PER_WORD))

#define ZERO_POINTS_none 0
#define ZERO_POINTS_packed 1
#define ZERO_POINTS_float 2
#define ZEROS_ARE(kind) (JOIN(ZERO_POINTS_, ZERO_POINTS) == ZERO_POINTS_##kind)

#if ZEROS_ARE(float)
#define Zero storage
#define COLUMN_ZEROS COLUMN_BLOCKS
#else
#define Zero uchar
#define COLUMN_ZEROS CEIL_DIV(COLUMN_BLOCKS * BITS, 8)
#endif
#if ZEROS_ARE(none)
#define ZERO_ARGUMENTS
#define ZEROS 0
#else
#define ZERO_ARGUMENTS , const __global Zero *restrict zeros, int zeros_offset
#define ZEROS zeros + zeros_offset
#endif

typedef struct {
  const __global uint *words;
  const __global storage *scales;
  const __global Zero *zeros;
} Column;

#define WEIGHT_ARGUMENTS                                       \
  const __global uint *restrict weights, int weights_offset,   \
  const __global storage *restrict scales, int scales_offset ZERO_ARGUMENTS
#define FIRST_COLUMN {weights + weights_offset / 4, scales + scales_offset, ZEROS}
#define RESULT_ARGUMENTS __global storage *restrict c, int c_offset EPILOGUE_ARGUMENTS

INLINE Column column_after(Sizes sizes, Column column, int count) {
  column.words += count * COLUMN_WORDS, column.scales += count * COLUMN_BLOCKS;
  if (!ZEROS_ARE(none)) column.zeros += count * COLUMN_ZEROS;
  return column;
}

// Columns past the matrix repeat its last.
INLINE Column column_at(Sizes sizes, Column first, int n) {
  return column_after(sizes, first, min(n, SIZE_N - 1));
}

INLINE real zero_of(Column column, uint block) {
#if ZEROS_ARE(none)
  return 1 << (BITS - 1);
#elif ZEROS_ARE(packed)
  return column.zeros[block / (8 / BITS)] >> block % (8 / BITS) * BITS & CODE_MASK;
#else
  return LOAD(column.zeros + block);
#endif
}

// Code `e` of each word, less `zero`. Conversions are slow, so the code stays where it is and gets
// the exponent at which its lowest bit is worth 1. Taking that power of two away is exact.
#define PLACE(e) ((e) * BITS % 16)
#define POWER(e) ((real)(1 << (23 - PLACE(e))))
#define RAISED(type, words, e) \
  JOIN(as_, type)(((words) >> ((e) * BITS & 16) & CODE_MASK << PLACE(e)) | (150u - PLACE(e)) << 23)
#if ZEROS_ARE(float)
#define CENTRED(type, words, e, zero) (RAISED(type, words, e) - POWER(e) - (zero))
#else
#define CENTRED(type, words, e, zero) (RAISED(type, words, e) - (POWER(e) + (zero)))
#endif

// From `k` on, which is a multiple of 4.
INLINE real4 four_weights(Column column, uint k) {
  const uint4 codes = (uint4)(column.words[k / PER_WORD] >> k % PER_WORD * BITS) >>
                      (uint4)(0, BITS, 2 * BITS, 3 * BITS);
  return CENTRED(float4, codes, 0, zero_of(column, k / BLOCK)) * LOAD(column.scales + k / BLOCK);
}

// Scaling a block's sum, and not each weight, can overflow too soon or lose a NaN. So a sum that
// is not finite is done again by this. `row` is that of A.
INLINE real plain_sum(Sizes sizes, const __global storage *row, Column column) {
  real sum = 0;
  NO_UNROLL for (int k = 0; k < SIZE_K && !isnan(sum); k += 4) {
    real weights[4];
    unpack4(four_weights(column, k), weights);
    UNROLL for (int e = 0; e < 4; e++)
      if (k + e < SIZE_K) sum += weights[e] * LOAD(row + k + e);
  }
  return sum;
}

INLINE void store_result(Sizes sizes, __global storage *c, Epilogue epilogue, int m, int n, real sum) {
  const int at = m * SIZE_N + n;
  STORE(FINISH(1, sum, LOAD(epilogue.bias + n), LOAD(epilogue.residual + at)), c + at);
}
