// Convolution for CPUs, from the planes of conv_planes.h as they lie.
//
// register_block.h explains the block's parameters. Besides those:
// UNROLL_TAPS    0 unrolls nothing, 1 a row of taps, 2 the whole window
// FILTERS_FIRST  1 gives neighbouring items the same pixels, 0 the same filters
#include "conv_layout.h"
#include "register_block.h"
#include "conv_planes.h"

#define FILTER_BLOCKS CEIL_DIV(FILTERS, ROWS)
#define PIXEL_BLOCKS CEIL_DIV(SPAN, COLUMNS)

#if UNROLL_TAPS == 2
#define EACH_ROW UNROLL
#else
#define EACH_ROW NO_UNROLL
#endif
#if UNROLL_TAPS
#define EACH_TAP UNROLL
#else
#define EACH_TAP NO_UNROLL
#endif

BLOCK_KERNEL GROUP_SIZE(GROUP, 1, 1)
void convgemm(const __global real *restrict planes, const __global storage *restrict w,
              int w_offset, OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  const int item = get_global_id(0);
  const int image = item / (FILTER_BLOCKS * PIXEL_BLOCKS);
  if (image >= BATCH * GROUPS) return;
  const int filter = (FILTERS_FIRST ? item : item / PIXEL_BLOCKS) % FILTER_BLOCKS * ROWS;
  const int first = (FILTERS_FIRST ? item / FILTER_BLOCKS : item) % PIXEL_BLOCKS * COLUMNS;
  const int last_row = FILTERS % ROWS ? min(ROWS, FILTERS - filter) - 1 : ROWS - 1;

  Lanes sums[ROWS][VECTORS];
  block_clear(sums);
  const __global storage *weights = w + w_offset + (image % GROUPS * FILTERS + filter) * DEPTH;
  const __global real *pixels = planes + image * (CHANNELS * PHASES * PLANE) + first;
  NO_UNROLL for (int channel = 0; channel < CHANNELS; channel++) {
    EACH_ROW for (int r = 0; r < TAPS_H; r++)
      EACH_TAP for (int s = 0; s < TAPS_W; s++)
        block_step(sums, weights + r * TAPS_W + s, DEPTH, last_row,
                   pixels + tap_shift(sizes, r, s));
    weights += TAPS;
    pixels += PHASES * PLANE;
  }

  real block[ROWS][COLUMNS];
  block_spill(sums, block);
  const Output output = OUTPUT(image % GROUPS * FILTERS, image * FILTERS * OUT_PLANE);
  store_span(sizes, output, filter, first, last_row + 1, block);
}
