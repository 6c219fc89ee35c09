#include "parts.h"

__kernel void nbody(int n, __global const float4 *bodies, __global float *potential,
                    __local float4 *tile) {
  const int me = get_local_id(0), size = get_local_size(0);
  float4 own[BODIES];
  float sums[BODIES] = {0};
  for (int b = 0; b < BODIES; b++) own[b] = bodies[min((int)PART(0, b, BODIES, STRIDED), n - 1)];
  for (int first = 0; first < n; first += LOCAL ? size : n) {
    const int count = LOCAL ? min(size, n - first) : n;
#if LOCAL
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me < count) tile[me] = bodies[first + me];
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
#pragma unroll UNROLL
    for (int i = 0; i < count; i++) {
      const float4 other = LOCAL ? tile[i] : bodies[i];
      for (int b = 0; b < BODIES; b++) {
        const float4 d = other - own[b];
        const float square = d.x * d.x + d.y * d.y + d.z * d.z + 0.1f;
        sums[b] += RSQRT ? other.w * rsqrt(square) : other.w / sqrt(square);
      }
    }
  }
  for (int b = 0; b < BODIES; b++)
    if (PART(0, b, BODIES, STRIDED) < n) potential[PART(0, b, BODIES, STRIDED)] = sums[b];
}
