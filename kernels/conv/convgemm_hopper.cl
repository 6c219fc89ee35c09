// Convolution on Hopper's matrix units. hopper_tiling.h explains the parameters.
//
// A tile's pixels are a box of the output, and each tap reads that box of the channels-last image
// from a shifted corner. The copy engine supplies the padding's zeros. The pixels are the rows if
// the channels come last, and else the columns, so that a row's results are neighbours in y.
//
// BOX_W, BOX_H  the box's width and height; it spans as many images as the tile has room for
// POINTWISE     1 if each output reads just its own pixel, so that the batch is one long row
#include "conv_layout.h"

#define IMAGE (!CHANNELS_LAST)
#define BOX_N (TILE_LINES(IMAGE) / (BOX_W * BOX_H))
#define GRID_W (POINTWISE ? BATCH * OUT_PLANE : OUT_W)
#define GRID_H (POINTWISE ? 1 : OUT_H)
#define GRID_N (POINTWISE ? 1 : BATCH)
#define BOXES_W CEIL_DIV(GRID_W, BOX_W)
#define BOXES_H CEIL_DIV(GRID_H, BOX_H)
#define TILES_OF(side) \
  ((side) == IMAGE ? BOXES_W * BOXES_H * CEIL_DIV(GRID_N, BOX_N) : CEIL_DIV(FILTERS, TILE_LINES(side)))
#define TILES_M TILES_OF(0)
#define TILES_N TILES_OF(1)
#define PRODUCTS 1
#define LINE_DEPTH CHANNELS
#define PASSES TAPS

typedef Output Result;
#define RESULT_ARGUMENTS OUTPUT_ARGUMENTS
#define RESULT OUTPUT(0, 0)

#include "hopper_product.h"

INLINE uint lines_of(Sizes sizes, int side) {
  return side == IMAGE ? BATCH * IN_PLANE : FILTERS * TAPS;
}

INLINE uint k_step_of(Sizes sizes, int side) {
  return side == IMAGE ? X_CHANNEL_STEP : W_CHANNEL_STEP;
}

INLINE uint start_of(Sizes sizes, int side, uint line) {
  return side == IMAGE ? line / IN_PLANE * X_IMAGE + line % IN_PLANE * X_PIXEL_STEP
                       : line / TAPS * DEPTH + line % TAPS * W_TAP_STEP;
}

INLINE Map map_of(Sizes sizes, int side, const __global operand *start) {
  const int line = IS_PACKED(side) ? PACKED_LINE : CHANNELS;
  const Map weights = {start, (int4)(line, TAPS, FILTERS, 1), (int4)(1, line, TAPS * line, 0),
                       (int4)(ROUND_K, 1, TILE_LINES(side), 1), (int4)1};
  const Map image = {start, POINTWISE ? (int4)(line, GRID_W, 1, 1) : (int4)(line, IN_W, IN_H, BATCH),
                     (int4)(1, line, IN_W * line, IN_PLANE * line),
                     (int4)(ROUND_K, BOX_W, BOX_H, BOX_N), (int4)(1, STRIDE_W, STRIDE_H, 1)};
  return side == IMAGE ? image : weights;
}

// The first output pixel of a tile: its column, row and image.
INLINE int3 box_of(Sizes sizes, Tile tile) {
  const uint box = OF_SIDE(IMAGE, tile.down, tile.across);
  return (int3)(box % BOXES_W * BOX_W, box / BOXES_W % BOXES_H * BOX_H,
                box / (BOXES_W * BOXES_H) * BOX_N);
}

INLINE int first_filter(Tile tile) {
  return OF_SIDE(!IMAGE, tile.down, tile.across) * TILE_LINES(!IMAGE);
}

INLINE int4 corner_of(Sizes sizes, int side, Tile tile, int round) {
  const int tap = round / LINE_ROUNDS, k = round % LINE_ROUNDS * PARTS * ROUND_K;
  if (side != IMAGE) return (int4)(k, tap, first_filter(tile), 0);
  const int3 box = box_of(sizes, tile);
  return (int4)(k, box.x * STRIDE_W - PAD_W + TAP_RIGHT(tap % TAPS_W),
                box.y * STRIDE_H - PAD_H + TAP_DOWN(tap / TAPS_W), box.z);
}

INLINE void store_c(Sizes sizes, Result output, Tile tile, int row, int column,
                    VECTOR(C_WIDTH) sums) {
  const uint line = OF_SIDE(IMAGE, row, column), image = line / (BOX_W * BOX_H);
  const int filter = first_filter(tile) + OF_SIDE(!IMAGE, row, column);
  const int3 at = box_of(sizes, tile) + (int3)(line % BOX_W, line / BOX_W % BOX_H, image);
  if (image >= BOX_N || at.x >= GRID_W || at.y >= GRID_H || at.z >= GRID_N || filter >= FILTERS)
    return;
  const uint pixel = (at.z * GRID_H + at.y) * GRID_W + at.x;
  const uint first = CHANNELS_LAST ? pixel * FILTERS : pixel / OUT_PLANE * Y_IMAGE + pixel % OUT_PLANE;
  STORE_OUTPUT(C_WIDTH, sums, output, filter, first + filter * Y_FILTER_STEP);
}
