// Convolution from patches of the image, on Hopper's matrix units: see conv_patch.h.
#define SKIPS_PADDING 0
#define PACKS_ALONG_K (W_CHANNEL_STEP == 1)
#include "conv_patch.h"

INLINE int weight_index(int group, int filter, int channel, int tap) {
  return (group * FILTERS + filter) * DEPTH + channel * W_CHANNEL_STEP + tap * W_TAP_STEP;
}

INLINE void store_c(Sizes sizes, Result output, Tile tile, int row, int column,
                    VECTOR(C_WIDTH) sums) {
  const uint pixel = tile.down * TILE_M + row;
  const uint first =
      CHANNELS_LAST ? pixel * Y_PIXEL_STEP : pixel / OUT_PLANE * Y_IMAGE + pixel % OUT_PLANE;
  const int filter = filter_of(tile, 0);
  if (exists(sizes, tile, row, column))
    STORE_OUTPUT(C_WIDTH, sums, output, (long)filter + column,
                 (long)(first + filter * Y_FILTER_STEP) + (long)column * Y_FILTER_STEP);
}
