// C[SIZE_M][SIZE_N] = A B for CPUs, by register_block.h's blocks. An item copies a short panel of B
// into its own memory, where the nearest cache holds it while many blocks of rows meet it. So B may
// lie in any way, and is never written out.
//
// PANEL_K   steps of K in a panel
// PANELS    neighbouring panels that an item takes in turn, for the same part of A
// ITEM_M    the most rows that it takes
// KWID      steps of K that are unrolled
//
// Before it, include register_block.h, and define the type `Operands`, with a pointer `a`, and A_LINE_STEP and A_K_STEP.
// Afterwards, define the two functions declared below.
#define ITEM_BLOCKS CEIL_DIV(ITEM_M, ROWS)
#define ROW_BLOCKS CEIL_DIV(SIZE_M, ROWS)
#define ROW_PARTS CEIL_DIV(ROW_BLOCKS, ITEM_BLOCKS)
#define EACH_SUM UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < VECTORS; j++)
#define PANEL_KERNEL BLOCK_KERNEL GROUP_SIZE(1, 1, 1) void

// `depth` steps from k on, of COLUMNS columns from n on. Those past the matrix may hold anything.
INLINE void fill_panel(Sizes sizes, const Operands *operands, int n, int k, int depth,
                       real panel[PANEL_K][COLUMNS]);
// The first `rows` rows of a block.
INLINE void store_block(Sizes sizes, const Operands *operands, int m, int n, int rows,
                        real block[ROWS][COLUMNS]);

// One step of a panel, from `count` neighbouring elements.
INLINE void copy_step(const __global storage *from, int count, real *to) {
  if (count >= COLUMNS) {
    UNROLL for (int j = 0; j < VECTORS; j++)
      JOIN(vstore, VWND)(LOAD_UNALIGNED(VWND, from + j * VWND), j, to);
  } else {
    for (int at = 0; at < COLUMNS; at++) to[at] = at < count ? LOAD(from + at) : 0;
  }
}

INLINE void add_panel(Sizes sizes, Lanes sums[ROWS][VECTORS], const __global storage *a,
                      int last_row, const real *b, int depth) {
#pragma unroll KWID
  for (int k = 0; k < depth; k++, a += A_K_STEP, b += COLUMNS)
    BLOCK_STEP(sums, a + (long)min(i, last_row) * A_LINE_STEP, b)
}

// The item along axis 0 has one part of the rows, and PANELS panels. Each panel's sums start from
// zero, so a long sum rounds as a short one does.
INLINE void panel_product(Sizes sizes, const Operands *operands) {
  const int item = get_global_id(0), part = item % ROW_PARTS;
  const int first_n = item / ROW_PARTS * (PANELS * COLUMNS);
  const int each = CEIL_DIV(ROW_BLOCKS, ROW_PARTS), begin = part * each;
  const int blocks = min(each, ROW_BLOCKS - begin);
  Lanes totals[PANELS][ITEM_BLOCKS][ROWS][VECTORS];
  real panel[PANEL_K][COLUMNS] __attribute__((aligned(64)));
  NO_UNROLL for (int k = 0; k < SIZE_K; k += PANEL_K) {
    const int depth = SIZE_K % PANEL_K ? min(PANEL_K, SIZE_K - k) : PANEL_K;
    NO_UNROLL for (int own = 0, n = first_n; own < PANELS && n < SIZE_N; own++, n += COLUMNS) {
      fill_panel(sizes, operands, n, k, depth, panel);
      NO_UNROLL for (int at = 0, m = begin * ROWS; at < blocks; at++, m += ROWS) {
        const __global storage *a = operands->a + m * A_LINE_STEP + k * A_K_STEP;
        const int rows = SIZE_M % ROWS ? min(ROWS, SIZE_M - m) : ROWS;
        Lanes sums[ROWS][VECTORS];
        block_clear(sums);
        if (rows == ROWS) add_panel(sizes, sums, a, ROWS - 1, panel[0], depth);
        else add_panel(sizes, sums, a, rows - 1, panel[0], depth);
        if (k) EACH_SUM sums[i][j] += totals[own][at][i][j];
        if (k + PANEL_K < SIZE_K) {
          EACH_SUM totals[own][at][i][j] = sums[i][j];
        } else {
          real block[ROWS][COLUMNS];
          block_spill(sums, block);
          store_block(sizes, operands, m, n, rows, block);
        }
      }
    }
  }
}
