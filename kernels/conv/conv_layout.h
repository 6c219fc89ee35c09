// Where a convolution's elements lie. CHANNELS and FILTERS count those of one of the GROUPS.
//
// CHANNELS_LAST  0 for x[n][c][h][w], w[k][c][r][s] and y[n][k][h][w]
//                1 for x[n][h][w][c], w[k][r][s][c] and y[n][h][w][k]
// HAS_PAD_H, HAS_PAD_W  1 if either end of that axis has padding
// PAD_H, PAD_W          the padding above and on the left
//
// The epilogue's bias has an element for each filter, and its residual lies as y does.
#include "conv_geometry.h"
#include "epilogue.h"
#include "sizes.h"

#define X_IMAGE (GROUPS * CHANNELS * IN_PLANE)
#define Y_IMAGE (GROUPS * FILTERS * OUT_PLANE)
#if CHANNELS_LAST
#define X_CHANNEL_STEP 1
#define X_PIXEL_STEP (GROUPS * CHANNELS)
#define W_CHANNEL_STEP 1
#define W_TAP_STEP CHANNELS
#define Y_FILTER_STEP 1
#define Y_PIXEL_STEP (GROUPS * FILTERS)
#else
#define X_CHANNEL_STEP IN_PLANE
#define X_PIXEL_STEP 1
#define W_CHANNEL_STEP TAPS
#define W_TAP_STEP 1
#define Y_FILTER_STEP OUT_PLANE
#define Y_PIXEL_STEP 1
#endif

#define OUTPUT_ARGUMENTS __global storage *restrict y, int y_offset EPILOGUE_ARGUMENTS
typedef struct { __global storage *y; Epilogue epilogue; } Output;
// From a filter on, and from an element of y on.
#define OUTPUT(filter, first) {y + y_offset + (first), EPILOGUE(filter, first)}

// Stores `width` results that are neighbours in y, from element `at` on. The first is of `filter`.
#if CHANNELS_LAST
#define LOAD_BIAS LOAD_ALIGNED
#else
#define LOAD_BIAS(width, p) LOAD(p)
#endif
#define STORE_OUTPUT(width, sums, output, filter, at)                                     \
  STORE_ALIGNED(width,                                                                    \
                FINISH(width, sums, LOAD_BIAS(width, (output).epilogue.bias + (filter)),  \
                       LOAD_ALIGNED(width, (output).epilogue.residual + (at))),           \
                (output).y + (at))

// The corner of an output pixel's window, which may lie in the padding. Pixels count through the
// whole batch.
typedef struct { const __global storage *start; int top, left; } Window;

INLINE Window window_of(Sizes sizes, const __global storage *x, uint pixel) {
  const uint within = pixel % OUT_PLANE;
  Window window;
  window.top = (int)(within / OUT_W) * STRIDE_H - PAD_H;
  window.left = (int)(within % OUT_W) * STRIDE_W - PAD_W;
  window.start = x + pixel / OUT_PLANE * X_IMAGE;
  window.start += (window.top * IN_W + window.left) * X_PIXEL_STEP;
  return window;
}

INLINE bool in_image(Sizes sizes, Window window, uint r, uint s) {
  return (!HAS_PAD_H || (uint)(window.top + TAP_DOWN(r)) < IN_H) &&
         (!HAS_PAD_W || (uint)(window.left + TAP_RIGHT(s)) < IN_W);
}

INLINE const __global storage *tap_at(Sizes sizes, Window window, uint channel, uint r, uint s) {
  return window.start + (int)channel * X_CHANNEL_STEP +
         (TAP_DOWN(r) * IN_W + TAP_RIGHT(s)) * X_PIXEL_STEP;
}
