// Transposed convolution for any GPU: conv_phases.h as a tiled product (tile_product.h), whose K is
// the taps and then the channels. The pixels are its rows if the channels come last, and else its
// columns. Each of the GROUPS, along axis 2, is a product of its own.
#include "conv_layout.h"

#define FILTER_RUN (CHANNELS_LAST ? TRUE_FILTERS : 1)
#include "conv_window_sum.h"
#include "conv_phases.h"

typedef struct { const __global storage *x, *w; Output output; } Operands;
// A pixel's window, or a filter.
typedef struct { Window window; const __global storage *w; int filter; } Line;
typedef Line LineA;
typedef Line LineB;

#include "tile_product.h"

#define OWN_GROUP (GROUPS > 1 ? (int)get_group_id(2) : 0)

INLINE Line line_at(Sizes sizes, const Operands *operands, int index) {
  const Line line = {window_of(sizes, operands->x, min(index, BATCH * OUT_PLANE - 1)), operands->w,
                     min(index, FILTERS - 1)};
  return line;
}

INLINE real element_at(Sizes sizes, Line line, bool is_pixel, uint k, uint ahead) {
  const uint tap = (CHANNELS % WGD_K ? k + ahead : k) / CHANNELS;
  const uint channel = k + ahead - tap * CHANNELS, r = tap / TAPS_W, s = tap % TAPS_W;
  if (!WHOLE_K && tap >= TAPS) return 0;
  if (is_pixel) {
    const uint own = OWN_GROUP * CHANNELS + channel;
    return in_image(sizes, line.window, r, s) ? LOAD(tap_at(sizes, line.window, own, r, s)) : 0;
  }
  const int at = weight_index(OWN_GROUP, line.filter, 0, tap);
  return at < 0 ? 0 : LOAD(line.w + at + channel * (TRUE_FILTERS * TRUE_TAPS));
}

INLINE LineA line_a(Sizes sizes, const Operands *operands, int m) {
  return line_at(sizes, operands, m);
}
INLINE LineB line_b(Sizes sizes, const Operands *operands, int n) {
  return line_at(sizes, operands, n);
}
INLINE real load_a(Sizes sizes, LineA line, uint k, uint ahead) {
  return element_at(sizes, line, CHANNELS_LAST, k, ahead);
}
INLINE real load_b(Sizes sizes, LineB line, uint k, uint ahead) {
  return element_at(sizes, line, !CHANNELS_LAST, k, ahead);
}

// The product multiplies by zeros that are no terms of the true sum, and may so make NaN.
__attribute__((noinline))
real summed_again(Sizes sizes, const __global storage *x, const __global storage *w, int pixel,
                  int filter) {
  return window_sum(sizes, x, w, pixel, filter, true);
}

INLINE void store_c(Sizes sizes, const Operands *operands, int m, int n, const real *sums) {
  UNROLL for (int e = 0; e < VWND; e++) {
    const int pixel = CHANNELS_LAST ? m : n + e;
    const int filter = OWN_GROUP * FILTERS + (CHANNELS_LAST ? n + e : m);
    const Phase phase = phase_of(filter);
    const int at = output_index(sizes, pixel, phase);
    if (at < 0 || (SIZE_N % VWND && n + e >= SIZE_N)) continue;
    const real sum =
        isnan(sums[e]) ? summed_again(sizes, operands->x, operands->w, pixel, filter) : sums[e];
    STORE_OUTPUT(1, sum, operands->output, phase.filter, at);
  }
}

#define ARGUMENTS                                                                            \
  const __global storage *restrict x, int x_offset, const __global storage *restrict w,      \
  int w_offset, __global real *restrict partial, OUTPUT_ARGUMENTS SIZES_ARGUMENT
#define OPERANDS {x + x_offset, w + w_offset, OUTPUT(0, 0)}

__kernel GROUP_SIZE(ITEMS, 1, 1) void conv_transpose_product(ARGUMENTS) {
  const Operands operands = OPERANDS;
  TILE_MEMORY(tiles);
  tile_product(sizes, &operands, tiles, partial + (SPLIT > 1 ? OWN_GROUP * PARTIAL_STRIDE : 0));
}

#if SPLIT > 1
__kernel GROUP_SIZE(ITEMS, 1, 1) void conv_transpose_reduce(ARGUMENTS) {
  const Operands operands = OPERANDS;
  tile_reduce(sizes, &operands, partial + OWN_GROUP * PARTIAL_STRIDE);
}
#endif
