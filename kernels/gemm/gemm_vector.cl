// The matrix product for CPUs: one item for each block of C along axis 0, and the batch along
// axis 1. gemm_operands.h gives the layout, and register_block.h the block's parameters.
//
// ROWS_FIRST  1 gives neighbouring items the same columns of B, 0 the same rows of A
// KWID        steps of K that are unrolled
#include "gemm_operands.h"
#include "register_block.h"

#define ROW_BLOCKS CEIL_DIV(SIZE_M, ROWS)
#define COLUMN_BLOCKS CEIL_DIV(SIZE_N, COLUMNS)
#define PRODUCT (BATCH > 1 ? (int)get_global_id(1) : 0)

#define DEFINE_PACK(name, X, type, put, lines, width)                                              \
  DEFINE_PANEL(name##_panel, type, put, width)                                                     \
  BLOCK_KERNEL GROUP_SIZE(1, 1, 1) void name(const __global storage *restrict from, int offset,    \
                                             __global type *restrict to SIZES_ARGUMENT) {          \
    to += PRODUCT * ROUND_UP(lines, width) * SIZE_K;                                               \
    name##_panel(from + offset + START(X, PRODUCT), to, lines, SIZE_K, X##_LINE_STEP, X##_K_STEP); \
  }
#if PACK_A
DEFINE_PACK(gemm_pack_a, A, storage, STORE, SIZE_M, ROWS)
#endif
#if PACK_B
DEFINE_PACK(gemm_pack_b, B, real, ASSIGN, SIZE_N, COLUMNS)
#endif

INLINE void add_rows(Sizes sizes, Lanes sums[ROWS][VECTORS], int rows, int last_row,
                     const __global storage *a, const __global real *b) {
#pragma unroll KWID
  for (int k = 0; k < SIZE_K; k++) {
    STEP_OF_ROWS(rows, sums, a + (PACK_A ? i : (long)min(i, last_row) * A_LINE_STEP), b)
    a += PACK_A ? ROWS : A_K_STEP;
    b += PACK_B ? COLUMNS : B_K_STEP;
  }
}

// B is `real` either way: halves are always packed.
BLOCK_KERNEL GROUP_SIZE(GROUP, 1, 1)
void gemm_product(const __global storage *restrict a, int a_offset,
                  const __global real *restrict b, int b_offset, RESULT_ARGUMENTS SIZES_ARGUMENT) {
  const int item = get_global_id(0);
  if (item >= ROW_BLOCKS * COLUMN_BLOCKS) return;
  const int m = (ROWS_FIRST ? item % ROW_BLOCKS : item / COLUMN_BLOCKS) * ROWS;
  const int n = (ROWS_FIRST ? item / ROW_BLOCKS : item % COLUMN_BLOCKS) * COLUMNS;
  const int last_row = SIZE_M % ROWS ? min(ROWS, SIZE_M - m) - 1 : ROWS - 1;
  const int count = SIZE_N % COLUMNS ? min(COLUMNS, SIZE_N - n) : COLUMNS;
  // Unpacked, the last block moves left to stay inside B, and drops the columns that it repeats.
  const int repeated = PACK_B ? 0 : COLUMNS - count;
#if PACK_A
  a += ((A_SHARED ? 0 : PRODUCT) * ROW_BLOCKS * ROWS + m) * SIZE_K;
#else
  a += a_offset + START(A, PRODUCT) + m * A_LINE_STEP;
#endif
#if PACK_B
  b += ((B_SHARED ? 0 : PRODUCT) * COLUMN_BLOCKS * COLUMNS + n) * SIZE_K;
#else
  b += b_offset + START(B, PRODUCT) + n - repeated;
#endif

  Lanes sums[ROWS][VECTORS];
  block_clear(sums);
  // A last block that is at most half full does half the work.
  if (last_row < ROWS / 2) add_rows(sizes, sums, ROWS / 2, last_row, a, b);
  else add_rows(sizes, sums, ROWS, last_row, a, b);
  UNROLL for (int i = 0; i < ROWS; i++)
    UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] *= alpha;

  real block[ROWS][COLUMNS];
  block_spill(sums, block);
  c += c_offset + START(C, PRODUCT) + m * LDC + n;
  NO_UNROLL for (int i = 0; i <= last_row; i++, c += LDC) {
    real *row = block[i] + repeated;
    if (READS_C(beta))
      for (int j = 0; j < count; j++) row[j] += beta * LOAD(c + j);
    const Epilogue epilogue = EPILOGUE(n, (PRODUCT * SIZE_M + m + i) * SIZE_N + n);
    store_run(row, c, count, epilogue, true);
  }
}
