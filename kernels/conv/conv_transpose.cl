// Transposed convolution: input pixel i and tap t add to output i * STRIDE + t * DILATION - PAD,
// along each axis. Each item gathers RUN neighbouring outputs, so nothing is added twice. They are
// of one row, or with CHANNELS_LAST of one pixel and group.
//
// DIRECT  1 sums x[n][c][h][w] times w[c][k / GROUPS][r][s] over the CHANNELS of a group itself.
//         0 reads those sums from columns[n][k][r][s][h][w], which a matrix product has made.
//
// With CHANNELS_LAST, these are x[n][h][w][c], w[c][r][s][FILTERS] and
// columns[GROUPS][n][h][w][r][s][FILTERS].
#include "epilogue.h"
#include "sizes.h"

#define IN_PLANE (IN_H * IN_W)
#define TAPS (TAPS_H * TAPS_W)
#define RUN_AXIS (CHANNELS_LAST ? FILTERS : OUT_W)
#define RUNS CEIL_DIV(RUN_AXIS, RUN)
// With no dilation, only every STRIDE-th tap reaches a single output.
#define SKIP_H (DILATION_H == 1 ? STRIDE_H : 1)
#define SKIP_W (DILATION_W == 1 && (RUN == 1 || CHANNELS_LAST) ? STRIDE_W : 1)

// An item's outputs, which start at (top, left) of the padded plane.
typedef struct { int image, group, filter, top, left, count; } Run;

// Adds what one tap gives from one row. `shift` is the run's place in that tap's outputs. `from` is
// x if `is_direct`, and else the columns, which need no weights.
INLINE void add_tap(Sizes sizes, const __global storage *from, const __global storage *weights,
                    bool is_direct, Run run, int row, int shift, int tap, real *sums) {
  const int begin = CEIL_DIV(max(shift, 0), STRIDE_W), channels = is_direct ? CHANNELS : 1;
  const int end = min(CEIL_DIV(max(shift + (CHANNELS_LAST ? 1 : run.count), 0), STRIDE_W), IN_W);
  if (is_direct) weights += run.group * CHANNELS * FILTERS * TAPS;
#if CHANNELS_LAST
  if (begin >= end) return;
  const int pixel = (run.image * IN_H + row) * IN_W + begin, first = tap * FILTERS + run.filter;
  from += is_direct ? (pixel * GROUPS + run.group) * CHANNELS
                    : (run.group * BATCH * IN_PLANE + pixel) * TAPS * FILTERS + first;
  for (int channel = 0; channel < channels; channel++) {
    const __global storage *own = is_direct ? weights + channel * TAPS * FILTERS + first : from;
    const real factor = is_direct ? LOAD(from + channel) : 1;
    for (int at = 0; at < (RUN == 1 ? 1 : run.count); at++) sums[at] += factor * LOAD(own + at);
  }
#else
  const int plane = run.image * GROUPS + run.group;
  from += (is_direct ? plane * CHANNELS : (plane * FILTERS + run.filter) * TAPS + tap) * IN_PLANE;
  for (int channel = 0; channel < channels; channel++) {
    const __global storage *pixels = from + channel * IN_PLANE + row * IN_W;
    const real weight = is_direct ? LOAD(weights + (channel * FILTERS + run.filter) * TAPS + tap) : 1;
    for (int i = begin; i < end; i++)
      sums[RUN == 1 ? 0 : i * STRIDE_W - shift] += weight * LOAD(pixels + i);
  }
#endif
}

INLINE void gather(Sizes sizes, const __global storage *from, const __global storage *weights,
                   bool is_direct, Run run, real *sums) {
  for (int at = 0; at < RUN; at++) sums[at] = 0;
  for (int r = run.top % SKIP_H; r < TAPS_H; r += SKIP_H) {
    const int down = run.top - r * DILATION_H, row = down / STRIDE_H;
    if (down < 0 || down % STRIDE_H || row >= IN_H) continue;
    for (int s = run.left % SKIP_W; s < TAPS_W; s += SKIP_W)
      add_tap(sizes, from, weights, is_direct, run, row, run.left - s * DILATION_W, r * TAPS_W + s,
              sums);
  }
}

INLINE Run run_at(Sizes sizes, uint line, int first) {
  const int count = min(RUN, RUN_AXIS - first);
#if CHANNELS_LAST
  const uint pixel = line / GROUPS, row = pixel / OUT_W;
  const Run run = {row / OUT_H, line % GROUPS, first, row % OUT_H + PAD_H, pixel % OUT_W + PAD_W, count};
#else
  const uint plane = line / OUT_H;
  const Run run = {plane / (GROUPS * FILTERS), plane / FILTERS % GROUPS, plane % FILTERS,
                   line % OUT_H + PAD_H, first + PAD_W, count};
#endif
  return run;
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
  const Run run = run_at(sizes, line, first);
  if (run.image >= BATCH) return;
  real sums[RUN];
  bool is_direct = DIRECT;
#if !DIRECT
  gather(sizes, columns, 0, false, run, sums);
  // A column of halves can overflow where the whole sum does not.
  if (PRECISION == 16)
    for (int at = 0; at < run.count; at++) is_direct |= !isfinite(sums[at]);
#endif
  if (is_direct) gather(sizes, x + x_offset, w + w_offset, true, run, sums);

  const int start = line * RUN_AXIS + first;
  const Epilogue epilogue = EPILOGUE(run.group * FILTERS + run.filter, start);
  for (int at = 0; at < run.count; at++)
    STORE(FINISH(1, sums[at], LOAD(epilogue.bias + CHANNELS_LAST * at), LOAD(epilogue.residual + at)),
          y + y_offset + start + at);
}
