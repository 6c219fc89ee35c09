__kernel void histogram(int n, int copies, __global const uchar *in, __global int *bins,
                        __local int *shared) {
  const int me = get_local_id(0), size = get_local_size(0), items = get_global_size(0);
  const int count = n / VW / items, id = get_global_id(0);
  for (int i = me; i < 64 * copies; i += size) shared[i] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  __local int *mine = shared + 64 * (me % copies);
  int own[64] = {0};
  for (int i = 0; i < count; i++)
    for (int v = 0; v < VW; v++) {
      const int bin = in[(STRIDED ? i * items + id : id * count + i) * VW + v];
      if (PRIVATE) own[bin]++;
      else atomic_inc(mine + bin);
    }
  for (int bin = 0; PRIVATE && bin < 64; bin++)
    if (own[bin]) atomic_add(mine + bin, own[bin]);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int bin = me; bin < 64; bin += size) {
    int sum = 0;
    for (int c = 0; c < copies; c++) sum += shared[64 * c + bin];
    atomic_add(bins + bin, sum);
  }
}
