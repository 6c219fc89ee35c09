// Convolution on Hopper's matrix units. hopper_tiling.h explains the parameters.
//
// A tile's pixels are a box of the output, and each tap reads that box of the channels-last image
// from a shifted corner. The copy engine supplies the padding's zeros. The pixels are the rows if
// the channels come last, and else the columns, so that a row's results are neighbours in y.
//
// A box's axes are its width, its images and then its height. So the taps of one column of the
// window read runs of lines that overlap, and with TURNS they share one copy of a taller box.
//
// BOX_W, BOX_N, BOX_H  the lengths of those axes
// POINTWISE            1 if each output reads just its own pixel, so that the batch is one long row
#include "conv_layout.h"

#define IMAGE (!CHANNELS_LAST)
#define BOX_ROW (BOX_W * BOX_N)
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
#define ALPHA(result) 1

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
  const int height = BOX_H + (COPY_LINES(side) - TILE_LINES(side)) / BOX_ROW;
  const Map image = {start, POINTWISE ? (int4)(line, GRID_W, 1, 1) : (int4)(line, IN_W, BATCH, IN_H),
                     (int4)(1, line, IN_PLANE * line, IN_W * line),
                     (int4)(ROUND_K, BOX_W, BOX_N, height), (int4)(1, STRIDE_W, 1, STRIDE_H)};
  return side == IMAGE ? image : weights;
}

// The first output pixel of a tile: its column, image and row.
INLINE int3 box_of(Sizes sizes, Tile tile) {
  const uint box = OF_SIDE(IMAGE, tile.down, tile.across);
  return (int3)(box % BOXES_W * BOX_W, box / (BOXES_W * BOXES_H) * BOX_N,
                box / BOXES_W % BOXES_H * BOX_H);
}

// Within the tile's box.
INLINE int3 pixel_at(uint line) { return (int3)(line % BOX_W, line / BOX_W % BOX_N, line / BOX_ROW); }

INLINE int first_filter(Tile tile) {
  return OF_SIDE(!IMAGE, tile.down, tile.across) * TILE_LINES(!IMAGE);
}

// The rounds run down a column of the window, then through the channels, and then across it.
INLINE int4 corner_of(Sizes sizes, int side, Tile tile, int round) {
  const uint r = (uint)round % TAPS_H, rest = (uint)round / TAPS_H, s = rest / LINE_ROUNDS;
  const int k = rest % LINE_ROUNDS * ROUND_STEP(side);
  if (side != IMAGE) return (int4)(k, r * TAPS_W + s, first_filter(tile), 0);
  const int3 box = box_of(sizes, tile);
  return (int4)(k, box.x * STRIDE_W - PAD_W + TAP_RIGHT(s), box.y,
                box.z * STRIDE_H - PAD_H + (TURNS(side) > 1 ? 0 : TAP_DOWN(r)));
}

INLINE int shift_of(Sizes sizes, int side, int round) {
  return TURNS(side) > 1 ? TAP_DOWN((uint)round % TAPS_H) * BOX_ROW : 0;
}

INLINE void store_c(Sizes sizes, Result output, Tile tile, int row, int column,
                    VECTOR(C_WIDTH) sums) {
  const int filter = first_filter(tile) + OF_SIDE(!IMAGE, row, column);
  const int3 within = pixel_at(OF_SIDE(IMAGE, row, column)), at = box_of(sizes, tile) + within;
  if (within.z >= BOX_H || at.x >= GRID_W || at.y >= GRID_N || at.z >= GRID_H || filter >= FILTERS)
    return;
  const uint pixel = (at.y * GRID_H + at.z) * GRID_W + at.x;
  const uint first = CHANNELS_LAST ? pixel * FILTERS : pixel / OUT_PLANE * Y_IMAGE + pixel % OUT_PLANE;
  STORE_OUTPUT(C_WIDTH, sums, output, filter, first + filter * Y_FILTER_STEP);
}

// The channels come last, and each 16 of the box's pixels form a box too.
INLINE Map result_map(Sizes sizes, Result output) {
  const Map map = {output.y, (int4)(FILTERS, GRID_W, GRID_N, GRID_H),
                   (int4)(1, FILTERS, POINTWISE ? 0 : Y_IMAGE, POINTWISE ? 0 : OUT_W * FILTERS),
                   (int4)(STRIP_COLUMNS, pixel_at(15) + 1), (int4)1};
  return map;
}

// Rows past the box go past the filters, where nothing is stored.
INLINE int4 result_corner(Sizes sizes, Tile tile, int row) {
  return (int4)(row < BOX_ROW * BOX_H ? first_filter(tile) : FILTERS,
                box_of(sizes, tile) + pixel_at(row));
}
