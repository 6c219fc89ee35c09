// The matrix product on matrix units. gemm_operands.h gives the layout, and matrix_product.h the
// launch and the parameters.
//
// A_WHOLE, B_WHOLE  1 if that operand's units can be loaded as vectors
#include "gemm_operands.h"
#include "matrix_unit.h"

#define A_COPIES (A_SHARED ? 1 : BATCH)
#define B_COPIES (B_SHARED ? 1 : BATCH)
#define UNITS CEIL_DIV(SIZE_K, UNIT)
#define B_UNITS UNITS
#define POSITIONS SIZE_N
#define C_ALONG_M 0

typedef const __global element *LineA;
typedef const __global element *LineB;
typedef struct { __global storage *c; real alpha, beta; Epilogue epilogue; } Result;

#include "matrix_product.h"

INLINE LineA line_a(Sizes sizes, const __global element *a, uint copy, uint m) {
  return a + (START(A, copy) + m * A_LINE_STEP);
}

INLINE LineB line_b(Sizes sizes, const __global element *b, uint copy, uint n) {
  return b + (START(B, copy) + n * B_LINE_STEP);
}

#define ELEMENTS_FROM(unit) (WHOLE_K ? UNIT : SIZE_K - (int)(unit) * UNIT)

INLINE Unit load_a(Sizes sizes, LineA line, uint unit) {
  return load_unit(line + unit * UNIT * A_K_STEP, A_K_STEP, ELEMENTS_FROM(unit), A_WHOLE);
}
INLINE Unit load_b(Sizes sizes, LineB line, uint unit) {
  return load_unit(line + unit * UNIT * B_K_STEP, B_K_STEP, ELEMENTS_FROM(unit), B_WHOLE);
}

INLINE uint position_of(Sizes sizes, uint n) { return n; }
INLINE uint offset_of(Sizes sizes, uint unit) {
  return unit / B_LANES * (POSITIONS * B_LANES) + unit % B_LANES;
}

INLINE void store_c(Sizes sizes, Result result, uint m, uint n, VECTOR(STORE_WIDTH) sums) {
  STORE_SUMS(STORE_WIDTH, sums, result, m, n)
}

__kernel GROUP_SIZE(ITEMS, 1, 1)
void gemm_matrix(const __global element *restrict a, int a_offset,
                 const __global element *restrict b, int b_offset,
                 RESULT_ARGUMENTS SIZES_ARGUMENT) {
  const int product = get_group_id(1);
  const Result result = {c + c_offset + START(C, product), alpha, beta, EPILOGUE_OF(product)};
  PRODUCT_MEMORY(memory, exchange);
  matrix_product(sizes, a + a_offset, b + b_offset, result, memory, exchange);
}
