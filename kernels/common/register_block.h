// A matrix product for CPUs: each item keeps a block of sums in vector registers. It uses no
// local memory, since the caches do that job.
//
// ROWS     rows of the block; one value of A is broadcast for each
// VECTORS  vectors along a row; each is one unaligned load of B
// VWND     elements of a vector
// GROUP    items of a work-group
#include "epilogue.h"

#define COLUMNS (VECTORS * VWND)
typedef VECTOR(VWND) Lanes;

// The hint stops Intel's compiler from vectorising across items as well.
#define BLOCK_KERNEL __kernel __attribute__((vec_type_hint(JOIN(REAL, VWND))))

INLINE void block_clear(Lanes sums[ROWS][VECTORS]) {
  UNROLL for (int i = 0; i < ROWS; i++)
    UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] = 0;
}

// One step of K: row i takes the value at `a`, an expression of i, times COLUMNS values from b.
#define BLOCK_STEP(sums, a, b) STEP_OF_ROWS(ROWS, sums, a, b)
#define STEP_OF_ROWS(rows, sums, a, b)                                                    \
  {                                                                                       \
    Lanes row[VECTORS];                                                                   \
    UNROLL for (int j = 0; j < VECTORS; j++) row[j] = JOIN(vload, VWND)(j, b);            \
    UNROLL for (int i = 0; i < ROWS; i++) {                                               \
      if (i >= (rows)) continue;                                                          \
      const Lanes factor = LOAD(a);                                                       \
      UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] = factor * row[j] + sums[i][j]; \
    }                                                                                     \
  }

// Rows past `last_row` repeat it.
INLINE void block_step(Lanes sums[ROWS][VECTORS], const __global storage *a, int row_pitch,
                       int last_row, const __global real *b) {
  BLOCK_STEP(sums, a + (long)min(i, last_row) * row_pitch, b)
}

// Packs a matrix into a row of panels, each [depth][width] and so read front to back. The item
// along axis 0 fills PACK_DEPTH steps of one panel. Lines past the matrix are zero.
#define DEFINE_PANEL(name, type, put, width)                                             \
  INLINE void name(const __global storage *from, __global type *to, int lines, int depth, \
                   int line_step, int k_step) {                                          \
    const int item = get_global_id(0), panels = CEIL_DIV(lines, width);                  \
    const int first = item % panels * width, begin = item / panels * PACK_DEPTH;         \
    const int count = min(width, lines - first);                                         \
    from += first * line_step, to += first * depth;                                      \
    for (int k = begin; k < min(begin + PACK_DEPTH, depth); k++) {                       \
      const __global storage *values = from + k * k_step;                                \
      if (count == width) {                                                              \
        UNROLL for (int i = 0; i < width; i++)                                           \
          put(LOAD(values + (long)i * line_step), to + k * width + i);                   \
      } else {                                                                           \
        for (int i = 0; i < width; i++)                                                  \
          put(i < count ? LOAD(values + i * line_step) : 0, to + k * width + i);         \
      }                                                                                  \
    }                                                                                    \
  }
#define ASSIGN(value, p) (*(p) = (value))

// Moves the sums to memory, where they can be indexed at run time.
INLINE void block_spill(Lanes sums[ROWS][VECTORS], real block[ROWS][COLUMNS]) {
  UNROLL for (int i = 0; i < ROWS; i++)
    UNROLL for (int j = 0; j < VECTORS; j++) JOIN(vstore, VWND)(sums[i][j], j, block[i]);
}

INLINE Epilogue moved(Epilogue epilogue, int bias_by, int residual_by) {
  epilogue.bias += BIAS ? bias_by : 0, epilogue.residual += RESIDUAL ? residual_by : 0;
  return epilogue;
}

// By vectors; the last one overlaps the one before it.
#define STORE_BY(width)                                                                     \
  NO_UNROLL for (int done = 0; done < count; done += width) {                               \
    const int at = min(done, count - width);                                                \
    const VECTOR(width) values = FINISH(                                                    \
        width, JOIN(vload, width)(0, from + at),                                            \
        bias_runs ? LOAD_UNALIGNED(width, epilogue.bias + at)                               \
                  : (VECTOR(width))LOAD(epilogue.bias),                                     \
        LOAD_UNALIGNED(width, epilogue.residual + at));                                     \
    STORE_UNALIGNED(width, values, to + at);                                                \
  }

// Finishes and stores `count` results. Each has its own bias if `bias_runs`; else they share one.
INLINE void store_run(const real *from, __global storage *to, int count, Epilogue epilogue,
                      bool bias_runs) {
  if (count >= VWND) {
    STORE_BY(VWND)
  } else if (count >= 4) {
    STORE_BY(4)
  } else {
    NO_UNROLL for (int at = 0; at < count; at++)
      STORE(FINISH(1, from[at], LOAD(epilogue.bias + at * bias_runs), LOAD(epilogue.residual + at)),
            to + at);
  }
}
