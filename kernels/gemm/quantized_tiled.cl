// Many rows times quantised weights, for GPUs. Weights are dequantised on their way into local
// memory. quantized_operands.h gives the layout, and tile_product.h the launch and the parameters.
#include "quantized_operands.h"

typedef struct {
  const __global storage *a;
  Column first;
  __global storage *c;
  Epilogue epilogue;
} Operands;
typedef const __global storage *LineA;
typedef Column LineB;

#include "tile_product.h"

INLINE LineA line_a(Sizes sizes, const Operands *operands, int m) {
  return operands->a + min(m, SIZE_M - 1) * SIZE_K;
}

INLINE LineB line_b(Sizes sizes, const Operands *operands, int n) {
  return column_at(sizes, operands->first, n);
}

INLINE VECTOR(A_WIDTH) load_a(Sizes sizes, LineA line, uint k, uint ahead) {
  VECTOR(A_WIDTH) value = 0;
  if (WHOLE_K || k + ahead < SIZE_K) value = LOAD_ALIGNED(A_WIDTH, line + k + ahead);
  return value;
}

// Those that lie past SIZE_K become zero, as an infinite one would make NaN of A's zeros.
INLINE real4 load_b(Sizes sizes, LineB line, uint k, uint ahead) {
  real4 value = 0;
  if (WHOLE_K || k + ahead < SIZE_K) value = four_weights(line, k + ahead);
  if (SIZE_K % 4) value = (int4)(k + ahead) + (int4)(0, 1, 2, 3) < SIZE_K ? value : 0;
  return value;
}

INLINE void store_c(Sizes sizes, const Operands *operands, int m, int n, const real *sums) {
  UNROLL for (int e = 0; e < VWND; e++)
    if (n + e < SIZE_N) store_result(sizes, operands->c, operands->epilogue, m, n + e, sums[e]);
}

__kernel GROUP_SIZE(ITEMS, 1, 1)
void quantized_product(const __global storage *restrict a, int a_offset, WEIGHT_ARGUMENTS,
#if SPLIT > 1
                       __global real *restrict partial SIZES_ARGUMENT) {
  const Operands operands = {a + a_offset, FIRST_COLUMN};
#else
                       RESULT_ARGUMENTS SIZES_ARGUMENT) {
  const Operands operands = {a + a_offset, FIRST_COLUMN, c + c_offset, EPILOGUE(0, 0)};
  __global real *partial = 0;
#endif
  TILE_MEMORY(tiles);
  tile_product(sizes, &operands, tiles, partial);
}

#if SPLIT > 1
__kernel GROUP_SIZE(ITEMS, 1, 1)
void quantized_reduce(const __global real *restrict partial, RESULT_ARGUMENTS SIZES_ARGUMENT) {
  const Operands operands = {0, {0}, c + c_offset, EPILOGUE(0, 0)};
  tile_reduce(sizes, &operands, partial);
}
#endif
