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
// STAGE_OUTPUT      1 passes outputs through local memory, so that narrow stores coalesce
// POINTS_FIRST      1 gives neighbouring panels the same tiles, 0 the same weights
// Y_WIDTH           outputs that are stored at once
#include "conv_layout.h"

typedef struct {
  const __global real *windows, *patches;
  __global real *sums;
} Operands;
typedef const __global real *LineA;
typedef const __global real *LineB;

#include "tile_product.h"

#define FILTERS_COMPARED (TRANSFORM_ITEMS / 32)
#define PARTNER(f) (32 * (f) + OWN_ITEM % 32)
#include "winograd_items.h"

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

INLINE void fill_patches(Sizes sizes, const __global storage *x, __global real *patches,
                         uint group) {
  const uint item = group * TRANSFORM_ITEMS + OWN_ITEM, lane = item % WGD_N;
  const uint channel = item / WGD_N % PADDED_K, block = item / (WGD_N * PADDED_K);
  if (block >= BLOCKS) return;
  const uint tile = block * WGD_N + lane;
  const bool exists = (TILES % WGD_N == 0 || tile < TILES) && channel < CHANNELS;
  real values[POINTS];
  transformed_patch(sizes, x, tile, channel, exists, values);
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

INLINE void load_sums(Sizes sizes, const __global real *sums, Task task, real *values) {
  sums += task.filter * SIZE_N + FIRST_PANEL(task.tile / WGD_N) * WGD_N + task.tile % WGD_N;
  UNROLL for (int p = 0; p < POINTS; p++) values[p] = sums[p * (PANELS_APART * WGD_N)];
  NO_UNROLL for (int part = 1; part < SPLIT; part++) {
    sums += FILTERS * SIZE_N;
    UNROLL for (int p = 0; p < POINTS; p++) values[p] += sums[p * (PANELS_APART * WGD_N)];
  }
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
  const Inputs inputs = INPUTS(own.filter);
  finish_tile(sizes, inputs, own.tile, EXISTS(own), values, peaks, all_marks);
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
