// Channels-last convolution for CPUs. A block (register_block.h) is ROWS output pixels by COLUMNS
// filters. A first step packs the weights into panels of [DEPTH][COLUMNS]. The image is read where
// it lies, and a tap in the padding reads CHANNELS zeros instead. The GROUPS run along axis 1.
//
// PIXELS_FIRST  1 gives neighbouring items the same filters, 0 the same pixels
// KWID          channels that are unrolled
#include "conv_layout.h"
#include "register_block.h"

#define PIXELS (BATCH * OUT_PLANE)
#define PIXEL_BLOCKS CEIL_DIV(PIXELS, ROWS)
#define FILTER_BLOCKS CEIL_DIV(FILTERS, COLUMNS)
#define OWN_GROUP (GROUPS > 1 ? (int)get_global_id(1) : 0)

DEFINE_PANEL(fill_panel, real, ASSIGN, COLUMNS)

BLOCK_KERNEL GROUP_SIZE(1, 1, 1)
void convgemm_pack(const __global storage *restrict w, int w_offset, __global real *restrict panels,
                   __global storage *restrict zeros SIZES_ARGUMENT) {
  fill_panel(w + w_offset + OWN_GROUP * (FILTERS * DEPTH),
             panels + OWN_GROUP * (FILTER_BLOCKS * COLUMNS * DEPTH), FILTERS, DEPTH, DEPTH, 1);
  if (get_global_id(0) == 0 && OWN_GROUP == 0)
    for (int channel = 0; channel < CHANNELS; channel++) STORE((real)0, zeros + channel);
}

BLOCK_KERNEL GROUP_SIZE(GROUP, 1, 1)
void convgemm(const __global storage *restrict x, int x_offset,
              const __global real *restrict panels,
              const __global storage *restrict zeros, OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  const int item = get_global_id(0);
  if (item >= PIXEL_BLOCKS * FILTER_BLOCKS) return;
  const int first = (PIXELS_FIRST ? item % PIXEL_BLOCKS : item / FILTER_BLOCKS) * ROWS;
  const int filter = (PIXELS_FIRST ? item / PIXEL_BLOCKS : item % FILTER_BLOCKS) * COLUMNS;
  const int rows = min(ROWS, PIXELS - first);
  panels += (OWN_GROUP * FILTER_BLOCKS * COLUMNS + filter) * DEPTH;

  Window windows[ROWS];
  UNROLL for (int i = 0; i < ROWS; i++)
    windows[i] = window_of(sizes, x + x_offset + OWN_GROUP * CHANNELS, first + min(i, rows - 1));
  Lanes sums[ROWS][VECTORS];
  block_clear(sums);
  NO_UNROLL for (int tap = 0; tap < TAPS; tap++) {
    const int r = tap / TAPS_W, s = tap % TAPS_W;
    const __global storage *pixels[ROWS];
    UNROLL for (int i = 0; i < ROWS; i++)
      pixels[i] = in_image(sizes, windows[i], r, s) ? tap_at(sizes, windows[i], 0, r, s) : zeros;
#pragma unroll KWID
    for (int channel = 0; channel < CHANNELS; channel++, panels += COLUMNS)
      BLOCK_STEP(sums, pixels[i] + channel, panels)
  }

  real block[ROWS][COLUMNS];
  block_spill(sums, block);
  const int own = OWN_GROUP * FILTERS + filter;
  NO_UNROLL for (int i = 0; i < rows; i++) {
    const Output output = OUTPUT(own, (first + i) * Y_PIXEL_STEP + own);
    store_run(block[i], output.y, min(COLUMNS, FILTERS - filter), output.epilogue, true);
  }
}
