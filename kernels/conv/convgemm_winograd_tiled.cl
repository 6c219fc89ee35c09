// Winograd's method (winograd.h) for GPUs, in three launches: the transforms of weights and image,
// the product (tile_product.h), and the transform of the sums. PREPARED weights have a launch of
// their own. Between the launches lie, as `real` and padded with zeros to whole tiles:
//
// windows[POINTS][PADDED_K][PADDED_M]  K is the channels and M the filters
// patches[PANELS][PADDED_K][WGD_N]     a panel is one point of a block of WGD_N tiles
// sums[SPLIT][FILTERS][PANELS][WGD_N]  the last launch adds the parts of a split sum
//
// tile_product sees the panels side by side, as one matrix of SIZE_N columns.
//
// TRANSFORM_ITEMS   items of a work-group in the transforms; each has one patch, window or tile
// STAGE_OUTPUT      1 passes outputs through local memory, so that narrow stores coalesce
// POINTS_FIRST      1 gives neighbouring panels the same tiles, 0 the same weights
// X_WIDTH, Y_WIDTH  inputs loaded, and outputs stored, at once
#include "conv_layout.h"

typedef real Value;
typedef struct {
  const __global real *windows, *patches;
  __global real *sums;
} Operands;
typedef const __global real *LineA;
typedef const __global real *LineB;

#include "tile_product.h"

#define FILTERS_COMPARED (TRANSFORM_ITEMS / 32)
#define VALUE_OF(type) type
#define ANY(test) (test)
#define OWN_UNROLL UNROLL
#include "winograd_guard.h"

#define BLOCKS CEIL_DIV(TILES, WGD_N)
#define PANELS (BLOCKS * POINTS)
// The product takes the blocks backwards, so each launch starts on what the cache still holds.
#define FIRST_PANEL(block) ((BLOCKS - 1 - (block)) * (POINTS_FIRST ? POINTS : 1))
#define PANELS_APART (POINTS_FIRST ? 1 : BLOCKS)
#define POINT_OF(panel) ((panel) / PANELS_APART % POINTS)

// A work-group transforms the windows of 32 filters by STAGED_CHANNELS. They are read along the
// channels and written along the filters, so they turn in local memory.
#define STAGED_CHANNELS (TRANSFORM_ITEMS / 32)
#define STAGED_ROW (STAGED_CHANNELS * TAPS)
#define STAGED_MEMORY(name) __local real name[32 * (STAGED_ROW + 1)]
#define FILTER_GROUPS CEIL_DIV(PADDED_M, 32)
#define WINDOW_GROUPS (FILTER_GROUPS * CEIL_DIV(PADDED_K, STAGED_CHANNELS))
#define TRANSFORM_KERNEL __kernel GROUP_SIZE(TRANSFORM_ITEMS, 1, 1)
#define OWN_ITEM ((uint)get_local_id(0) % TRANSFORM_ITEMS)

INLINE void stage_windows(const __global storage *w, __local real *staged, uint group) {
  UNROLL for (uint i = 0; i < TAPS; i++) {
    const uint at = i * TRANSFORM_ITEMS + OWN_ITEM, row = at / STAGED_ROW;
    const uint filter = group % FILTER_GROUPS * 32 + row;
    const uint k = group / FILTER_GROUPS * STAGED_ROW + at % STAGED_ROW;
    staged[at + row] = filter < FILTERS && k < DEPTH ? LOAD(w + (filter * DEPTH + k)) : 0;
  }
}

INLINE void fill_windows(const __local real *staged, __global real *windows, uint group) {
  const uint lane = OWN_ITEM % 32, warp = OWN_ITEM / 32;
  const uint filter = group % FILTER_GROUPS * 32 + lane;
  const uint channel = group / FILTER_GROUPS * STAGED_CHANNELS + warp;
  if (filter >= PADDED_M || channel >= PADDED_K) return;
  real values[POINTS];
  UNROLL for (int t = 0; t < TAPS; t++)
    values[TAP_POINT(t)] = staged[lane * (STAGED_ROW + 1) + warp * TAPS + t];
  transform_window(values);
  windows += channel * PADDED_M + filter;
  UNROLL for (int p = 0; p < POINTS; p++) windows[p * (PADDED_K * PADDED_M)] = values[p];
}

// A patch's row has aligned vectors from X_FIRST to X_END, each wholly inside or outside the image.
#define X_FIRST (PAD_W % X_WIDTH)
#define X_END (PATCH_W - (PATCH_W - X_FIRST) % X_WIDTH)

INLINE void load_row(Sizes sizes, const __global storage *from, int left, bool exists, real *row) {
  UNROLL for (int j = 0; j < PATCH_W; j++) {
    const bool inside = exists & ((uint)(left + j * DILATION_W) < IN_W);
    if (j < X_FIRST || j >= X_END) {
      row[j] = inside ? LOAD(from + j * DILATION_W) : 0;
    } else if ((j - X_FIRST) % X_WIDTH == 0) {
      VECTOR(X_WIDTH) value = 0;
      if (inside) value = LOAD_ALIGNED(X_WIDTH, from + j * DILATION_W);
      UNPACK(X_WIDTH, value, row + j);
    }
  }
}

INLINE void fill_patches(Sizes sizes, const __global storage *x, __global real *patches,
                         uint group) {
  const uint item = group * TRANSFORM_ITEMS + OWN_ITEM, lane = item % WGD_N;
  const uint channel = item / WGD_N % PADDED_K, block = item / (WGD_N * PADDED_K);
  if (block >= BLOCKS) return;
  const uint tile = block * WGD_N + lane;
  const bool exists = (TILES % WGD_N == 0 || tile < TILES) && channel < CHANNELS;
  const Corner corner = corner_of(sizes, tile);
  const int top = corner.top - PAD_H, left = corner.left - PAD_W;
  x += ((uint)corner.image * CHANNELS + channel) * IN_PLANE;
  x += top * IN_W + left;
  real values[POINTS];
  UNROLL for (int i = 0; i < PATCH_H; i++)
    load_row(sizes, x + i * DILATION_H * IN_W, left, exists & ((uint)(top + i * DILATION_H) < IN_H),
             values + i * PATCH_W);
  transform_patch(values);
  patches += (FIRST_PANEL(block) * PADDED_K + channel) * WGD_N + lane;
  UNROLL for (int p = 0; p < POINTS; p++)
    patches[p * (PANELS_APART * PADDED_K * WGD_N)] = values[p];
}

#if PREPARED
TRANSFORM_KERNEL
void winograd_weights(const __global storage *restrict w, int w_offset,
                      __global real *restrict windows SIZES_ARGUMENT) {
  STAGED_MEMORY(staged);
  stage_windows(w + w_offset, staged, get_group_id(0));
  barrier(CLK_LOCAL_MEM_FENCE);
  fill_windows(staged, windows, get_group_id(0));
}

TRANSFORM_KERNEL
void winograd_image(const __global storage *restrict x, int x_offset,
                    __global real *restrict patches SIZES_ARGUMENT) {
  fill_patches(sizes, x + x_offset, patches, get_group_id(0));
}
#else
TRANSFORM_KERNEL
void winograd_inputs(const __global storage *restrict w, int w_offset,
                     __global real *restrict windows, const __global storage *restrict x,
                     int x_offset, __global real *restrict patches SIZES_ARGUMENT) {
  STAGED_MEMORY(staged);
  const uint group = get_group_id(0);
  if (group < WINDOW_GROUPS) stage_windows(w + w_offset, staged, group);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (group < WINDOW_GROUPS) fill_windows(staged, windows, group);
  else fill_patches(sizes, x + x_offset, patches, group - WINDOW_GROUPS);
}
#endif

INLINE LineA line_a(Sizes sizes, const Operands *operands, int m) { return operands->windows + m; }
INLINE LineB line_b(Sizes sizes, const Operands *operands, int n) {
  return operands->patches + (uint)n % WGD_N;
}

INLINE VECTOR(A_WIDTH) load_a(Sizes sizes, LineA line, uint k, uint ahead) {
  return *(const __global VECTOR(A_WIDTH) *)(line + k * PADDED_M + ahead * PADDED_M);
}

INLINE VECTOR(B_WIDTH) load_b(Sizes sizes, LineB line, uint k, uint ahead) {
  return *(const __global VECTOR(B_WIDTH) *)(line + k * WGD_N + ahead * WGD_N);
}

INLINE void store_c(Sizes sizes, const Operands *operands, int m, int n, const real *sums) {
  *(__global VECTOR(VWND) *)(operands->sums + (m * SIZE_N + n)) = PACK(VWND, sums);
}

__kernel GROUP_SIZE(ITEMS, 1, 1)
void winograd_product(const __global real *restrict windows, const __global real *restrict patches,
                      __global real *restrict sums SIZES_ARGUMENT) {
  const uint panel = (uint)get_group_id(0) / TILES_M;
  const Operands operands = {windows + POINT_OF(panel) * (PADDED_K * PADDED_M),
                             patches + panel * (PADDED_K * WGD_N), sums};
  TILE_MEMORY(tiles);
  tile_product(sizes, &operands, tiles, sums);
}

// The tile of a filter that an item of the last launch transforms. A work-group has 32 tiles of
// FILTERS_COMPARED filters.
typedef struct { uint filter, tile; } Task;
#define EXISTS(task) \
  ((task).tile < TILES && (FILTERS % FILTERS_COMPARED == 0 || (task).filter < FILTERS))

INLINE Task task_of(uint item) {
  const uint group = get_group_id(0), runs = WGD_N / 32, sets = CEIL_DIV(FILTERS, FILTERS_COMPARED);
  const Task task = {group / runs % sets * FILTERS_COMPARED + item / 32,
                     group / (runs * sets) * WGD_N + group % runs * 32 + item % 32};
  return task;
}

INLINE real weights_of(Inputs inputs, int at) { return LOAD(inputs.w + at); }

INLINE void load_sums(Sizes sizes, const __global real *sums, Task task, real *values) {
  sums += task.filter * SIZE_N + FIRST_PANEL(task.tile / WGD_N) * WGD_N + task.tile % WGD_N;
  UNROLL for (int p = 0; p < POINTS; p++) values[p] = sums[p * (PANELS_APART * WGD_N)];
  NO_UNROLL for (int part = 1; part < SPLIT; part++) {
    sums += FILTERS * SIZE_N;
    UNROLL for (int p = 0; p < POINTS; p++) values[p] += sums[p * (PANELS_APART * WGD_N)];
  }
}

// The marks that all the work-group's filters set for this item's tile. Every item must call it.
INLINE ulong common_marks(const real *values, Bits peak, __local Bits *peaks, __local ulong *marks) {
  const uint lane = OWN_ITEM % 32;
  peaks[OWN_ITEM] = peak;
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int f = 0; f < FILTERS_COMPARED; f++) peak = max(peak, peaks[32 * f + lane]);
  ulong common = marks[OWN_ITEM] = JOIN_MARKS(mark_small(values, PATCH_W, peak),
                                              mark_small(values + HALF_H * PATCH_W, PATCH_W, peak));
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int f = 0; f < FILTERS_COMPARED; f++) common &= marks[32 * f + lane];
  return common;
}

TRANSFORM_KERNEL
void winograd_output(const __global real *restrict sums, INPUT_ARGUMENTS,
                     OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  __local Bits peaks[TRANSFORM_ITEMS];
  __local ulong all_marks[TRANSFORM_ITEMS];
  const Task own = task_of(OWN_ITEM);
  real values[POINTS];
  UNROLL for (int p = 0; p < POINTS; p++) values[p] = 0;
  if (EXISTS(own)) load_sums(sizes, sums, own, values);
  Bits peak = peak_of_sums(values);
  transform_sums(values);
  peak = max(peak, peak_of(values, TILE_H, TILE_W, PATCH_W));
  const ulong marks = common_marks(values, peak, peaks, all_marks);
  if (EXISTS(own)) {
    const Inputs inputs = INPUTS(own.filter);
    const Corner corner = corner_of(sizes, own.tile);
    if (is_spoilt(sizes, inputs, corner, peak, marks)) {
      real tile[TILE_H * TILE_W];
      sum_directly(sizes, inputs, corner, tile);
      EACH_OUTPUT(i, j) values[i * PATCH_W + j] = tile[i * TILE_W + j];
    }
  }
#if STAGE_OUTPUT
  __local real staged[TILE_H][TRANSFORM_ITEMS * TILE_W];
  EACH_OUTPUT(i, j) staged[i][OWN_ITEM * TILE_W + j] = values[i * PATCH_W + j];
  barrier(CLK_LOCAL_MEM_FENCE);
#endif

  UNROLL for (int step = 0; step < TILE_W; step += Y_WIDTH) {
    // Staged, neighbouring items take neighbouring columns, whichever tile those belong to.
    const uint column = step * TRANSFORM_ITEMS + OWN_ITEM * Y_WIDTH;
    const Task task = STAGE_OUTPUT ? task_of(column / TILE_W) : own;
    const int j = STAGE_OUTPUT ? column % TILE_W : step;
    if (!EXISTS(task)) continue;
    const Corner corner = corner_of(sizes, task.tile);
    const Output output = OUTPUT(task.filter, OUTPUT_START(corner, task.filter));
    UNROLL for (int i = 0; i < TILE_H; i++) {
#if STAGE_OUTPUT
      UNROLL for (int e = 0; e < Y_WIDTH; e++)
        values[i * PATCH_W + step + e] = staged[i][column + e];
#endif
      if (HAS_OUTPUT(corner, i, j))
        STORE_OUTPUT(Y_WIDTH, PACK(Y_WIDTH, values + i * PATCH_W + step), output, 0,
                     OUTPUT_AT(i, j));
    }
  }
}
