// x[c][h][w] += every element of col[c][r][s][oh][ow] that im2col would fill from that pixel.
// Each pixel gathers its own sum, so nothing is atomic. window_copy.h explains the parameters.
//
// A tap reaches a pixel if tap * DILATION = position (mod STRIDE). With GCD the greatest common
// divisor of the two, such taps are PERIOD = STRIDE / GCD apart, and INVERSE, the inverse of
// DILATION / GCD modulo PERIOD, gives the first. So no time goes to the taps that miss.
#include "window_copy.h"

#define PERIOD_H (STRIDE_H / GCD_H)
#define PERIOD_W (STRIDE_W / GCD_W)

INLINE uint first_tap(uint position, uint common, uint period, uint inverse) {
  const uint phase = position / common % period;
  return period <= 65536 ? phase * inverse % period : (uint)((ulong)phase * inverse % period);
}

// (h, w) is a position in the padded image.
INLINE real gather(const __global storage *planes, uint h, uint w) {
  if (h % GCD_H || w % GCD_W) return 0;
  const uint first_r = first_tap(h, GCD_H, PERIOD_H, INVERSE_H);
  const uint first_s = first_tap(w, GCD_W, PERIOD_W, INVERSE_W);
  real sum = 0;
  EACH_TAP for (uint i = 0; i <= (TAPS_H - 1) / PERIOD_H; i++) {
    const uint r = first_r + i * PERIOD_H, oh = (h - r * DILATION_H) / STRIDE_H;
    EACH_TAP for (uint j = 0; j <= (TAPS_W - 1) / PERIOD_W; j++) {
      const uint s = first_s + j * PERIOD_W, ow = (w - s * DILATION_W) / STRIDE_W;
      const uint tap = FLIP ? TAPS - 1 - (r * TAPS_W + s) : r * TAPS_W + s;
      // A window that would start before the padding wraps around to far past the last one.
      const bool reaches = r < TAPS_H && s < TAPS_W && oh < OUT_H && ow < OUT_W;
      sum += reaches ? LOAD(planes + (tap * OUT_PLANE + oh * OUT_W + ow)) : 0;
    }
  }
  return sum;
}

COPY_KERNEL void col2im(const __global storage *restrict col, int col_offset,
                        __global storage *restrict x, int x_offset) {
  if (get_global_id(1) >= CHANNELS) return;
  const uint channel = get_global_id(1);
  const __global storage *planes = col + col_offset + channel * (TAPS * OUT_PLANE);
  __global storage *image = x + x_offset + channel * IN_PLANE;
  real sums[COPY_WPT][COPY_VW];
  UNROLL for (int turn = 0; turn < COPY_WPT; turn++) {
    // Spare items redo the last vector's sums and drop them, which keeps the loads branch-free.
    const uint place = min(place_in_plane(turn), (uint)(IN_PLANE - COPY_VW));
    if (place_in_plane(turn) < IN_PLANE)
      UNPACK(COPY_VW, LOAD_ALIGNED(COPY_VW, image + place), sums[turn]);
    else
      UNPACK(COPY_VW, (VECTOR(COPY_VW))0, sums[turn]);
    UNROLL for (int lane = 0; lane < COPY_VW; lane++)
      sums[turn][lane] +=
          gather(planes, row_of(place, lane, IN_W) + PAD_H, column_of(place, lane, IN_W) + PAD_W);
  }
  UNROLL for (int turn = 0; turn < COPY_WPT; turn++)
    if (place_in_plane(turn) < IN_PLANE)
      STORE_ALIGNED(COPY_VW, PACK(COPY_VW, sums[turn]), image + place_in_plane(turn));
}
