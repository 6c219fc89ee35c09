// Winograd's method for 3 x 3 windows at stride 1. A tile of TILE_H x TILE_W outputs (2 or 4 each)
// needs a patch of PATCH_H x PATCH_W inputs. Once patch and window are transformed, each of their
// POINTS elements is multiplied and summed over the channels by itself; a last transform of the
// sums gives the tile. With dilation, a tile's outputs and inputs lie that far apart.
//
// The including file defines `Value`, a `real` or a vector of them. Transforms work in place on
// Value[POINTS], whose rows are PATCH_W apart; a window or a tile lies in its top left corner.
#include "common.h"
#include "conv_geometry.h"

#define PATCH_H (TILE_H + 2)
#define PATCH_W (TILE_W + 2)
#define POINTS (PATCH_H * PATCH_W)
#define TILES (BATCH * TILES_H * TILES_W)

// Where tap t of the stored window goes.
#define TAP_POINT(t) (FLIP ? (2 - (t) / 3) * PATCH_W + 2 - (t) % 3 : (t) / 3 * PATCH_W + (t) % 3)

// A tile's first output. Neighbouring tiles take turns at the phases of the dilation.
typedef struct { int image, top, left; } Corner;

INLINE Corner corner_of(uint tile) {
  const uint down = tile / TILES_W % TILES_H, across = tile % TILES_W;
  Corner corner;
  corner.image = tile / (TILES_H * TILES_W);
  corner.top = down / DILATION_H * (TILE_H * DILATION_H) + down % DILATION_H;
  corner.left = across / DILATION_W * (TILE_W * DILATION_W) + across % DILATION_W;
  return corner;
}

// Whether output (i, j) of a tile exists, and how far from the first it lies.
#define HAS_OUTPUT(corner, i, j)                                                    \
  ((OUT_H % (TILE_H * DILATION_H) == 0 || corner.top + (i) * DILATION_H < OUT_H) && \
   (OUT_W % (TILE_W * DILATION_W) == 0 || corner.left + (j) * DILATION_W < OUT_W))
#define OUTPUT_AT(i, j) ((i) * DILATION_H * OUT_W + (j) * DILATION_W)

// Two outputs interpolate at 0, +-1 and infinity; four at 0, +-NEAR, +-FAR and infinity. These two
// round less than the usual 1 and 2, and their powers are exact in binary.
#define NEAR ((real)0.625f)
#define FAR ((real)1.5f)
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
#define AT(i) line[(i) * step]

INLINE void patch_line(Value *line, int step, int outputs) {
  const Value d0 = AT(0), d1 = AT(1), d2 = AT(2), d3 = AT(3);
  if (outputs == 2) {
    AT(0) = d0 - d2, AT(1) = d2 + d1, AT(2) = d2 - d1, AT(3) = d3 - d1;
    return;
  }
  const Value d4 = AT(4), d5 = AT(5);
  const Value near_even = d4 - FAR2 * d2, near_odd = d3 - FAR2 * d1;
  const Value far_even = d4 - NEAR2 * d2, far_odd = d3 - NEAR2 * d1;
  AT(0) = NEAR2 * FAR2 * d0 + (d4 - (NEAR2 + FAR2) * d2);
  AT(1) = near_even + NEAR * near_odd, AT(2) = near_even - NEAR * near_odd;
  AT(3) = far_even + FAR * far_odd, AT(4) = far_even - FAR * far_odd;
  AT(5) = NEAR2 * FAR2 * d1 + (d5 - (NEAR2 + FAR2) * d3);
}

// The window's polynomial at +-point, times `scale`.
INLINE void evaluate(Value g0, Value g1, Value g2, real point, real scale, Value *plus,
                     Value *minus) {
  const Value even = scale * (g0 + point * point * g2);
  *plus = even + scale * point * g1, *minus = even - scale * point * g1;
}

INLINE void window_line(Value *line, int step, int outputs) {
  const Value g0 = AT(0), g1 = AT(1), g2 = AT(2);
  if (outputs == 2) {
    evaluate(g0, g1, g2, 1, 0.5f, &AT(1), &AT(2));
  } else {
    AT(0) = 1 / (NEAR2 * FAR2) * g0;
    evaluate(g0, g1, g2, NEAR, 1 / (2 * NEAR2 * (NEAR2 - FAR2)), &AT(1), &AT(2));
    evaluate(g0, g1, g2, FAR, 1 / (2 * FAR2 * (FAR2 - NEAR2)), &AT(3), &AT(4));
  }
  AT(outputs + 1) = g2;
}

INLINE void sums_line(Value *line, int step, int outputs) {
  const Value near_even = AT(1) + AT(2), near_odd = AT(1) - AT(2);
  if (outputs == 2) {
    AT(0) += near_even, AT(1) = near_odd + AT(3);
    return;
  }
  const Value far_even = AT(3) + AT(4), far_odd = AT(3) - AT(4);
  AT(0) += near_even + far_even;
  AT(1) = NEAR * near_odd + FAR * far_odd;
  AT(2) = NEAR2 * near_even + FAR2 * far_even;
  AT(3) = NEAR2 * NEAR * near_odd + (FAR2 * FAR * far_odd + AT(5));
}

// Along the first `rows` rows, and then down the first `columns` columns.
#define DEFINE_TRANSFORM(name, rows, columns)                                          \
  INLINE void transform_##name(Value *values) {                                        \
    UNROLL for (int i = 0; i < rows; i++) name##_line(values + i * PATCH_W, 1, TILE_W); \
    UNROLL for (int j = 0; j < columns; j++) name##_line(values + j, PATCH_W, TILE_H); \
  }
DEFINE_TRANSFORM(patch, PATCH_H, PATCH_W)
DEFINE_TRANSFORM(window, 3, PATCH_W)
DEFINE_TRANSFORM(sums, PATCH_H, TILE_W)
