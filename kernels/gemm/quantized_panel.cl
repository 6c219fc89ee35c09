// Many rows times quantised weights, for CPUs: each panel (panel_product.h) is dequantised as it is
// filled. quantized_operands.h gives the layout.
#include "quantized_operands.h"
#include "register_block.h"

#define A_LINE_STEP SIZE_K
#define A_K_STEP 1
typedef struct { const __global storage *a; Column first; __global storage *c; Epilogue epilogue; } Operands;

#include "panel_product.h"

// A vector holds the same word of VWND columns. A panel starts with a word, and has room for whole ones.
#define RUN_K SMALLER(BLOCK, 32)

INLINE void fill_panel(Sizes sizes, const Operands *operands, int n, int k, int depth,
                       real panel[PANEL_K][COLUMNS]) {
  NO_UNROLL for (int j = 0; j < VECTORS; j++) {
    Column columns[VWND];
    UNROLL for (int lane = 0; lane < VWND; lane++)
      columns[lane] = column_at(sizes, operands->first, n + j * VWND + lane);
    NO_UNROLL for (int at = 0; at < depth; at += RUN_K) {
      const uint first = k + at;
      union { Lanes all; real each[VWND]; } scales, zeros;
      UNROLL for (int lane = 0; lane < VWND; lane++) {
        scales.each[lane] = LOAD(columns[lane].scales + first / BLOCK);
        zeros.each[lane] = zero_of(columns[lane], first / BLOCK);
      }
      UNROLL for (int word = 0; word < RUN_K / PER_WORD; word++) {
        union { JOIN(uint, VWND) all; uint each[VWND]; } words;
        UNROLL for (int lane = 0; lane < VWND; lane++)
          words.each[lane] = (columns[lane].words + first / PER_WORD)[word];
        UNROLL for (int e = 0; e < PER_WORD; e++)
          JOIN(vstore, VWND)(CENTRED(JOIN(float, VWND), words.all, e, zeros.all) * scales.all, j,
                             panel[at + word * PER_WORD + e]);
      }
    }
  }
}

INLINE void store_block(Sizes sizes, const Operands *operands, int m, int n, int rows,
                        real block[ROWS][COLUMNS]) {
  NO_UNROLL for (int i = 0, at = m * SIZE_N + n; i < rows; i++, at += SIZE_N)
    store_run(block[i], operands->c + at, min(COLUMNS, SIZE_N - n), moved(operands->epilogue, n, at),
              true);
}

PANEL_KERNEL quantized_panel(const __global storage *restrict a, int a_offset, WEIGHT_ARGUMENTS,
                             RESULT_ARGUMENTS SIZES_ARGUMENT) {
  const Operands operands = {a + a_offset, FIRST_COLUMN, c + c_offset, EPILOGUE(0, 0)};
  panel_product(sizes, &operands);
}
