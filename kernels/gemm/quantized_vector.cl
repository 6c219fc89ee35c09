// Rows times quantised weights, for CPUs. A step takes VWND words of a column as one vector, and
// each of a word's codes in turn. A first launch puts A into that same order, so no code ever
// moves between lanes. quantized_operands.h gives the layout.
//
// ROWS, COLUMNS  the results that are summed at once
// RUN            neighbouring columns that an item takes in turn, for each of its COLUMNS
// STEP_BLOCKS    blocks that a step touches
// AHEAD          bytes ahead of a step that are prefetched
#include "quantized_operands.h"

#define STEP (VWND * PER_WORD)
#define STEPS CEIL_DIV(SIZE_K, STEP)
#define ROW_BLOCKS CEIL_DIV(SIZE_M, ROWS)
#define EACH(i, count) UNROLL for (int i = 0; i < count; i++)
#define LANES JOIN(float, VWND)
#define LOAD_LANES(from) JOIN(vload, VWND)(0, from)
typedef JOIN(uint, VWND) Words;
// The hint stops Intel's compiler from vectorising across items as well.
#define KERNEL __kernel __attribute__((vec_type_hint(LANES))) GROUP_SIZE(1, 1, 1) void

__constant uint lane_numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

// One item for each row, of whole blocks of rows: to[block][step][code][row][lane].
KERNEL quantized_reorder(const __global storage *restrict a, int a_offset,
                         __global real *restrict to SIZES_ARGUMENT) {
  const int m = get_global_id(0), count = m < SIZE_M ? SIZE_K : 0;
  a += a_offset + min(m, SIZE_M - 1) * SIZE_K;
  to += m / ROWS * (ROWS * STEP) * STEPS + m % ROWS * VWND;
  for (int k = 0; k < STEPS * STEP; k += STEP, to += ROWS * STEP) {
    real values[STEP];
    if (k + STEP <= count) {
      EACH(e, PER_WORD) JOIN(vstore, VWND)(LOAD_UNALIGNED(VWND, a + k + e * VWND), e, values);
    } else {
      for (int e = 0; e < STEP; e++) values[e] = k + e < count ? LOAD(a + k + e) : 0;
    }
    EACH(e, PER_WORD) EACH(lane, VWND) to[e * ROWS * VWND + lane] = values[lane * PER_WORD + e];
  }
}

typedef struct { Words words; LANES scales, zeros; } Step;

INLINE Step whole_step(Column column, uint step) {
  const uint block = step * STEP / BLOCK;
  Step loaded = {LOAD_LANES(column.words + step * VWND)};
#if AHEAD
  __builtin_prefetch((const void *)((size_t)(column.words + step * VWND) + AHEAD));
#endif
#if STEP_BLOCKS == 1
  loaded.scales = LOAD(column.scales + block), loaded.zeros = zero_of(column, block);
#else
  const Words own = LOAD_LANES(lane_numbers) / (VWND / STEP_BLOCKS);
  real zeros[STEP_BLOCKS];
  EACH(e, STEP_BLOCKS) zeros[e] = zero_of(column, block + e);
  loaded.scales = shuffle(LOAD_UNALIGNED(STEP_BLOCKS, column.scales + block), own);
  loaded.zeros = ZEROS_ARE(none) ? (LANES)zeros[0] : shuffle(JOIN(vload, STEP_BLOCKS)(0, zeros), own);
#endif
  return loaded;
}

// Lanes past the column repeat its last word, and meet zeros of A.
INLINE Step last_step(Sizes sizes, Column column, uint step) {
  uint words[VWND];
  real scales[VWND], zeros[VWND];
  for (int lane = 0; lane < VWND; lane++) {
    const uint word = min(step * VWND + lane, COLUMN_WORDS - 1u), block = word / (BLOCK / PER_WORD);
    words[lane] = column.words[word];
    scales[lane] = LOAD(column.scales + block), zeros[lane] = zero_of(column, block);
  }
  const Step loaded = {LOAD_LANES(words), LOAD_LANES(scales), LOAD_LANES(zeros)};
  return loaded;
}

// One row scales a step's sum, which saves a multiplication; more rows share scaled weights.
INLINE void add_step(LANES sums[ROWS][COLUMNS], const __global real *a, const Step *steps) {
  LANES parts[COLUMNS];
  EACH(e, PER_WORD) {
    LANES codes[COLUMNS];
    EACH(j, COLUMNS) {
      codes[j] = CENTRED(LANES, steps[j].words, e, steps[j].zeros);
      if (ROWS > 1) codes[j] *= steps[j].scales;
    }
    EACH(i, ROWS) {
      const LANES row = LOAD_LANES(a + (e * ROWS + i) * VWND);
      EACH(j, COLUMNS) {
        if (ROWS > 1) sums[i][j] = codes[j] * row + sums[i][j];
        else parts[j] = e ? codes[j] * row + parts[j] : codes[j] * row;
      }
    }
  }
  if (ROWS == 1) EACH(j, COLUMNS) sums[0][j] = parts[j] * steps[j].scales + sums[0][j];
}

INLINE real total4(real4 sum) { return (sum.x + sum.z) + (sum.y + sum.w); }
INLINE real total8(real8 sum) { return total4(sum.lo + sum.hi); }
INLINE real total16(real16 sum) { return total8(sum.lo + sum.hi); }

// Inlined, it would slow the main loop down.
__attribute__((noinline))
real summed_again(Sizes sizes, const __global storage *row, Column first, int n) {
  return plain_sum(sizes, row, column_at(sizes, first, n));
}

KERNEL quantized_vector(const __global real *restrict a, const __global storage *restrict plain_a,
                        int a_offset, WEIGHT_ARGUMENTS, RESULT_ARGUMENTS SIZES_ARGUMENT) {
  const int item = get_global_id(0), m = item % ROW_BLOCKS * ROWS;
  const int begin = item / ROW_BLOCKS * (COLUMNS * RUN);
  const Column first = FIRST_COLUMN;
  const Epilogue epilogue = EPILOGUE(0, 0);
  const int whole = COLUMN_WORDS / VWND < STEPS ? COLUMN_WORDS / VWND : STEPS;
  a += m * STEP * STEPS;
  NO_UNROLL for (int n = begin; n < min(begin + RUN, SIZE_N); n++) {
    Column columns[COLUMNS];
    Step steps[COLUMNS];
    LANES sums[ROWS][COLUMNS];
    EACH(j, COLUMNS) {
      columns[j] = column_at(sizes, first, n + j * RUN);
      EACH(i, ROWS) sums[i][j] = 0;
    }
    NO_UNROLL for (int step = 0; step < whole; step++) {
      EACH(j, COLUMNS) steps[j] = whole_step(columns[j], step);
      add_step(sums, a + step * (ROWS * STEP), steps);
    }
    if (whole < STEPS) {
      EACH(j, COLUMNS) steps[j] = last_step(sizes, columns[j], whole);
      add_step(sums, a + whole * (ROWS * STEP), steps);
    }
    real totals[ROWS][COLUMNS];
    EACH(i, ROWS) EACH(j, COLUMNS) totals[i][j] = JOIN(total, VWND)(sums[i][j]);
    NO_UNROLL for (int i = 0; i < min(ROWS, SIZE_M - m); i++)
      NO_UNROLL for (int j = 0; j < COLUMNS && n + j * RUN < SIZE_N; j++) {
        real sum = totals[i][j];
        if (!isfinite(sum))
          sum = summed_again(sizes, plain_a + a_offset + (m + i) * SIZE_K, first, n + j * RUN);
        store_result(sizes, c + c_offset, epilogue, m + i, n + j * RUN, sum);
      }
  }
}
