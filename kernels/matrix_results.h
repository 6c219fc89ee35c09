// Stores the sums of matrix_product.h, 16 rows of each warp's tile at a time.
//
// A strip holds those rows in local memory, with a pitch that spreads them over the banks.
#define STRIP_PITCH (TILE_N % 16 ? TILE_N : TILE_N + 8)
#define STRIP (16 * WARPS_M * STRIP_PITCH)
#define STRIP_VECTORS (STAGED ? WARPS_K * STRIP / 4 : 1)

INLINE void store_inside(Result result, uint m, uint n, VECTOR(STORE_WIDTH) sums) {
  if ((SIZE_M % TILE_M == 0 || m < SIZE_M) && (SIZE_N % TILE_N == 0 || n < SIZE_N))
    store_c(result, m, n, sums);
}

#if STAGED
// Adds the warps' parts of each sum in a fixed order, so results repeat exactly.
INLINE void store_strip(Result result, const __local float *strips, uint item, uint m, uint n) {
  const uint across = TILE_N / STORE_WIDTH, count = 16 * WARPS_M * across;
  EACH(turn, CEIL_DIV(count, ITEMS)) {
    const uint index = turn * ITEMS + item;
    const uint row = index / across, column = index % across * STORE_WIDTH;
    if (count % ITEMS && index >= count) continue;
    const __local float *from = strips + row * STRIP_PITCH + column;
    VECTOR(STORE_WIDTH) total = *(const __local VECTOR(STORE_WIDTH) *)from;
    EACH(part, WARPS_K - 1) total += *(const __local VECTOR(STORE_WIDTH) *)(from += STRIP);
    store_inside(result, m + row / 16 * WARP_M + row % 16, n + column, total);
  }
}

INLINE void store_fragments(Result result, const float4 *sums, Place at, uint first_row,
                            __local float *strips) {
  __local float *to = strips + at.warp_k * STRIP;
  to += (16 * at.warp_m + at.lane / 4) * STRIP_PITCH + at.warp_n * WARP_N + at.lane % 4 * 2;
  EACH(j, FRAGMENTS_N) {
    *(__local float2 *)(to + 8 * j) = sums[j].lo;
    *(__local float2 *)(to + 8 * j + 8 * STRIP_PITCH) = sums[j].hi;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  store_strip(result, strips, at.item, at.tile_m + first_row, at.tile_n);
  barrier(CLK_LOCAL_MEM_FENCE);
}
#else
INLINE void store_pair(Result result, uint m, uint n, float2 sums) {
#if STORE_WIDTH == 2
  store_inside(result, m, n, sums);
#else
  store_inside(result, m, n, sums.x);
  store_inside(result, m, n + 1, sums.y);
#endif
}

INLINE void store_fragments(Result result, const float4 *sums, Place at, uint first_row,
                            __local float *strips) {
  const uint m = at.m + first_row + at.lane / 4, n = at.n + at.lane % 4 * 2;
  EACH(j, FRAGMENTS_N) store_pair(result, m, n + 8 * j, sums[j].lo);
  EACH(j, FRAGMENTS_N) store_pair(result, m + 8, n + 8 * j, sums[j].hi);
}
#endif
