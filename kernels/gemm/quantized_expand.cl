// Dequantises the weights to to[SIZE_N][SIZE_K], for one of gemm's algorithms. Each item takes RUN
// weights of one column. quantized_operands.h gives the layout.
#include "quantized_operands.h"

__kernel __attribute__((vec_type_hint(float4)))
void quantized_expand(WEIGHT_ARGUMENTS, __global storage *restrict to SIZES_ARGUMENT) {
  const int item = get_global_id(0), runs = CEIL_DIV(SIZE_K, RUN);
  const int n = item / runs, begin = item % runs * RUN;
  if (n >= SIZE_N) return;
  const Column first = FIRST_COLUMN, column = column_at(sizes, first, n);
  to += n * SIZE_K;
  for (int k = begin; k < min(begin + RUN, SIZE_K); k += 4) {
    const real4 four = four_weights(column, k);
    if (SIZE_K % 4 == 0) {
      STORE_ALIGNED(4, four, to + k);
    } else {
      real values[4];
      unpack4(four, values);
      for (int e = 0; e < min(4, SIZE_K - k); e++) STORE(values[e], to + k + e);
    }
  }
}
