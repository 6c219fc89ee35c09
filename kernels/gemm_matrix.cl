// The matrix product on matrix units. gemm_operands.h gives the layout, and matrix_product.h the
// launch and the parameters.
//
// A_WHOLE, B_WHOLE  1 if that operand's units can be loaded as vectors
#include "gemm_operands.h"
#include "matrix_unit.h"

#define A_COPIES (A_STRIDE ? BATCH : 1)
#define B_COPIES (B_STRIDE ? BATCH : 1)
#define UNITS CEIL_DIV(SIZE_K, UNIT)
#define B_UNITS UNITS
#define POSITIONS SIZE_N

typedef const __global element *LineA;
typedef const __global element *LineB;
typedef struct { __global storage *c; float alpha, beta; } Result;

#include "matrix_product.h"

INLINE LineA line_a(const __global element *a, uint copy, uint m) {
  return a + (copy * A_STRIDE + m * A_LINE_STEP);
}

INLINE LineB line_b(const __global element *b, uint copy, uint n) {
  return b + (copy * B_STRIDE + n * B_LINE_STEP);
}

INLINE Unit load_unit(const __global element *line, uint unit, uint k_step, bool whole) {
  const int count = SIZE_K == 4 * STEPS * UNIT ? UNIT : SIZE_K - (int)unit * UNIT;
  line += unit * UNIT * k_step;
  if (whole) return count > 0 ? *(const __global Unit *)line : (Unit)0;
  return gather_unit(line, k_step, count);
}

INLINE Unit load_a(LineA line, uint unit) { return load_unit(line, unit, A_K_STEP, A_WHOLE); }
INLINE Unit load_b(LineB line, uint unit) { return load_unit(line, unit, B_K_STEP, B_WHOLE); }

INLINE uint position_of(uint n) { return n; }
INLINE uint offset_of(uint unit) { return unit / B_LANES * (POSITIONS * B_LANES) + unit % B_LANES; }

INLINE void store_c(Result result, uint m, uint n, VECTOR(STORE_WIDTH) sums) {
  __global storage *to = result.c + (m * LDC + n);
  sums *= result.alpha;
  if (READS_C(result.beta)) sums += result.beta * LOAD_ALIGNED(STORE_WIDTH, to);
  STORE_ALIGNED(STORE_WIDTH, sums, to);
}

__kernel GROUP_SIZE(ITEMS, 1, 1)
void gemm_matrix(const __global element *restrict a, int a_offset,
                 const __global element *restrict b, int b_offset, __global storage *restrict c,
                 int c_offset, float alpha, float beta) {
  const Result result = {c + c_offset + (int)get_group_id(1) * C_STRIDE, alpha, beta};
  PRODUCT_MEMORY(memory, exchange);
  matrix_product(a + a_offset, b + b_offset, result, memory, exchange);
}
