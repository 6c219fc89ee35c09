// A few rows times quantised weights, for GPUs. Memory limits it, so it reads the weights once, as
// they lie. quantized_operands.h gives the layout.
//
// ROWS, COLUMNS  the results that an item works on
// WORDS          32-bit words of each column that it takes at a step; they lie in one block
// LANES          items that share those results, and take the steps in turn
// LINES          such sets of items in a work-group, side by side along N
// KWID           steps that are unrolled
// A_WHOLE        1 if each row of A starts at a multiple of 16 bytes
#include "quantized_operands.h"

#define ITEMS (LANES * LINES)
#define STEP (WORDS * PER_WORD)
#define TILE_N (LINES * COLUMNS)
#define RESULTS (ROWS * TILE_N)
#define ROW_BLOCKS CEIL_DIV(SIZE_M, ROWS)
#define EACH(i, count) UNROLL for (int i = 0; i < count; i++)

INLINE void load_words(const __global uint *from, uint *to) {
#if WORDS == 1
  to[0] = from[0];
#else
  const JOIN(uint, WORDS) words = *(const __global JOIN(uint, WORDS) *)from;
  to[0] = words.x, to[1] = words.y;
#if WORDS == 4
  to[2] = words.z, to[3] = words.w;
#endif
#endif
}

// One word's worth of A, of which the first `count` elements exist.
INLINE void load_row(const __global storage *from, int count, real *to) {
  if (!A_WHOLE || count < PER_WORD) {
    EACH(e, PER_WORD) to[e] = e < count ? LOAD(from + e) : 0;
    return;
  }
#if PRECISION == 16 && PER_WORD == 8 && !BFLOAT16
  const uint4 halves = *(const __global uint4 *)from;
  EACH(e, 2) unpack4(vloada_half4(e, (const half *)&halves), to + 4 * e);
#else
  EACH(e, PER_WORD / 4) unpack4(LOAD_ALIGNED(4, from + 4 * e), to + 4 * e);
#endif
}

INLINE void add_step(Sizes sizes, real sums[ROWS][COLUMNS], const __global storage *a,
                     const Column *columns, int m, uint k, int count) {
  uint words[COLUMNS][WORDS];
  real scales[COLUMNS], zeros[COLUMNS], parts[ROWS][COLUMNS];
  EACH(j, COLUMNS) {
    load_words(columns[j].words + k / PER_WORD, words[j]);
    scales[j] = LOAD(columns[j].scales + k / BLOCK), zeros[j] = zero_of(columns[j], k / BLOCK);
    EACH(i, ROWS) parts[i][j] = 0;
  }
  EACH(w, WORDS) {
    real rows[ROWS][PER_WORD];
    EACH(i, ROWS)
      load_row(a + min(m + i, SIZE_M - 1) * SIZE_K + k + w * PER_WORD, count - w * PER_WORD, rows[i]);
    EACH(e, PER_WORD) EACH(j, COLUMNS) {
      const real code = CENTRED(float, words[j][w], e, zeros[j]);
      EACH(i, ROWS) parts[i][j] = code * rows[i][e] + parts[i][j];
    }
  }
  EACH(i, ROWS) EACH(j, COLUMNS) sums[i][j] = parts[i][j] * scales[j] + sums[i][j];
}

__kernel GROUP_SIZE(ITEMS, 1, 1)
void quantized_skinny(const __global storage *restrict a, int a_offset, WEIGHT_ARGUMENTS,
                      RESULT_ARGUMENTS SIZES_ARGUMENT) {
  __local real parts[LANES][RESULTS + 1];
  const uint item = (uint)get_local_id(0) % ITEMS, group = get_group_id(0);
  const uint lane = item % LANES, line = item / LANES;
  const int m = group % ROW_BLOCKS * ROWS, tile_n = group / ROW_BLOCKS * TILE_N;
  const Column first = FIRST_COLUMN;
  Column columns[COLUMNS];
  real sums[ROWS][COLUMNS];
  EACH(j, COLUMNS) {
    columns[j] = column_at(sizes, first, tile_n + line * COLUMNS + j);
    EACH(i, ROWS) sums[i][j] = 0;
  }
  a += a_offset;
  const uint steps = SIZE_K / STEP;
#pragma unroll KWID
  for (uint done = 0; done < CEIL_DIV(steps, LANES); done++)
    if (steps % LANES == 0 || done * LANES + lane < steps)
      add_step(sizes, sums, a, columns, m, (done * LANES + lane) * STEP, STEP);
  if (SIZE_K % STEP && lane == LANES - 1)
    add_step(sizes, sums, a, columns, m, steps * STEP, SIZE_K % STEP);

  EACH(i, ROWS) EACH(j, COLUMNS) parts[lane][i * TILE_N + line * COLUMNS + j] = sums[i][j];
  barrier(CLK_LOCAL_MEM_FENCE);
  // The lanes' sums are added in two rounds: by eights, and then those.
  for (uint at = item; at < LANES / 8 * RESULTS; at += ITEMS) {
    real sum = 0;
    EACH(e, 8) sum += parts[at / RESULTS * 8 + e][at % RESULTS];
    parts[at / RESULTS * 8][at % RESULTS] = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  const Epilogue epilogue = EPILOGUE(0, 0);
  for (uint at = item; at < RESULTS; at += ITEMS) {
    const int row = m + at / TILE_N, column = tile_n + at % TILE_N;
    real sum = 0;
    EACH(e, CEIL_DIV(LANES, 8)) sum += parts[8 * e][at];
    if (row >= SIZE_M || column >= SIZE_N) continue;
    if (!isfinite(sum)) sum = plain_sum(sizes, a + row * SIZE_K, column_at(sizes, first, column));
    store_result(sizes, c + c_offset, epilogue, row, column, sum);
  }
}
