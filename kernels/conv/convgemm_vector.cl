// Convolution for CPUs. A first step copies the image with its padding, and with the phases of
// the stride in separate planes of PLANE_H x PLANE_W. Every tap is then a plain shift along the
// flattened plane, and so a contiguous load; sums that fall between two rows are dropped.
// Each of the GROUPS, with its CHANNELS and FILTERS, counts as an image of its own.
//
// register_block.h explains the block's parameters. Besides those:
// UNROLL_TAPS    0 unrolls nothing, 1 a row of taps, 2 the whole window
// FILTERS_FIRST  1 gives neighbouring items the same pixels, 0 the same filters
#include "conv_layout.h"
#include "register_block.h"

#define PLANE (PLANE_H * PLANE_W)
#define PHASES (PHASES_H * PHASES_W)
#define PLANES (BATCH * GROUPS * CHANNELS * PHASES)
#define SPAN ((OUT_H - 1) * PLANE_W + OUT_W)
#define FILTER_BLOCKS CEIL_DIV(FILTERS, ROWS)
#define PIXEL_BLOCKS CEIL_DIV(SPAN, COLUMNS)

// One item for each plane. The last block reads past the last plane, so zeros follow it.
BLOCK_KERNEL GROUP_SIZE(1, 1, 1)
void convgemm_spread(const __global storage *restrict x, int x_offset,
                     __global real *restrict planes SIZES_ARGUMENT) {
  const int plane = get_global_id(0), phase = plane % PHASES;
  const __global storage *image = x + x_offset + plane / PHASES * IN_PLANE;
  __global real *to = planes + plane * PLANE;
  const int left = phase % PHASES_W - PAD_W;
  const int begin = left < 0 ? min(CEIL_DIV(-left, STRIDE_W), PLANE_W) : 0;
  const int end = clamp(CEIL_DIV(IN_W - left, STRIDE_W), begin, PLANE_W);
  for (int row = 0; row < PLANE_H; row++, to += PLANE_W) {
    const int top = row * STRIDE_H + phase / PHASES_W - PAD_H;
    const bool is_inside = top >= 0 && top < IN_H;
    // Each loop starts its own counter. Intel's compiler loses the last value of a vectorised one.
    for (int at = 0; at < (is_inside ? begin : end); at++) to[at] = 0;
    for (int at = end; at < PLANE_W; at++) to[at] = 0;
    if (!is_inside) continue;
    const __global storage *from = image + top * IN_W;
    if (STRIDE_W == 1 && end - begin >= VWND) {
      for (int done = begin; done < end; done += VWND) {
        const int at = min(done, end - VWND);
        JOIN(vstore, VWND)(LOAD_UNALIGNED(VWND, from + (left + at)), 0, to + at);
      }
    } else {
      for (int at = begin; at < end; at++) to[at] = LOAD(from + (left + at * STRIDE_W));
    }
  }
  if (plane == PLANES - 1)
    for (int at = 0; at < COLUMNS; at++) to[at] = 0;
}

INLINE int tap_shift(Sizes sizes, int r, int s) {
  const int down = TAP_DOWN(r), right = TAP_RIGHT(s);
  const int phase = down % STRIDE_H * PHASES_W + right % STRIDE_W;
  return phase * PLANE + down / STRIDE_H * PLANE_W + right / STRIDE_W;
}

#if UNROLL_TAPS == 2
#define EACH_ROW UNROLL
#else
#define EACH_ROW NO_UNROLL
#endif
#if UNROLL_TAPS
#define EACH_TAP UNROLL
#else
#define EACH_TAP NO_UNROLL
#endif

BLOCK_KERNEL GROUP_SIZE(GROUP, 1, 1)
void convgemm(const __global real *restrict planes, const __global storage *restrict w,
              int w_offset, OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  const int item = get_global_id(0);
  const int image = item / (FILTER_BLOCKS * PIXEL_BLOCKS);
  if (image >= BATCH * GROUPS) return;
  const int filter = (FILTERS_FIRST ? item : item / PIXEL_BLOCKS) % FILTER_BLOCKS * ROWS;
  const int first = (FILTERS_FIRST ? item / FILTER_BLOCKS : item) % PIXEL_BLOCKS * COLUMNS;
  const int last_row = FILTERS % ROWS ? min(ROWS, FILTERS - filter) - 1 : ROWS - 1;

  Lanes sums[ROWS][VECTORS];
  block_clear(sums);
  const __global storage *weights = w + w_offset + (image % GROUPS * FILTERS + filter) * DEPTH;
  const __global real *pixels = planes + image * (CHANNELS * PHASES * PLANE) + first;
  NO_UNROLL for (int channel = 0; channel < CHANNELS; channel++) {
    EACH_ROW for (int r = 0; r < TAPS_H; r++)
      EACH_TAP for (int s = 0; s < TAPS_W; s++)
        block_step(sums, weights + r * TAPS_W + s, DEPTH, last_row,
                   pixels + tap_shift(sizes, r, s));
    weights += TAPS;
    pixels += PHASES * PLANE;
  }

  real block[ROWS][COLUMNS];
  block_spill(sums, block);
  const int stop = min(first + COLUMNS, SPAN);
  NO_UNROLL for (int row = first / PLANE_W; row * PLANE_W < stop; row++) {
    const int begin = max(first, row * PLANE_W), count = min(stop, row * PLANE_W + OUT_W) - begin;
    const int at = (image * FILTERS + filter) * OUT_PLANE + (begin - row * (PLANE_W - OUT_W));
    NO_UNROLL for (int i = 0; i <= last_row && count > 0; i++) {
      const Output output = OUTPUT(image % GROUPS * FILTERS + filter + i, at + i * OUT_PLANE);
      store_run(block[i] + (begin - first), output.y, count, output.epilogue, false);
    }
  }
}
