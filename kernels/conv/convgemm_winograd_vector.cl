// Winograd's method (winograd.h) for CPUs, in two launches: the transforms of weights and image,
// then the product, whose sums are transformed while they are still in the cache. PREPARED weights
// have a launch of their own. A block (register_block.h) is ROWS tiles by COLUMNS filters. Vectors
// run along channels or filters, so that all their lanes meet the image's edge together.
//
// windows[FILTER_BLOCKS][POINTS][CHANNELS][COLUMNS]
// patches[TILE_BLOCKS][POINTS][CHANNEL_VECTORS][ROWS][VWND]
//
// Both are `real`, with POINT_GAP elements after each point to spread them over the cache's sets.
// Lanes past the last channel or filter, and rows past the last tile, repeat it and are dropped.
//
// BLOCKS         blocks of tiles that an item multiplies by each point's windows
// FILTERS_FIRST  1 gives neighbouring items the same tiles, 0 the same filters
#include "conv_layout.h"
#include "register_block.h"

typedef Lanes Value;
#define FILTERS_COMPARED VWND
#define VALUE_OF(type) JOIN(type, VWND)
#define ANY(test) any(test)
#define OWN_UNROLL NO_UNROLL

#include "winograd_guard.h"

#define CHANNEL_VECTORS CEIL_DIV(CHANNELS, VWND)
#define FILTER_BLOCKS CEIL_DIV(FILTERS, COLUMNS)
#define TILE_BLOCKS CEIL_DIV(TILES, ROWS)
#define TILE_RUNS CEIL_DIV(TILE_BLOCKS, BLOCKS)
#define WINDOW_PITCH (CHANNELS * COLUMNS + POINT_GAP)
#define PATCH_PITCH (CHANNEL_VECTORS * ROWS * VWND + POINT_GAP)
#define WINDOW_ITEMS (FILTER_BLOCKS * CHANNEL_VECTORS)
#define LAST_LANE(count, first) ((count) % VWND ? min(VWND, (count) - (first)) - 1 : VWND - 1)

// Intel's compiler takes a quarter longer if the large functions are inlined.
#define CALLED __attribute__((noinline))

#define GATHER_1(lane) LOAD(from + (long)min(lane, last) * step)
#define GATHER_2(lane) GATHER_1(lane), GATHER_1(lane + 1)
#define GATHER_4(lane) GATHER_2(lane), GATHER_2(lane + 2)
#define GATHER_8(lane) GATHER_4(lane), GATHER_4(lane + 4)
#define GATHER_16(lane) GATHER_8(lane), GATHER_8(lane + 8)

INLINE Lanes gather(const __global storage *from, int step, int last) {
  if (step == 1 && last == VWND - 1) return LOAD_UNALIGNED(VWND, from);
  return (Lanes)(JOIN(GATHER_, VWND)(0));
}

// An item has one block of filters, and VWND channels.
CALLED void fill_windows(const __global storage *w, __global real *windows, int item) {
  const int block = item / CHANNEL_VECTORS, begin = item % CHANNEL_VECTORS * VWND;
  windows += block * POINTS * WINDOW_PITCH;
  NO_UNROLL for (int channel = begin; channel < min(begin + VWND, CHANNELS); channel++) {
    NO_UNROLL for (int j = 0; j < VECTORS; j++) {
      const int filter = min(block * COLUMNS + j * VWND, (FILTERS - 1) / VWND * VWND);
      const __global storage *from = w + (filter * DEPTH + channel * W_CHANNEL_STEP);
      Lanes values[POINTS];
      UNROLL for (int t = 0; t < TAPS; t++)
        values[TAP_POINT(t)] = gather(from + t * W_TAP_STEP, DEPTH, LAST_LANE(FILTERS, filter));
      transform_window(values);
      UNROLL for (int p = 0; p < POINTS; p++)
        ((__global Lanes *)(windows + p * WINDOW_PITCH))[channel * VECTORS + j] = values[p];
    }
  }
}

// An item has one block of tiles, and VWND channels.
CALLED void fill_patches(Sizes sizes, const __global storage *x, __global real *patches, int item) {
  const int block = item / CHANNEL_VECTORS, channel = item % CHANNEL_VECTORS * VWND;
  patches += block * POINTS * PATCH_PITCH + channel * ROWS;
  NO_UNROLL for (int row = 0; row < ROWS; row++) {
    const Corner corner = corner_of(sizes, min(block * ROWS + row, TILES - 1));
    const __global storage *plane = x + (corner.image * X_IMAGE + channel * X_CHANNEL_STEP);
    Lanes values[POINTS];
    NO_UNROLL for (int i = 0; i < PATCH_H; i++) {
      const int top = corner.top + i * DILATION_H - PAD_H;
      NO_UNROLL for (int j = 0; j < PATCH_W; j++) {
        const int left = corner.left + j * DILATION_W - PAD_W;
        Lanes value = 0;
        if ((uint)top < IN_H && (uint)left < IN_W)
          value = gather(plane + (top * IN_W + left) * X_PIXEL_STEP, X_CHANNEL_STEP,
                         LAST_LANE(CHANNELS, channel));
        values[i * PATCH_W + j] = value;
      }
    }
    transform_patch(values);
    UNROLL for (int p = 0; p < POINTS; p++)
      ((__global Lanes *)(patches + p * PATCH_PITCH))[row] = values[p];
  }
}

#if PREPARED
BLOCK_KERNEL GROUP_SIZE(1, 1, 1)
void winograd_weights(const __global storage *restrict w, int w_offset,
                      __global real *restrict windows SIZES_ARGUMENT) {
  fill_windows(w + w_offset, windows, get_global_id(0));
}

BLOCK_KERNEL GROUP_SIZE(1, 1, 1)
void winograd_image(const __global storage *restrict x, int x_offset,
                    __global real *restrict patches SIZES_ARGUMENT) {
  fill_patches(sizes, x + x_offset, patches, get_global_id(0));
}
#else
BLOCK_KERNEL GROUP_SIZE(1, 1, 1)
void winograd_inputs(const __global storage *restrict w, int w_offset,
                     __global real *restrict windows, const __global storage *restrict x,
                     int x_offset, __global real *restrict patches SIZES_ARGUMENT) {
  const int item = get_global_id(0);
  if (item < WINDOW_ITEMS) fill_windows(w + w_offset, windows, item);
  else fill_patches(sizes, x + x_offset, patches, item - WINDOW_ITEMS);
}
#endif

// One point of one block. block_step will not do: it broadcasts `storage`, which may be half.
INLINE void multiply(const __global real *patches, const __global Lanes *windows,
                     Lanes sums[ROWS][VECTORS]) {
  block_clear(sums);
  NO_UNROLL for (int first = 0; first < CHANNELS; first += VWND, patches += ROWS * VWND) {
    _Pragma("unroll 2")
    for (int lane = 0; lane <= LAST_LANE(CHANNELS, first); lane++, windows += VECTORS)
      UNROLL for (int i = 0; i < ROWS; i++)
        UNROLL for (int j = 0; j < VECTORS; j++)
          sums[i][j] = patches[i * VWND + lane] * windows[j] + sums[i][j];
  }
}

INLINE Lanes weights_of(Inputs inputs, int at) {
  union { Lanes all; real each[VWND]; } weights;
  NO_UNROLL for (int lane = 0; lane < VWND; lane++)
    weights.each[lane] = LOAD(inputs.w + at + min(lane, LAST_LANE(FILTERS, inputs.filter)) * DEPTH);
  return weights.all;
}

// Combines all lanes into one, by halves.
#define DEFINE_FOLD(name, combine)                                                            \
  INLINE INTEGER name##2(JOIN(INTEGER, 2) v) { return combine(v.lo, v.hi); }                  \
  INLINE INTEGER name##4(JOIN(INTEGER, 4) v) { return name##2(combine(v.lo, v.hi)); }         \
  INLINE INTEGER name##8(JOIN(INTEGER, 8) v) { return name##4(combine(v.lo, v.hi)); }         \
  INLINE INTEGER name##16(JOIN(INTEGER, 16) v) { return name##8(combine(v.lo, v.hi)); }
#define BOTH(a, b) ((a) & (b))
DEFINE_FOLD(greatest, max)
DEFINE_FOLD(common, BOTH)

// One tile of VWND filters.
CALLED void store_tile(Sizes sizes, const Lanes *sums, Inputs inputs, Output output, int tile) {
  Lanes values[POINTS];
  UNROLL for (int p = 0; p < POINTS; p++) values[p] = sums[p];
  transform_sums(values);
  union { Lanes all[TILE_H * TILE_W]; real each[TILE_H][TILE_W][VWND]; } kept;
  EACH_OUTPUT(i, j) kept.all[i * TILE_W + j] = values[i * PATCH_W + j];

  const Corner corner = corner_of(sizes, tile);
  const Bits peak = max(peak_of_sums(sums), peak_of(kept.all, TILE_H, TILE_W, TILE_W));
  const Bits highest = JOIN(greatest, VWND)(peak);
  const INTEGER upper = JOIN(common, VWND)(mark_small(kept.all, TILE_W, highest));
  const INTEGER lower = JOIN(common, VWND)(mark_small(kept.all + HALF_H * TILE_W, TILE_W, highest));
  if (is_spoilt(sizes, inputs, corner, peak, JOIN_MARKS(upper, lower)))
    sum_directly(sizes, inputs, corner, kept.all);

  const int filter = inputs.filter;
  const int start = OUTPUT_START(corner, filter), last = LAST_LANE(FILTERS, filter);
#if CHANNELS_LAST || FUSED
  NO_UNROLL for (int i = 0; i < TILE_H; i++) NO_UNROLL for (int j = 0; j < TILE_W; j++) {
    if (!HAS_OUTPUT(corner, i, j)) continue;
    const int at = start + OUTPUT_AT(i, j);
    const Lanes results = FINISH(VWND, kept.all[i * TILE_W + j],
                                 gather(output.epilogue.bias + filter, 1, last),
                                 gather(output.epilogue.residual + at, Y_FILTER_STEP, last));
    if (CHANNELS_LAST && last == VWND - 1) STORE_UNALIGNED(VWND, results, output.y + at);
    else kept.all[i * TILE_W + j] = results;
  }
  if (CHANNELS_LAST && last == VWND - 1) return;
#endif
  __global storage *y = output.y + start;
  NO_UNROLL for (int lane = 0; lane <= last; lane++, y += Y_FILTER_STEP)
    UNROLL for (int i = 0; i < TILE_H; i++)
      UNROLL for (int j = 0; j < TILE_W; j++)
        if (HAS_OUTPUT(corner, i, j)) STORE(kept.each[i][j][lane], y + OUTPUT_AT(i, j));
}

BLOCK_KERNEL GROUP_SIZE(GROUP, 1, 1)
void winograd_product(const __global real *restrict windows, const __global real *restrict patches,
                      INPUT_ARGUMENTS, OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  const int item = get_global_id(0);
  if (item >= FILTER_BLOCKS * TILE_RUNS) return;
  const int filter_block = FILTERS_FIRST ? item % FILTER_BLOCKS : item / TILE_RUNS;
  const int first = (FILTERS_FIRST ? item / FILTER_BLOCKS : item % TILE_RUNS) * BLOCKS;
  const int blocks = min(BLOCKS, TILE_BLOCKS - first);
  windows += filter_block * POINTS * WINDOW_PITCH;
  patches += first * POINTS * PATCH_PITCH;

  Lanes kept[BLOCKS * ROWS][VECTORS][POINTS];
  NO_UNROLL for (int p = 0; p < POINTS; p++) {
    NO_UNROLL for (int block = 0; block < blocks; block++) {
      Lanes sums[ROWS][VECTORS];
      multiply(patches + (block * POINTS + p) * PATCH_PITCH,
               (const __global Lanes *)(windows + p * WINDOW_PITCH), sums);
      UNROLL for (int i = 0; i < ROWS; i++)
        UNROLL for (int j = 0; j < VECTORS; j++) kept[block * ROWS + i][j][p] = sums[i][j];
    }
  }
  const Output output = OUTPUT(0, 0);
  NO_UNROLL for (int j = 0; j < VECTORS; j++) {
    const int filter = filter_block * COLUMNS + j * VWND;
    if (filter >= FILTERS) break;
    const Inputs inputs = INPUTS(filter);
    NO_UNROLL for (int i = 0; i < min(BLOCKS * ROWS, TILES - first * ROWS); i++)
      store_tile(sizes, kept[i][j], inputs, output, first * ROWS + i);
  }
}
