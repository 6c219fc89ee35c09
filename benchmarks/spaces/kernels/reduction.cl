__kernel void reduction(int width, int rows, __global const float *in, __global float *out,
                        __local float *sums) {
  const int me = get_local_id(0), size = get_local_size(0), count = width / VW / size;
  for (int r = 0; r < rows; r++) {
    const int row = get_group_id(0) * rows + r;
    float lanes[VW] = {0}, sum = 0;
#pragma unroll UNROLL
    for (int i = 0; i < count; i++)
      for (int v = 0; v < VW; v++)
        lanes[v] += in[row * width + (STRIDED ? i * size + me : me * count + i) * VW + v];
    for (int v = 0; v < VW; v++) sum += lanes[v];
    sums[me] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
#if TREE
    for (int step = size / 2; step; step /= 2) {
      if (me < step) sums[me] += sums[me + step];
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    sum = sums[0];
#else
    if (!me)
      for (int i = 1; i < size; i++) sum += sums[i];
#endif
    if (!me) out[row] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}
