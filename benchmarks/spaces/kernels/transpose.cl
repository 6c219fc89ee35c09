#include "parts.h"

__kernel void transpose(int n, __global const float *restrict in, __global float *restrict out) {
  for (int j = 0; j < TILE_Y; j++)
    for (int i = 0; i < TILE_X; i++) {
      const int x = PART(0, i, TILE_X, 0), y = PART(1, j, TILE_Y, 0);
      if (x >= n || y >= n) continue;
      if (GATHER) out[y * n + x] = in[x * n + y];
      else out[x * n + y] = in[y * n + x];
    }
}
