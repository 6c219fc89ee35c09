// C = alpha op(A) op(B) + beta C, for BATCH products of SIZE_M x SIZE_K by SIZE_K x SIZE_N.
//
// A line is a row of op(A) or a column of op(B), so one set of names covers every transpose:
// element k of line i of product p is a[p * A_STRIDE + i * A_LINE_STEP + k * A_K_STEP], and B is
// alike. C is row-major with LDC and C_STRIDE.
//
// PACK_A, PACK_B  1 first copies that operand into a padded layout that is quicker to read
#include "common.h"

// With no beta, C may hold anything, NaN included.
#define READS_C(beta) (!BETA_ZERO && (beta) != 0)
