// Transposed convolution: input pixel i and tap t add to output i * STRIDE + t * DILATION - PAD,
// along each axis. Each item gathers RUN neighbouring outputs of one row, so nothing is added twice.
//
// DIRECT  1 sums x[n][c][h][w] times w[c][k / GROUPS][r][s] over the CHANNELS of a group itself.
//         0 reads those sums from columns[n][k][r][s][h][w], which a matrix product has made.
#include "epilogue.h"
#include "sizes.h"

#define IN_PLANE (IN_H * IN_W)
#define TAPS (TAPS_H * TAPS_W)
#define RUNS CEIL_DIV(OUT_W, RUN)
// With no dilation, only every STRIDE-th tap reaches a single output.
#define SKIP_H (DILATION_H == 1 ? STRIDE_H : 1)
#define SKIP_W (DILATION_W == 1 && RUN == 1 ? STRIDE_W : 1)

// The hint stops Intel's compiler from vectorising across items.
__kernel __attribute__((vec_type_hint(JOIN(REAL, 4))))
void conv_transpose(const __global storage *restrict from, int from_offset,
#if DIRECT
                    const __global storage *restrict w, int w_offset,
#endif
                    __global storage *restrict y, int y_offset EPILOGUE_ARGUMENTS SIZES_ARGUMENT) {
  const int item = get_global_id(0), line = item / RUNS, plane = line / OUT_H;
  if (plane >= BATCH * GROUPS * FILTERS) return;
  const int first = item % RUNS * RUN, count = min(RUN, OUT_W - first);
  const int top = line % OUT_H + PAD_H, left = first + PAD_W, filter = plane % (GROUPS * FILTERS);
#if DIRECT
  from += from_offset + plane / FILTERS * CHANNELS * IN_PLANE;
  w += w_offset + (filter / FILTERS * CHANNELS * FILTERS + filter % FILTERS) * TAPS;
#else
  from += from_offset + plane * TAPS * IN_PLANE;
#endif

  real sums[RUN];
  for (int at = 0; at < RUN; at++) sums[at] = 0;
  for (int r = top % SKIP_H; r < TAPS_H; r += SKIP_H) {
    const int down = top - r * DILATION_H, row = down / STRIDE_H;
    if (down < 0 || down % STRIDE_H || row >= IN_H) continue;
    for (int s = left % SKIP_W; s < TAPS_W; s += SKIP_W) {
      const int shift = left - s * DILATION_W, tap = r * TAPS_W + s;
      const int begin = CEIL_DIV(max(shift, 0), STRIDE_W);
      const int end = min(CEIL_DIV(max(shift + count, 0), STRIDE_W), IN_W);
      for (int channel = 0; channel < (DIRECT ? CHANNELS : 1); channel++) {
        const __global storage *pixels = from + (DIRECT ? channel : tap) * IN_PLANE + row * IN_W;
#if DIRECT
        const real weight = LOAD(w + channel * FILTERS * TAPS + tap);
#else
        const real weight = 1;
#endif
        for (int i = begin; i < end; i++)
          sums[RUN == 1 ? 0 : i * STRIDE_W - shift] += weight * LOAD(pixels + i);
      }
    }
  }
  const int start = line * OUT_W + first;
  const Epilogue epilogue = EPILOGUE(filter, start);
  for (int at = 0; at < count; at++)
    STORE(FINISH(1, sums[at], LOAD(epilogue.bias), LOAD(epilogue.residual + at)),
          y + y_offset + start + at);
}
