// Winograd's transforms (winograd.h) for GPUs, where each item has one patch, window or tile.
//
// TRANSFORM_ITEMS  items of a work-group
// X_WIDTH          inputs that are loaded at once
//
// Before including, define FILTERS_COMPARED, and PARTNER(f): the items that have this item's tile
// in those filters.
typedef real Value;
#define VALUE_OF(type) type
#define ANY(test) (test)
#define OWN_UNROLL UNROLL
#include "winograd_guard.h"

#define TRANSFORM_KERNEL __kernel GROUP_SIZE(TRANSFORM_ITEMS, 1, 1)
#define OWN_ITEM ((uint)get_local_id(0) % TRANSFORM_ITEMS)

// A patch's row has aligned vectors from X_FIRST to X_END, each wholly inside or outside the image.
#define X_FIRST (PAD_W % X_WIDTH)
#define X_END (PATCH_W - (PATCH_W - X_FIRST) % X_WIDTH)

INLINE void load_row(Sizes sizes, const __global storage *from, int left, bool exists, real *row) {
  UNROLL for (int j = 0; j < PATCH_W; j++) {
    const bool inside = exists & ((uint)(left + j * DILATION_W) < IN_W);
    if (j < X_FIRST || j >= X_END) {
      row[j] = inside ? LOAD(from + j * DILATION_W * X_PIXEL_STEP) : 0;
    } else if ((j - X_FIRST) % X_WIDTH == 0) {
      VECTOR(X_WIDTH) value = 0;
      if (inside) value = LOAD_ALIGNED(X_WIDTH, from + j * DILATION_W * X_PIXEL_STEP);
      UNPACK(X_WIDTH, value, row + j);
    }
  }
}

INLINE void transformed_patch(Sizes sizes, const __global storage *x, uint tile, uint channel,
                              bool exists, real *values) {
  const Corner corner = corner_of(sizes, tile);
  const int top = corner.top - PAD_H, left = corner.left - PAD_W;
  x += (uint)corner.image * X_IMAGE + channel * X_CHANNEL_STEP;
  x += (top * IN_W + left) * X_PIXEL_STEP;
  UNROLL for (int i = 0; i < PATCH_H; i++)
    load_row(sizes, x + i * DILATION_H * IN_W * X_PIXEL_STEP, left,
             exists & ((uint)(top + i * DILATION_H) < IN_H), values + i * PATCH_W);
  transform_patch(values);
}

INLINE real weights_of(Inputs inputs, int at) { return LOAD(inputs.w + at); }

// The marks that all the compared filters set for this item's tile. Every item must call it.
INLINE ulong common_marks(const real *values, Bits peak, __local Bits *peaks, __local ulong *marks) {
  peaks[OWN_ITEM] = peak;
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int f = 0; f < FILTERS_COMPARED; f++) peak = max(peak, peaks[PARTNER(f)]);
  ulong common = marks[OWN_ITEM] = JOIN_MARKS(mark_small(values, PATCH_W, peak),
                                              mark_small(values + HALF_H * PATCH_W, PATCH_W, peak));
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int f = 0; f < FILTERS_COMPARED; f++) common &= marks[PARTNER(f)];
  return common;
}

// Turns the points' sums into the tile's outputs. Every item must call it.
INLINE void finish_tile(Sizes sizes, Inputs inputs, uint index, bool exists, real *values,
                        __local Bits *peaks, __local ulong *all_marks) {
  Bits peak = peak_of_sums(values);
  transform_sums(values);
  peak = max(peak, peak_of(values, TILE_H, TILE_W, PATCH_W));
  const ulong marks = common_marks(values, peak, peaks, all_marks);
  const Corner corner = corner_of(sizes, index);
  if (exists && is_spoilt(sizes, inputs, corner, peak, marks)) {
    real tile[TILE_H * TILE_W];
    sum_directly(sizes, inputs, corner, tile);
    EACH_OUTPUT(i, j) values[i * PATCH_W + j] = tile[i * TILE_W + j];
  }
}
