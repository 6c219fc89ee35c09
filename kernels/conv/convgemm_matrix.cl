// Convolution on matrix units: M is the filters, and N the output pixels of the whole batch.
// matrix_product.h explains the parameters.
//
// K runs over blocks of B_LANES units of channels, and within a block over the taps, which read
// nearly the same pixels and so find them in the cache. The packed image holds its padding, as
// [BATCH][PLANE_H][PHASES_H][PHASES_W][PLANE_W] positions: split by the phases of the stride, a
// tap's pixels are neighbours. Only a 1 x 1 window with no padding can do without it.
//
// A_WHOLE, B_WHOLE  1 if the units of the weights, or of the image, can be loaded as vectors
#include "conv_layout.h"
#include "matrix_unit.h"

#define A_COPIES 1
#define B_COPIES 1
#define B_UNITS CEIL_DIV(CHANNELS, UNIT)
#define UNITS (ROUND_UP(B_UNITS, B_LANES) * TAPS)
#define PLANE_ROW (PHASES_H * PHASES_W * PLANE_W)
#define POSITIONS (BATCH * PLANE_H * PLANE_ROW)
#define C_ALONG_M CHANNELS_LAST

typedef const __global element *LineA;
typedef struct { const __global element *start; bool inside; } LineB;
typedef Output Result;

#include "matrix_product.h"

INLINE uint tap_of(uint unit) { return unit / B_LANES % TAPS; }
INLINE uint block_of(uint unit) { return unit / B_LANES / TAPS; }

INLINE int channels_from(uint channel) { return WHOLE_K ? UNIT : CHANNELS - (int)channel; }

INLINE LineA line_a(Sizes sizes, const __global element *w, uint copy, uint m) {
  return w + m * DEPTH;
}

INLINE Unit load_a(Sizes sizes, LineA line, uint unit) {
  const uint channel = (block_of(unit) * B_LANES + unit % B_LANES) * UNIT;
  line += channel * W_CHANNEL_STEP + tap_of(unit) * W_TAP_STEP;
  return load_unit(line, W_CHANNEL_STEP, channels_from(channel), A_WHOLE);
}

INLINE LineB line_b(Sizes sizes, const __global element *x, uint copy, uint position) {
  const uint image = position / (PLANE_H * PLANE_ROW), phase = position % PLANE_ROW / PLANE_W;
  const uint row = position / PLANE_ROW % PLANE_H * STRIDE_H + phase / PHASES_W - PAD_H;
  const uint column = position % PLANE_W * STRIDE_W + phase % PHASES_W - PAD_W;
  LineB line;
  line.inside = !PACK_B || (row < IN_H && column < IN_W);
  line.start = x + (line.inside ? image * X_IMAGE + (row * IN_W + column) * X_PIXEL_STEP : 0);
  return line;
}

INLINE Unit load_b(Sizes sizes, LineB line, uint unit) {
  const __global element *from = line.start + unit * (UNIT * X_CHANNEL_STEP);
  return load_unit(from, X_CHANNEL_STEP, line.inside ? channels_from(unit * UNIT) : 0, B_WHOLE);
}

INLINE uint position_of(Sizes sizes, uint n) {
  if (PLANE_H == OUT_H && PLANE_ROW == OUT_W) return n;
  return (n / OUT_PLANE * PLANE_H + n % OUT_PLANE / OUT_W) * PLANE_ROW + n % OUT_W;
}

INLINE uint offset_of(Sizes sizes, uint unit) {
  const uint down = TAP_DOWN(tap_of(unit) / TAPS_W), right = TAP_RIGHT(tap_of(unit) % TAPS_W);
  const uint phase = down % STRIDE_H * PHASES_W + right % STRIDE_W;
  const uint shift = down / STRIDE_H * PLANE_ROW + phase * PLANE_W + right / STRIDE_W;
  return (block_of(unit) * POSITIONS + shift) * B_LANES + unit % B_LANES;
}

INLINE void store_c(Sizes sizes, Result output, uint m, uint n, VECTOR(STORE_WIDTH) sums) {
  const uint pixel = CHANNELS_LAST ? n * FILTERS : n / OUT_PLANE * Y_IMAGE + n % OUT_PLANE;
  output.y += pixel, output.epilogue.residual += RESIDUAL ? pixel : 0;
  STORE_OUTPUT(STORE_WIDTH, sums, output, m, m * Y_FILTER_STEP);
}

__kernel GROUP_SIZE(ITEMS, 1, 1)
void convgemm_matrix(const __global element *restrict w, int w_offset,
                     const __global element *restrict x, int x_offset,
                     OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  const Output output = OUTPUT(0, 0);
  PRODUCT_MEMORY(memory, exchange);
  matrix_product(sizes, w + w_offset, x + x_offset, output, memory, exchange);
}
