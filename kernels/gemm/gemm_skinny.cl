// The product of a few rows and a matrix, for any device. Memory limits it, so it reads B once, as
// it lies, and packs nothing. gemm_operands.h gives the layout; the batch runs along axis 1.
//
// B_ALONG_K  1 if B's vectors run along K, and 0 if along N
// ROWS       rows that an item takes
// VECTORS    vectors of B, of VWND elements, that it takes at each step of K
// LANES      items that share a sum, and take its steps in turn
// LINES      such sets of items in a work-group, side by side along N
// KWID       steps of K that are unrolled
// SUM_WIDTH  along K: VWND keeps sums as vectors, which suits a CPU, and 1 adds them up at once
// A_WHOLE, B_WHOLE  1 if that operand's vectors are aligned
#include "gemm_operands.h"

#define ITEMS (LANES * LINES)
#define COLUMNS (B_ALONG_K ? VECTORS : VECTORS * VWND)
#define TILE_N (LINES * COLUMNS)
#define ROW_BLOCKS CEIL_DIV(SIZE_M, ROWS)
#define PRODUCT (BATCH > 1 ? (int)get_group_id(1) : 0)
typedef VECTOR(VWND) Lanes;
typedef VECTOR(SUM_WIDTH) Sum;
typedef struct { __global storage *c; real alpha, beta; Epilogue epilogue; } Result;

// Elements `step` apart, of which the first `count` exist; the others are zero.
INLINE Lanes load_run(const __global storage *from, int step, int count, bool is_aligned) {
#if VWND <= 4
  if (is_aligned && count >= VWND) return LOAD_ALIGNED(VWND, from);
#endif
  if (step == 1 && count >= VWND) return LOAD_UNALIGNED(VWND, from);
  real values[VWND];
  UNROLL for (int e = 0; e < VWND; e++) values[e] = e < count ? LOAD(from + e * step) : 0;
  return JOIN(vload, VWND)(0, values);
}

// Rows and columns past the matrix repeat its last, and are never stored.
INLINE void add_step(Sizes sizes, Sum sums[ROWS][VECTORS], const __global storage *a,
                     const __global storage *b, int m, int n, int k, int count) {
  Lanes columns[VECTORS];
  UNROLL for (int j = 0; j < VECTORS; j++) {
    const int line = min(n + (B_ALONG_K ? j : j * VWND), SIZE_N - 1);
    columns[j] = load_run(b + line * B_LINE_STEP + k * B_K_STEP, 1,
                          B_ALONG_K ? count : count - j * VWND, B_WHOLE);
  }
  UNROLL for (int i = 0; i < ROWS; i++) {
    const __global storage *from = a + min(m + i, SIZE_M - 1) * A_LINE_STEP + k * A_K_STEP;
    const Lanes row = B_ALONG_K ? load_run(from, A_K_STEP, count, A_WHOLE) : (Lanes)LOAD(from);
    UNROLL for (int j = 0; j < VECTORS; j++) {
#if SUM_WIDTH == 1
      sums[i][j] += dot(row, columns[j]);
#else
      sums[i][j] = row * columns[j] + sums[i][j];
#endif
    }
  }
}

INLINE void put_sum(Sum sum, __local real *to) {
#if SUM_WIDTH == 1
  *to = sum;
#elif B_ALONG_K
  real parts[VWND];
  JOIN(vstore, VWND)(sum, 0, parts);
  UNROLL for (int count = VWND / 2; count; count /= 2)
    UNROLL for (int e = 0; e < count; e++) parts[e] += parts[e + count];
  *to = parts[0];
#else
  JOIN(vstore, VWND)(sum, 0, to);
#endif
}

// The hint stops Intel's compiler from vectorising across items as well.
__kernel __attribute__((vec_type_hint(JOIN(REAL, VWND)))) GROUP_SIZE(ITEMS, 1, 1)
void gemm_skinny(const __global storage *restrict a, int a_offset,
                 const __global storage *restrict b, int b_offset,
                 RESULT_ARGUMENTS SIZES_ARGUMENT) {
  __local real parts[LANES][ROWS * TILE_N + 1];
  const int item = (uint)get_local_id(0) % ITEMS, group = get_group_id(0);
  // Neighbouring items read neighbouring vectors.
  const int lane = B_ALONG_K ? item % LANES : item / LINES;
  const int line = B_ALONG_K ? item / LANES : item % LINES;
  const int m = group % ROW_BLOCKS * ROWS, tile_n = group / ROW_BLOCKS * TILE_N;
  const int n = tile_n + line * COLUMNS;
  a += a_offset + START(A, PRODUCT), b += b_offset + START(B, PRODUCT);

  Sum sums[ROWS][VECTORS];
  UNROLL for (int i = 0; i < ROWS; i++)
    UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] = 0;
  const int depth = B_ALONG_K ? VWND : 1, whole = B_ALONG_K ? VWND : COLUMNS;
  int k = lane * depth;
  if (B_ALONG_K || n + COLUMNS <= SIZE_N) {
#pragma unroll KWID
    for (; k + depth <= SIZE_K; k += LANES * depth) add_step(sizes, sums, a, b, m, n, k, whole);
  }
  NO_UNROLL for (; k < SIZE_K; k += LANES * depth)
    add_step(sizes, sums, a, b, m, n, k, B_ALONG_K ? SIZE_K - k : SIZE_N - n);

  UNROLL for (int i = 0; i < ROWS; i++)
    UNROLL for (int j = 0; j < VECTORS; j++)
      put_sum(sums[i][j], parts[lane] + i * TILE_N + line * COLUMNS + j * (COLUMNS / VECTORS));
  barrier(CLK_LOCAL_MEM_FENCE);
  const Result result = {c + c_offset + START(C, PRODUCT), alpha, beta, EPILOGUE_OF(PRODUCT)};
  for (int at = item; at < ROWS * TILE_N; at += ITEMS) {
    const int row = m + at / TILE_N, column = tile_n + at % TILE_N;
    real sum = 0;
    for (int each = 0; each < LANES; each++) sum += parts[each][at];
    if (row < SIZE_M && column < SIZE_N) STORE_SUMS(1, sum, result, row, column)
  }
}
