#include "parts.h"

__kernel void stencil(int n, __global const float *restrict in, __global float *restrict out) {
  for (int j = 0; j < TILE_Y; j++)
    for (int i = 0; i < TILE_X; i++) {
      const int x = PART(0, i, TILE_X, STRIDED), y = PART(1, j, TILE_Y, 0);
      if (x >= n || y >= n) continue;
      __global const float *at = in + (y + 2) * (n + 4) + x + 2;
      float sum = at[0];
      for (int d = 1; d <= 2; d++) sum += at[d] + at[-d] + at[d * (n + 4)] + at[-d * (n + 4)];
      out[y * n + x] = sum / 9;
    }
}
