// C = alpha op(A) op(B) + beta C, for BATCH products of SIZE_M x SIZE_K by SIZE_K x SIZE_N, and
// then the epilogue. Its bias has SIZE_N elements, and its residual has C's sizes with no gaps.
//
// A line is a row of op(A) or a column of op(B), so one set of names covers every transpose:
// element k of line i of product p is a[START(A, p) + i * A_LINE_STEP + k * A_K_STEP], and B is
// alike. C is row-major with LDC.
//
// A_SHARED, B_SHARED  1 if all products have the same matrix
// INNER_BATCH         where given, the batch has two axes, and this is the length of the last
// PACK_A, PACK_B      1 first copies that operand into a padded layout that is quicker to read
#include "epilogue.h"
#include "sizes.h"

#ifdef INNER_BATCH
#define START(X, p) ((p) % INNER_BATCH * X##_STRIDE + (p) / INNER_BATCH * X##_OUTER_STRIDE)
#else
#define START(X, p) ((p) * X##_STRIDE)
#endif
#define EPILOGUE_OF(p) EPILOGUE(0, (p) * SIZE_M * SIZE_N)
#define RESULT_ARGUMENTS \
  __global storage *restrict c, int c_offset, real alpha, real beta EPILOGUE_ARGUMENTS

// With no beta, C may hold anything, NaN included.
#define READS_C(beta) (!BETA_ZERO && (beta) != 0)

// Stores `width` neighbouring sums of row m, from column n on.
#define STORE_SUMS(width, sums, result, m, n)                                                   \
  {                                                                                             \
    __global storage *to = (result).c + ((m) * LDC + (n));                                      \
    VECTOR(width) value = (result).alpha * (sums);                                              \
    if (READS_C((result).beta)) value += (result).beta * LOAD_ALIGNED(width, to);               \
    value = FINISH(width, value, LOAD_ALIGNED(width, (result).epilogue.bias + (n)),             \
                   LOAD_ALIGNED(width, (result).epilogue.residual + ((m) * SIZE_N + (n))));     \
    STORE_ALIGNED(width, value, to);                                                            \
  }
