// Transposed convolution on Hopper's matrix units: conv_phases.h around conv_patch.h.
#define SKIPS_PADDING 1
#define PACKS_ALONG_K 0
#include "conv_patch.h"

// An item holds two neighbouring columns, and the items beside it then hold the other phases.
#define FILTER_RUN (CHANNELS_LAST ? TRUE_FILTERS : 2 - TRUE_FILTERS % 2)
#include "conv_phases.h"

INLINE void store_c(Sizes sizes, Result output, Tile tile, int row, int column,
                    VECTOR(C_WIDTH) sums) {
  // Where each eight columns hold whole filters, an item has one phase in all of them.
  const int later = 8 % (FILTER_RUN * PHASES) || BUNDLE_N % 8 ? 0 : column & ~7;
  const int odd = FILTER_RUN == 2 && C_WIDTH == 1 ? column & 1 : 0, more = later / PHASES + odd;
  const Phase phase = phase_of(filter_of(tile, column - later - odd));
  const int at = output_index(sizes, tile.down * TILE_M + row, phase);
  if (at >= 0 && exists(sizes, tile, row, column))
    STORE_OUTPUT(C_WIDTH, sums, output, (long)phase.filter + more,
                 (long)at + (long)more * (CHANNELS_LAST ? 1 : TRUE_H * TRUE_W));
}
