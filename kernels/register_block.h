// A matrix product for CPUs: each item keeps a block of sums in vector registers. It uses no
// local memory, since the caches do that job.
//
// ROWS     rows of the block; one value of A is broadcast for each
// VECTORS  vectors along a row; each is one unaligned load of B
// VWND     elements of a vector
// GROUP    items of a work-group
#include "common.h"

#define COLUMNS (VECTORS * VWND)
typedef VECTOR(VWND) Lanes;

// The hint stops Intel's compiler from vectorising across items as well.
#define BLOCK_KERNEL __kernel __attribute__((vec_type_hint(JOIN(REAL, VWND))))

INLINE void block_clear(Lanes sums[ROWS][VECTORS]) {
  UNROLL for (int i = 0; i < ROWS; i++)
    UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] = 0;
}

// One step of K: row i takes a[min(i, last_row) * row_pitch] times COLUMNS values from b.
INLINE void block_step(Lanes sums[ROWS][VECTORS], const __global storage *a, int row_pitch,
                       int last_row, const __global real *b) {
  Lanes row[VECTORS];
  UNROLL for (int j = 0; j < VECTORS; j++) row[j] = JOIN(vload, VWND)(j, b);
  UNROLL for (int i = 0; i < ROWS; i++) {
    const Lanes factor = LOAD(a + (long)min(i, last_row) * row_pitch);
    UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] = factor * row[j] + sums[i][j];
  }
}

// Moves the sums to memory, where they can be indexed at run time.
INLINE void block_spill(Lanes sums[ROWS][VECTORS], real block[ROWS][COLUMNS]) {
  UNROLL for (int i = 0; i < ROWS; i++)
    UNROLL for (int j = 0; j < VECTORS; j++) JOIN(vstore, VWND)(sums[i][j], j, block[i]);
}

// Copies `count` values by vectors; the last one overlaps the one before it.
#define STORE_BY(width, from, to, count)                              \
  NO_UNROLL for (int done = 0; done < (count); done += width) {       \
    const int at = min(done, (count) - width);                        \
    STORE_UNALIGNED(width, JOIN(vload, width)(0, from + at), to + at); \
  }

INLINE void store_run(const real *from, __global storage *to, int count) {
  if (count >= VWND) {
    STORE_BY(VWND, from, to, count)
  } else if (count >= 4) {
    STORE_BY(4, from, to, count)
  } else {
    NO_UNROLL for (int at = 0; at < count; at++) STORE(from[at], to + at);
  }
}
