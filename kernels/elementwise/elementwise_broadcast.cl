// binary on ordinary arrays, where an input may be repeated along some of the output's four axes.
//
// A_STEP_0 to A_STEP_3  a's step along each axis: 0 where it is repeated. B is alike.
// GROUP                 items in a work-group
// RUN                   neighbouring quads of a row that an item takes
#include "elementwise_operators.h"

#define RUNS CEIL_DIV(WIDTH, 4 * RUN)
#define ROW_START(X, row)                                                      \
  ((row) / (HEIGHT * CHANNELS) * X##_STEP_0 + (row) / HEIGHT % CHANNELS * X##_STEP_1 + \
   (row) % HEIGHT * X##_STEP_2)

// Lanes past the row's end repeat its last element.
INLINE value4 read_quad(__global const input *row, uint column, bool repeats) {
  if (repeats) return READ(row);
  if (WIDTH % 4 == 0 || column + 4 <= WIDTH) return READ_QUAD(row + column);
  const uint4 at = min(column + (uint4)(0, 1, 2, 3), (uint4)(WIDTH - 1));
  return (value4)(READ(row + at.x), READ(row + at.y), READ(row + at.z), READ(row + at.w));
}

// Without the hint, Intel's compiler vectorises across items and turns each access into a gather.
__kernel GROUP_SIZE(GROUP, 1, 1) __attribute__((vec_type_hint(value4)))
void broadcast(__global const input *a, int a_offset, __global const input *b, int b_offset,
               __global output *out, int out_offset) {
  const uint row = (uint)get_global_id(0) / RUNS, first = (uint)get_global_id(0) % RUNS * (4 * RUN);
  if (row >= BATCH * CHANNELS * HEIGHT) return;
  a += a_offset + ROW_START(A, row), b += b_offset + ROW_START(B, row);
  for (uint column = first; column < min(first + 4 * RUN, (uint)WIDTH); column += 4) {
    const result4 quad = combine(read_quad(a, column, !A_STEP_3), read_quad(b, column, !B_STEP_3));
    __global output *to = out + out_offset + (row * WIDTH + column);
    if (WIDTH % 4 == 0 || column + 4 <= WIDTH) {
      WRITE_QUAD(quad, to);
    } else {
      WRITE(quad.x, to);
      if (WIDTH % 4 > 1) WRITE(quad.y, to + 1);
      if (WIDTH % 4 > 2) WRITE(quad.z, to + 2);
    }
  }
}
