#include "parts.h"

__kernel void spmv(int n, int rows, __global const int *starts, __global const int *columns,
                   __global const float *values, __global const float *x, __global float *y,
                   __local float *sums) {
  const int lane = get_local_id(0), me = get_local_id(1) * LANES + lane;
  for (int r = 0; r < rows; r++) {
    const int row = PART(1, r, rows, STRIDED), end = row < n ? starts[row + 1] : 0;
    float sum = 0;
#pragma unroll UNROLL
    for (int i = starts[min(row, n)] + lane; i < end; i += LANES) sum += values[i] * x[columns[i]];
#if LANES > 1
    barrier(CLK_LOCAL_MEM_FENCE);
    sums[me] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 1; !lane && i < LANES; i++) sum += sums[me + i];
#endif
    if (!lane && row < n) y[row] = sum;
  }
}
