// col[c][r][s][oh][ow] = the pixel of x[c][h][w] under tap (r, s) of window (oh, ow), or zero.
// window_copy.h explains the launch and most parameters. Besides those:
// WHOLE_WINDOW  1: an item writes all taps of its windows; 0: each tap has items of its own
#include "window_copy.h"

#define ITEM_TAPS (WHOLE_WINDOW ? TAPS : 1)

COPY_KERNEL void im2col(const __global storage *restrict x, int x_offset,
                        __global storage *restrict col, int col_offset) {
  if (get_global_id(1) >= DEPTH / ITEM_TAPS) return;
  const uint plane = (uint)get_global_id(1) * ITEM_TAPS;
  const __global storage *image = x + x_offset + plane / TAPS * IN_PLANE;
  EACH_TAP for (uint i = 0; i < ITEM_TAPS; i++) {
    const uint tap = WHOLE_WINDOW ? i : plane % TAPS;
    real values[COPY_WPT][COPY_VW];
    UNROLL for (int turn = 0; turn < COPY_WPT; turn++) {
      const uint place = place_in_plane(turn);
      UNROLL for (int lane = 0; lane < COPY_VW; lane++) {
        // What lies before the image wraps around, so that one comparison tests both edges.
        const uint h = row_of(place, lane, OUT_W) * STRIDE_H + TAP_DOWN(tap / TAPS_W) - PAD_H;
        const uint w = column_of(place, lane, OUT_W) * STRIDE_W + TAP_RIGHT(tap % TAPS_W) - PAD_W;
        values[turn][lane] = h < IN_H && w < IN_W ? LOAD(image + (h * IN_W + w)) : 0;
      }
    }
    __global storage *to = col + col_offset + (plane + i) * OUT_PLANE;
    UNROLL for (int turn = 0; turn < COPY_WPT; turn++)
      if (place_in_plane(turn) < OUT_PLANE)
        STORE_ALIGNED(COPY_VW, PACK(COPY_VW, values[turn]), to + place_in_plane(turn));
  }
}
