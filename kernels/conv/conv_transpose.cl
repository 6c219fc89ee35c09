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

// An item's outputs, which start at (top, left) of the padded plane.
typedef struct { int plane, top, left, count; } Run;

// `from` is x if `is_direct`, and else the columns, which need no weights.
INLINE void gather(Sizes sizes, const __global storage *from, const __global storage *weights,
                   bool is_direct, Run run, real *sums) {
  const int filter = run.plane % (GROUPS * FILTERS);
  from += is_direct ? run.plane / FILTERS * CHANNELS * IN_PLANE : run.plane * TAPS * IN_PLANE;
  if (is_direct) weights += (filter / FILTERS * CHANNELS * FILTERS + filter % FILTERS) * TAPS;
  for (int at = 0; at < RUN; at++) sums[at] = 0;
  for (int r = run.top % SKIP_H; r < TAPS_H; r += SKIP_H) {
    const int down = run.top - r * DILATION_H, row = down / STRIDE_H;
    if (down < 0 || down % STRIDE_H || row >= IN_H) continue;
    for (int s = run.left % SKIP_W; s < TAPS_W; s += SKIP_W) {
      const int shift = run.left - s * DILATION_W, tap = r * TAPS_W + s;
      const int begin = CEIL_DIV(max(shift, 0), STRIDE_W);
      const int end = min(CEIL_DIV(max(shift + run.count, 0), STRIDE_W), IN_W);
      for (int channel = 0; channel < (is_direct ? CHANNELS : 1); channel++) {
        const __global storage *pixels = from + (is_direct ? channel : tap) * IN_PLANE + row * IN_W;
        const real weight = is_direct ? LOAD(weights + channel * FILTERS * TAPS + tap) : 1;
        for (int i = begin; i < end; i++)
          sums[RUN == 1 ? 0 : i * STRIDE_W - shift] += weight * LOAD(pixels + i);
      }
    }
  }
}

// The hint stops Intel's compiler from vectorising across items.
__kernel __attribute__((vec_type_hint(JOIN(REAL, 4))))
void conv_transpose(const __global storage *restrict x, int x_offset,
                    const __global storage *restrict w, int w_offset,
#if !DIRECT
                    const __global storage *restrict columns,
#endif
                    __global storage *restrict y, int y_offset EPILOGUE_ARGUMENTS SIZES_ARGUMENT) {
  const int item = get_global_id(0), line = item / RUNS, first = item % RUNS * RUN;
  const Run run = {line / OUT_H, line % OUT_H + PAD_H, first + PAD_W, min(RUN, OUT_W - first)};
  if (run.plane >= BATCH * GROUPS * FILTERS) return;
  real sums[RUN];
  bool is_direct = DIRECT;
#if !DIRECT
  gather(sizes, columns, 0, false, run, sums);
  // A column of halves can overflow where the whole sum does not.
  if (PRECISION == 16)
    for (int at = 0; at < run.count; at++) is_direct |= !isfinite(sums[at]);
#endif
  if (is_direct) gather(sizes, x + x_offset, w + w_offset, true, run, sums);

  const int start = line * OUT_W + first;
  const Epilogue epilogue = EPILOGUE(run.plane % (GROUPS * FILTERS), start);
  for (int at = 0; at < run.count; at++)
    STORE(FINISH(1, sums[at], LOAD(epilogue.bias), LOAD(epilogue.residual + at)),
          y + y_offset + start + at);
}
