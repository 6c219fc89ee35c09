// The image as the CPUs' convolutions in NCHW read it. A first step copies it with its padding, and
// with the phases of the stride in separate planes of PLANE_H x PLANE_W. Every tap is then a plain
// shift along the flattened plane, and so a contiguous load; sums that fall between two rows are
// dropped. Each of the GROUPS, with its CHANNELS and FILTERS, counts as an image of its own.
//
// It follows conv_layout.h and register_block.h.
#define PLANE (PLANE_H * PLANE_W)
#define PHASES (PHASES_H * PHASES_W)
#define SPAN ((OUT_H - 1) * PLANE_W + OUT_W)
#define PLANES (BATCH * GROUPS * CHANNELS * PHASES)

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
    } else if (STRIDE_W == 2 && end - begin >= 8) {
      for (int done = begin; done < end; done += 8) {
        const int at = min(done, end - 8);
        const __global storage *run = from + (left + 2 * at);
        vstore8((real8)(LOAD_UNALIGNED(8, run).even, LOAD_UNALIGNED(8, run + 7).odd), 0, to + at);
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

// A block of one image's filters, whose columns start at `first` of the flattened plane.
INLINE void store_span(Sizes sizes, Output output, int filter, int first, int rows,
                       real block[ROWS][COLUMNS]) {
  const int width = PLANE_W == OUT_W ? OUT_PLANE : OUT_W, pitch = width + PLANE_W - OUT_W;
  const int stop = min(first + COLUMNS, SPAN);
  NO_UNROLL for (int row = first / pitch; row * pitch < stop; row++) {
    const int begin = max(first, row * pitch), count = min(stop, row * pitch + width) - begin;
    NO_UNROLL for (int i = 0; i < rows && count > 0; i++) {
      const int at = (filter + i) * OUT_PLANE + (begin - row * (pitch - width));
      store_run(block[i] + (begin - first), output.y + at, count,
                moved(output.epilogue, filter + i, at), false);
    }
  }
}
