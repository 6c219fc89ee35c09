// The matrix product by panels, for CPUs, with the batch along axis 1. gemm_operands.h gives the
// layout, and panel_product.h the parameters.
#include "gemm_operands.h"
#include "register_block.h"

typedef struct {
  const __global storage *a, *b;
  __global storage *c;
  real alpha, beta;
  Epilogue epilogue;
} Operands;

#include "panel_product.h"

// Four steps of four columns that each lie along K.
INLINE void turn_square(const __global storage *const *lines, int k, real *to) {
  real4 rows[4];
  UNROLL for (int i = 0; i < 4; i++) rows[i] = LOAD_UNALIGNED(4, lines[i] + k);
  vstore4((real4)(rows[0].x, rows[1].x, rows[2].x, rows[3].x), 0, to);
  vstore4((real4)(rows[0].y, rows[1].y, rows[2].y, rows[3].y), 0, to + COLUMNS);
  vstore4((real4)(rows[0].z, rows[1].z, rows[2].z, rows[3].z), 0, to + 2 * COLUMNS);
  vstore4((real4)(rows[0].w, rows[1].w, rows[2].w, rows[3].w), 0, to + 3 * COLUMNS);
}

INLINE void fill_panel(Sizes sizes, const Operands *operands, int n, int k, int depth,
                       real panel[PANEL_K][COLUMNS]) {
  const __global storage *b = operands->b + k * B_K_STEP;
#if B_ALONG_K
  NO_UNROLL for (int column = 0; column < COLUMNS; column += 4) {
    const __global storage *lines[4];
    UNROLL for (int i = 0; i < 4; i++) lines[i] = b + min(n + column + i, SIZE_N - 1) * B_LINE_STEP;
    for (int at = 0; at + 4 <= depth; at += 4) turn_square(lines, at, panel[at] + column);
    for (int at = depth / 4 * 4; at < depth; at++)
      UNROLL for (int i = 0; i < 4; i++) panel[at][column + i] = LOAD(lines[i] + at);
  }
#else
  for (int at = 0; at < depth; at++) copy_step(b + at * B_K_STEP + n, SIZE_N - n, panel[at]);
#endif
}

INLINE void store_block(Sizes sizes, const Operands *operands, int m, int n, int rows,
                        real block[ROWS][COLUMNS]) {
  const int count = SIZE_N % COLUMNS ? min(COLUMNS, SIZE_N - n) : COLUMNS;
  NO_UNROLL for (int i = 0; i < rows; i++) {
    __global storage *c = operands->c + (m + i) * LDC + n;
    UNROLL for (int j = 0; j < VECTORS; j++)
      JOIN(vstore, VWND)(operands->alpha * JOIN(vload, VWND)(j, block[i]), j, block[i]);
    if (READS_C(operands->beta))
      for (int j = 0; j < count; j++) block[i][j] += operands->beta * LOAD(c + j);
    store_run(block[i], c, count, moved(operands->epilogue, n, (m + i) * SIZE_N + n), true);
  }
}

PANEL_KERNEL gemm_panel(const __global storage *restrict a, int a_offset,
                        const __global storage *restrict b, int b_offset,
                        RESULT_ARGUMENTS SIZES_ARGUMENT) {
  const int product = BATCH > 1 ? get_global_id(1) : 0;
  const Operands operands = {a + a_offset + START(A, product), b + b_offset + START(B, product),
                             c + c_offset + START(C, product), alpha, beta, EPILOGUE_OF(product)};
  panel_product(sizes, &operands);
}
