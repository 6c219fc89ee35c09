// Depthwise convolution for GPUs: each of the GROUPS has one channel and FILTERS filters. An item
// computes a block of one output plane, from the block's window held in registers.
//
// METHOD         direct  blocks read and write global memory; items run on from plane to plane
//                staged  a work-group copies PLANES whole planes into local memory and its results
//                        back out, as flat runs, so that short rows move by vectors too
// ROWS, COLUMNS  the block
// UNROLL_TAPS    the taps that share one window: one (0), a row (1) or all (2)
// ITEMS          the work-group
//
// A block reads READ_WIDTH elements at once and writes WRITE_WIDTH; the staged copies move
// X_WIDTH and Y_WIDTH.
#include "conv_layout.h"

#define METHOD_direct 0
#define METHOD_staged 1
#define STAGED JOIN(METHOD_, METHOD)

#define BLOCKS_H CEIL_DIV(OUT_H, ROWS)
#define BLOCKS_W CEIL_DIV(OUT_W, COLUMNS)
#define BLOCKS (BLOCKS_H * BLOCKS_W)
#define PART_H (UNROLL_TAPS == 2 ? TAPS_H : 1)
#define PART_W (UNROLL_TAPS ? TAPS_W : 1)
#define WINDOW_H ((ROWS - 1) * STRIDE_H + (PART_H - 1) * DILATION_H + 1)
#define WINDOW_W ((COLUMNS - 1) * STRIDE_W + (PART_W - 1) * DILATION_W + 1)
#define ALL_FILTERS (GROUPS * FILTERS)

#if STAGED
#define PLANE_MEMORY __local real
#define READ(width, p) (*(const __local VECTOR(width) *)(p))
#define WRITE(width, value, p) (*(__local VECTOR(width) *)(p) = (value))
#else
#define PLANE_MEMORY __global storage
#define READ LOAD_ALIGNED
#define WRITE STORE_ALIGNED
#endif

// Whether start + shift lies in 0..size, where start is at most `last`. The tests that no block
// can fail fold away.
INLINE bool within(int start, int shift, int last, int size) {
  return (last + shift >= 0) & (shift < size) & ((shift >= 0) | (start + shift >= 0)) &
         ((last + shift < size) | (start + shift < size));
}

// One row of a window, from column left + shift on: by vectors where whole ones lie inside it.
INLINE void read_row(Sizes sizes, const PLANE_MEMORY *row, bool exists, int left, int shift,
                     real *values) {
  UNROLL for (int j = 0; j < WINDOW_W; j++) {
    const int lane = (j + READ_WIDTH - PAD_W % READ_WIDTH) % READ_WIDTH;
    const bool inside = exists & within(left, shift + j, (BLOCKS_W - 1) * COLUMNS * STRIDE_W, IN_W);
    if (j < lane || j - lane + READ_WIDTH > WINDOW_W) {
      values[j] = inside ? READ(1, row + (shift + j)) : 0;
    } else if (lane == 0) {
      VECTOR(READ_WIDTH) run = 0;
      if (inside) run = READ(READ_WIDTH, row + (shift + j));
      UNPACK(READ_WIDTH, run, values + j);
    }
  }
}

// Adds the PART_H x PART_W taps from (r, s) on, counted from the window's corner.
INLINE void add_part(Sizes sizes, const PLANE_MEMORY *plane, const PLANE_MEMORY *filter, int top,
                     int left, int r, int s, real sums[ROWS][COLUMNS]) {
  real weights[PART_H][PART_W], window[WINDOW_H][WINDOW_W];
  UNROLL for (int down = 0; down < PART_H; down++)
    UNROLL for (int right = 0; right < PART_W; right++) {
      const int tap = (r + down) * TAPS_W + s + right;
      weights[down][right] = READ(1, filter + (FLIP ? TAPS - 1 - tap : tap));
    }
  const PLANE_MEMORY *corner = plane + (top * IN_W + left);
  UNROLL for (int i = 0; i < WINDOW_H; i++) {
    const int shift = r * DILATION_H + i - PAD_H;
    const bool exists = within(top, shift, (BLOCKS_H - 1) * ROWS * STRIDE_H, IN_H);
    read_row(sizes, corner + shift * IN_W, exists, left, s * DILATION_W - PAD_W, window[i]);
  }
  UNROLL for (int i = 0; i < ROWS; i++)
    UNROLL for (int down = 0; down < PART_H; down++)
      UNROLL for (int right = 0; right < PART_W; right++)
        UNROLL for (int j = 0; j < COLUMNS; j++)
          sums[i][j] += weights[down][right] *
                        window[i * STRIDE_H + down * DILATION_H][j * STRIDE_W + right * DILATION_W];
}

INLINE void convolve_block(Sizes sizes, const PLANE_MEMORY *plane, const PLANE_MEMORY *filter,
                           uint block, PLANE_MEMORY *output, Epilogue epilogue) {
  const int row = block / BLOCKS_W * ROWS, column = block % BLOCKS_W * COLUMNS;
  real sums[ROWS][COLUMNS];
  UNROLL for (int i = 0; i < ROWS; i++)
    UNROLL for (int j = 0; j < COLUMNS; j++) sums[i][j] = 0;
  for (int r = 0; r < TAPS_H; r += PART_H)
    for (int s = 0; s < TAPS_W; s += PART_W)
      add_part(sizes, plane, filter, row * STRIDE_H, column * STRIDE_W, r, s, sums);
  UNROLL for (int i = 0; i < ROWS; i++)
    UNROLL for (int j = 0; j < COLUMNS; j += WRITE_WIDTH) {
      const long at = (long)(row * OUT_W + column) + (i * OUT_W + j);
      if (within(row, i, (BLOCKS_H - 1) * ROWS, OUT_H) &
          within(column, j, (BLOCKS_W - 1) * COLUMNS, OUT_W))
        WRITE(WRITE_WIDTH,
              FINISH(WRITE_WIDTH, PACK(WRITE_WIDTH, sums[i] + j), LOAD(epilogue.bias),
                     LOAD_ALIGNED(WRITE_WIDTH, epilogue.residual + at)),
              output + at);
    }
}

// A work-group's walk over a flat run of `count` elements, of which `most` is the constant limit.
#define EACH_VECTOR(width, most, count)                                      \
  UNROLL for (uint turn = 0; turn < CEIL_DIV(most, ITEMS * (width)); turn++) \
    if ((at = (turn * ITEMS + item) * (width)) < (count))

__kernel GROUP_SIZE(ITEMS, 1, 1)
void convgemm_depthwise(const __global storage *restrict x, int x_offset,
                        const __global storage *restrict w, int w_offset,
                        OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  x += x_offset, w += w_offset, y += y_offset;
#if STAGED
  __local real4 input_memory[CEIL_DIV(PLANES * IN_PLANE, 4)];
  __local real4 output_memory[CEIL_DIV(PLANES * FILTERS * OUT_PLANE, 4)];
  __local real filters[PLANES * FILTERS * TAPS];
  __local real *inputs = (__local real *)input_memory, *outputs = (__local real *)output_memory;
  const uint item = (uint)get_local_id(0) % ITEMS, first = (uint)get_group_id(0) * PLANES;
  const uint planes = BATCH * GROUPS % PLANES ? min((uint)PLANES, BATCH * GROUPS - first) : PLANES;
  x += first * IN_PLANE, y += first * (FILTERS * OUT_PLANE);

  // Every load is on its way before the first is waited for.
  VECTOR(X_WIDTH) pixels[CEIL_DIV(PLANES * IN_PLANE, ITEMS * X_WIDTH)];
  real weights[CEIL_DIV(PLANES * FILTERS * TAPS, ITEMS)];
  uint at;
  EACH_VECTOR(X_WIDTH, PLANES * IN_PLANE, planes * IN_PLANE)
    pixels[turn] = LOAD_ALIGNED(X_WIDTH, x + at);
  EACH_VECTOR(1, PLANES * FILTERS * TAPS, PLANES * FILTERS * TAPS) {
    const uint index = first % GROUPS * (FILTERS * TAPS) + at;  // wraps at the next image
    weights[turn] = LOAD(w + (GROUPS % PLANES ? index % (ALL_FILTERS * TAPS) : index));
  }
  EACH_VECTOR(X_WIDTH, PLANES * IN_PLANE, planes * IN_PLANE)
    WRITE(X_WIDTH, pixels[turn], inputs + at);
  EACH_VECTOR(1, PLANES * FILTERS * TAPS, PLANES * FILTERS * TAPS) filters[at] = weights[turn];
  barrier(CLK_LOCAL_MEM_FENCE);

  const uint plane = item / BLOCKS;
  const uint own = first * FILTERS + plane;
  const Epilogue epilogue = EPILOGUE(own % ALL_FILTERS, own * OUT_PLANE);
  if (plane < planes * FILTERS)
    convolve_block(sizes, inputs + plane / FILTERS * IN_PLANE, filters + plane * TAPS,
                   item % BLOCKS, outputs + plane * OUT_PLANE, epilogue);
  barrier(CLK_LOCAL_MEM_FENCE);

  EACH_VECTOR(Y_WIDTH, PLANES * FILTERS * OUT_PLANE, planes * (FILTERS * OUT_PLANE))
    STORE_ALIGNED(Y_WIDTH, READ(Y_WIDTH, outputs + at), y + at);
#else
  const uint item = get_global_id(0), plane = item / BLOCKS;
  const Epilogue epilogue = EPILOGUE(plane % ALL_FILTERS, plane * OUT_PLANE);
  if (plane < BATCH * ALL_FILTERS)
    convolve_block(sizes, x + plane / FILTERS * IN_PLANE, w + plane % ALL_FILTERS * TAPS,
                   item % BLOCKS, y + plane * OUT_PLANE, epilogue);
#endif
}
