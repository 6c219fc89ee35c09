// im2col and col2im for CPUs: an item walks whole rows, so that edges are tested once a row.
// x is [c][h][w] and col is [c][r][s][oh][ow].
// Launch: dimension 0 over blocks of the rows that are written, dimension 1 over their planes.
//
// COPY_DIMX, COPY_DIMY  the work-group, along the rows and across planes
// COPY_WPT              rows for each item
// COPY_VW               elements in one load or store
#include "common.h"
#include "conv_geometry.h"

// The hint stops Intel's compiler from vectorising across items.
#define ROW_KERNEL \
  __kernel __attribute__((vec_type_hint(float4))) GROUP_SIZE(COPY_DIMX, COPY_DIMY, 1)

// The windows begin..end of a row have this tap inside the image, at ow * STRIDE_W + left.
typedef struct {
  int left, begin, end;
} Run;

INLINE Run run_of(int s) {
  Run run;
  run.left = TAP_RIGHT(s) - PAD_W;
  run.begin = run.left < 0 ? min((-run.left - 1) / STRIDE_W + 1, OUT_W) : 0;
  run.end = run.left < IN_W ? (IN_W - run.left - 1) / STRIDE_W + 1 : 0;
  run.end = clamp(run.end, run.begin, OUT_W);
  return run;
}

#if FOLD
// Sums stay in `real` until a piece of the row is complete, so half is rounded only once.
#define PIECE SMALLER(ROUND_UP(IN_W, COPY_VW), 1024)
// A tap reaches every STRIDE_W-th pixel, so those lie together among the sums.
#define PHASES (STRIDE_W <= 4 ? STRIDE_W : 1)
#define PLACE(pixel) ((uint)(pixel) % PHASES * CEIL_DIV(PIECE, PHASES) + (uint)(pixel) / PHASES)

INLINE void add_tap(real *sums, int start, int count, const __global storage *row, Run run) {
  const int shift = run.left - start;
  const int end = shift < count ? min(run.end, (count - shift - 1) / STRIDE_W + 1) : 0;
  int ow = shift < 0 ? max(run.begin, (-shift - 1) / STRIDE_W + 1) : run.begin;
  if (ow >= end) return;
  real *to = sums + PLACE(ow * STRIDE_W + shift);
  if (STRIDE_W == PHASES)
    for (; ow <= end - COPY_VW; ow += COPY_VW, to += COPY_VW)
      JOIN(vstore, COPY_VW)(JOIN(vload, COPY_VW)(0, to) + LOAD_UNALIGNED(COPY_VW, row + ow), 0, to);
  for (int i = 0; i < end - ow; i++) to[i * (STRIDE_W / PHASES)] += LOAD(row + ow + i);
}

ROW_KERNEL void col2im(const __global storage *restrict col, int col_offset,
                       __global storage *restrict x, int x_offset) {
  if (get_global_id(1) >= CHANNELS || get_global_id(0) >= CEIL_DIV(IN_H, COPY_WPT)) return;
  const int channel = get_global_id(1), first = get_global_id(0) * COPY_WPT;
  const __global storage *planes = col + col_offset + channel * (TAPS * OUT_PLANE);
  real sums[ROUND_UP(PIECE, PHASES)];
  for (int h = first; h < min(first + COPY_WPT, IN_H); h++)
    for (int start = 0; start < IN_W; start += PIECE) {
      __global storage *pixels = x + x_offset + (channel * IN_PLANE + h * IN_W + start);
      const int count = min(PIECE, IN_W - start);
      for (int i = 0; i < count; i++) sums[PLACE(i)] = LOAD(pixels + i);
      for (int r = 0; r < TAPS_H; r++) {
        const int top = h + PAD_H - TAP_DOWN(r);
        if (top < 0 || top % STRIDE_H || top / STRIDE_H >= OUT_H) continue;
        const __global storage *row = planes + (r * TAPS_W * OUT_PLANE + top / STRIDE_H * OUT_W);
        for (int s = 0; s < TAPS_W; s++)
          add_tap(sums, start, count, row + s * OUT_PLANE, run_of(s));
      }
      for (int i = 0; i < count; i++) STORE(sums[PLACE(i)], pixels + i);
    }
}
#else
ROW_KERNEL void im2col(const __global storage *restrict x, int x_offset,
                       __global storage *restrict col, int col_offset) {
  if (get_global_id(1) >= DEPTH || get_global_id(0) >= CEIL_DIV(OUT_H, COPY_WPT)) return;
  const int plane = get_global_id(1), first = get_global_id(0) * COPY_WPT;
  const Run run = run_of(plane % TAPS_W);
  for (int oh = first; oh < min(first + COPY_WPT, OUT_H); oh++) {
    __global storage *to = col + col_offset + (plane * OUT_PLANE + oh * OUT_W);
    const int h = oh * STRIDE_H + TAP_DOWN(plane / TAPS_W % TAPS_H) - PAD_H;
    int ow = 0;
    if (h >= 0 && h < IN_H) {
      const __global storage *from = x + x_offset + (plane / TAPS * IN_PLANE + h * IN_W);
      for (; ow < run.begin; ow++) STORE((real)0, to + ow);
      if (STRIDE_W == 1 && run.end - run.begin >= COPY_VW)
        for (; ow < run.end; ow += COPY_VW) {
          ow = min(ow, run.end - COPY_VW);  // the last vector overlaps the one before
          STORE_UNALIGNED(COPY_VW, LOAD_UNALIGNED(COPY_VW, from + (run.left + ow)), to + ow);
        }
      for (; ow < run.end; ow++) STORE(LOAD(from + (run.left + ow * STRIDE_W)), to + ow);
    }
    for (; ow < OUT_W; ow++) STORE((real)0, to + ow);
  }
}
#endif
