// The matrix product for CPUs: one item for each block of C along axis 0, and the batch along
// axis 1. gemm_operands.h gives the layout, and register_block.h the block's parameters.
// A packed operand is a row of panels, each [SIZE_K][ROWS or COLUMNS] and read front to back.
//
// ROWS_FIRST  1 gives neighbouring items the same columns of B, 0 the same rows of A
// KWID        steps of K that are unrolled
#include "gemm_operands.h"
#include "register_block.h"

#define ROW_BLOCKS CEIL_DIV(SIZE_M, ROWS)
#define COLUMN_BLOCKS CEIL_DIV(SIZE_N, COLUMNS)
#define PRODUCT (BATCH > 1 ? (int)get_global_id(1) : 0)

// An item fills PACK_DEPTH steps of one panel; lines past the matrix are zero.
#define DEFINE_PACK(name, X, type, put, lines, width)                                        \
  BLOCK_KERNEL GROUP_SIZE(1, 1, 1)                                                           \
  void name(const __global storage *restrict from, int offset, __global type *restrict to) { \
    const int item = get_global_id(0), panels = CEIL_DIV(lines, width);                      \
    const int first = item % panels * width, begin = item / panels * PACK_DEPTH;             \
    const int count = min(width, lines - first);                                             \
    from += offset + PRODUCT * X##_STRIDE + first * X##_LINE_STEP;                           \
    to += (PRODUCT * panels * width + first) * SIZE_K;                                       \
    for (int k = begin; k < min(begin + PACK_DEPTH, SIZE_K); k++) {                          \
      const __global storage *values = from + k * X##_K_STEP;                                \
      if (count == width) {                                                                  \
        UNROLL for (int i = 0; i < width; i++)                                               \
          put(LOAD(values + (long)i * X##_LINE_STEP), to + k * width + i);                   \
      } else {                                                                               \
        for (int i = 0; i < width; i++)                                                      \
          put(i < count ? LOAD(values + i * X##_LINE_STEP) : 0, to + k * width + i);         \
      }                                                                                      \
    }                                                                                        \
  }
#define ASSIGN(value, p) (*(p) = (value))
#if PACK_A
DEFINE_PACK(gemm_pack_a, A, storage, STORE, SIZE_M, ROWS)
#endif
#if PACK_B
DEFINE_PACK(gemm_pack_b, B, real, ASSIGN, SIZE_N, COLUMNS)
#endif

// B is `real` either way: halves are always packed.
BLOCK_KERNEL GROUP_SIZE(GROUP, 1, 1)
void gemm_product(const __global storage *restrict a, int a_offset,
                  const __global real *restrict b, int b_offset,
                  __global storage *restrict c, int c_offset, real alpha, real beta) {
  const int item = get_global_id(0);
  if (item >= ROW_BLOCKS * COLUMN_BLOCKS) return;
  const int m = (ROWS_FIRST ? item % ROW_BLOCKS : item / COLUMN_BLOCKS) * ROWS;
  const int n = (ROWS_FIRST ? item / ROW_BLOCKS : item % COLUMN_BLOCKS) * COLUMNS;
  const int last_row = SIZE_M % ROWS ? min(ROWS, SIZE_M - m) - 1 : ROWS - 1;
  const int count = SIZE_N % COLUMNS ? min(COLUMNS, SIZE_N - n) : COLUMNS;
  // Unpacked, the last block moves left to stay inside B, and drops the columns that it repeats.
  const int repeated = PACK_B ? 0 : COLUMNS - count;
#if PACK_A
  a += ((A_STRIDE ? PRODUCT : 0) * ROW_BLOCKS * ROWS + m) * SIZE_K;
#else
  a += a_offset + PRODUCT * A_STRIDE + m * A_LINE_STEP;
#endif
#if PACK_B
  b += ((B_STRIDE ? PRODUCT : 0) * COLUMN_BLOCKS * COLUMNS + n) * SIZE_K;
#else
  b += b_offset + PRODUCT * B_STRIDE + n - repeated;
#endif

  Lanes sums[ROWS][VECTORS];
  block_clear(sums);
#pragma unroll KWID
  for (int k = 0; k < SIZE_K; k++) {
    block_step(sums, a, PACK_A ? 1 : A_LINE_STEP, PACK_A ? ROWS - 1 : last_row, b);
    a += PACK_A ? ROWS : A_K_STEP;
    b += PACK_B ? COLUMNS : B_K_STEP;
  }
  UNROLL for (int i = 0; i < ROWS; i++)
    UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] *= alpha;

  real block[ROWS][COLUMNS];
  block_spill(sums, block);
  c += c_offset + PRODUCT * C_STRIDE + m * LDC + n;
  NO_UNROLL for (int i = 0; i <= last_row; i++, c += LDC) {
    real *row = block[i] + repeated;
    if (READS_C(beta))
      for (int j = 0; j < count; j++) row[j] += beta * LOAD(c + j);
    store_run(row, c, count);
  }
}
