// Winograd's transforms (winograd_items.h) around one of gemm's algorithms, in either layout. For
// each point, it multiplies patches[POINTS][TILES][CHANNELS] by windows[POINTS][FILTERS][CHANNELS],
// and gives sums[POINTS][TILES][FILTERS].
//
// LANES    neighbouring items that take neighbouring channels of one tile. In NCHW, fewer than a
//          warp let the image's rows be read in runs too.
// Y_WIDTH  outputs that are stored at once
#include "conv_layout.h"

#define FILTERS_COMPARED 8
#define PARTNER(f) (OWN_ITEM / 8 * 8 + (f))
#include "winograd_items.h"

#define WINDOW_GROUPS CEIL_DIV(FILTERS * CHANNELS, TRANSFORM_ITEMS)
#define WARP_TILES (32 / LANES)

// A tile, and one of its `depth` channels or filters. Warps run through those first.
typedef struct { uint tile, channel; bool exists; } Task;

INLINE Task task_of(Sizes sizes, uint group, uint depth) {
  const uint warp = group * (TRANSFORM_ITEMS / 32) + OWN_ITEM / 32, runs = CEIL_DIV(depth, LANES);
  const uint tile = warp / runs * WARP_TILES + OWN_ITEM % 32 / LANES;
  const uint channel = warp % runs * LANES + OWN_ITEM % LANES;
  const Task task = {tile, channel, tile < TILES && (depth % LANES == 0 || channel < depth)};
  return task;
}

INLINE void fill_windows(const __global storage *w, __global real *windows, uint group) {
  const uint item = group * TRANSFORM_ITEMS + OWN_ITEM;
  if (item >= FILTERS * CHANNELS) return;
  w += item / CHANNELS * DEPTH + item % CHANNELS * W_CHANNEL_STEP;
  real values[POINTS];
  UNROLL for (int t = 0; t < TAPS; t++) values[TAP_POINT(t)] = LOAD(w + t * W_TAP_STEP);
  transform_window(values);
  UNROLL for (int p = 0; p < POINTS; p++) (windows + item)[p * (FILTERS * CHANNELS)] = values[p];
}

INLINE void fill_patches(Sizes sizes, const __global storage *x, __global real *patches,
                         uint group) {
  const Task task = task_of(sizes, group, CHANNELS);
  if (!task.exists) return;
  real values[POINTS];
  transformed_patch(sizes, x, task.tile, task.channel, true, values);
  patches += task.tile * CHANNELS + task.channel;
  UNROLL for (int p = 0; p < POINTS; p++) patches[p * (TILES * CHANNELS)] = values[p];
}

#define WINDOW_ARGUMENTS \
  const __global storage *restrict w, int w_offset, __global real *restrict windows
#define PATCH_ARGUMENTS \
  const __global storage *restrict x, int x_offset, __global real *restrict patches

#if PREPARED
TRANSFORM_KERNEL void winograd_weights(WINDOW_ARGUMENTS SIZES_ARGUMENT) {
  fill_windows(w + w_offset, windows, get_group_id(0));
}

TRANSFORM_KERNEL void winograd_image(PATCH_ARGUMENTS SIZES_ARGUMENT) {
  fill_patches(sizes, x + x_offset, patches, get_group_id(0));
}
#else
TRANSFORM_KERNEL void winograd_inputs(WINDOW_ARGUMENTS, PATCH_ARGUMENTS SIZES_ARGUMENT) {
  const uint group = get_group_id(0);
  if (group < WINDOW_GROUPS) fill_windows(w + w_offset, windows, group);
  else fill_patches(sizes, x + x_offset, patches, group - WINDOW_GROUPS);
}
#endif

TRANSFORM_KERNEL
void winograd_output(const __global real *restrict sums, INPUT_ARGUMENTS,
                     OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  __local Bits peaks[TRANSFORM_ITEMS];
  __local ulong all_marks[TRANSFORM_ITEMS];
  const Task task = task_of(sizes, get_group_id(0), FILTERS);
  real values[POINTS];
  sums += task.exists ? task.tile * FILTERS + task.channel : 0;
  UNROLL for (int p = 0; p < POINTS; p++) values[p] = task.exists ? sums[p * (TILES * FILTERS)] : 0;
  const Inputs inputs = INPUTS(task.exists ? task.channel : 0);
  finish_tile(sizes, inputs, task.tile, task.exists, values, peaks, all_marks);
  if (!task.exists) return;
  const Corner corner = corner_of(sizes, task.tile);
  const Output output = OUTPUT(task.channel, OUTPUT_START(corner, task.channel));
  UNROLL for (int i = 0; i < TILE_H; i++) UNROLL for (int j = 0; j < TILE_W; j += Y_WIDTH)
    if (HAS_OUTPUT(corner, i, j))
      STORE_OUTPUT(Y_WIDTH, PACK(Y_WIDTH, values + i * PATCH_W + j), output, 0, OUTPUT_AT(i, j));
}
