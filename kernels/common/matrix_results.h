// Stores the sums of matrix_product.h, 16 rows of each warp's tile at a time.
//
// A strip holds those rows in local memory, with a pitch that spreads them over the banks. With
// C_ALONG_M it holds them transposed.
#define STRIP_ROWS (16 * WARPS_M)
#if C_ALONG_M
#define ROW_PITCH 1
#define COLUMN_PITCH (STRIP_ROWS + 4)
#define STRIP (TILE_N * COLUMN_PITCH)
#else
#define ROW_PITCH (TILE_N % 16 ? TILE_N : TILE_N + 8)
#define COLUMN_PITCH 1
#define STRIP (STRIP_ROWS * ROW_PITCH)
#endif
#define STRIP_VECTORS (STAGED ? WARPS_K * STRIP * sizeof(real) / 16 : 1)

INLINE void store_inside(Sizes sizes, Result result, uint m, uint n, VECTOR(STORE_WIDTH) sums) {
  if ((SIZE_M % TILE_M == 0 || m < SIZE_M) && (SIZE_N % TILE_N == 0 || n < SIZE_N))
    store_c(sizes, result, m, n, sums);
}

#if STAGED
INLINE void stage_pair(__local real *to, real2 sums) {
  if (C_ALONG_M) to[0] = sums.x, to[COLUMN_PITCH] = sums.y;
  else *(__local real2 *)to = sums;
}

// Adds the warps' parts of each sum in a fixed order, so results repeat exactly.
INLINE void store_strip(Sizes sizes, Result result, const __local real *strips, uint item, uint m,
                        uint n) {
  const uint across = (C_ALONG_M ? STRIP_ROWS : TILE_N) / STORE_WIDTH;
  const uint count = STRIP_ROWS * TILE_N / STORE_WIDTH;
  EACH(turn, CEIL_DIV(count, ITEMS)) {
    const uint index = turn * ITEMS + item, line = index / across;
    const uint along = index % across * STORE_WIDTH;
    const uint row = C_ALONG_M ? along : line, column = C_ALONG_M ? line : along;
    if (count % ITEMS && index >= count) continue;
    const __local real *from = strips + row * ROW_PITCH + column * COLUMN_PITCH;
    VECTOR(STORE_WIDTH) total = *(const __local VECTOR(STORE_WIDTH) *)from;
    EACH(part, WARPS_K - 1) total += *(const __local VECTOR(STORE_WIDTH) *)(from += STRIP);
    store_inside(sizes, result, m + row / 16 * WARP_M + row % 16, n + column, total);
  }
}

INLINE void store_fragments(Sizes sizes, Result result, const real4 *sums, Place at,
                            uint first_row, __local real *strips) {
  __local real *to = strips + at.warp_k * STRIP;
  to += (16 * at.warp_m + at.lane / 4) * ROW_PITCH;
  to += (at.warp_n * WARP_N + at.lane % 4 * 2) * COLUMN_PITCH;
  EACH(j, FRAGMENTS_N) {
    stage_pair(to + 8 * j * COLUMN_PITCH, sums[j].lo);
    stage_pair(to + 8 * j * COLUMN_PITCH + 8 * ROW_PITCH, sums[j].hi);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  store_strip(sizes, result, strips, at.item, at.tile_m + first_row, at.tile_n);
  barrier(CLK_LOCAL_MEM_FENCE);
}
#else
INLINE void store_pair(Sizes sizes, Result result, uint m, uint n, real2 sums) {
#if STORE_WIDTH == 2
  store_inside(sizes, result, m, n, sums);
#else
  store_inside(sizes, result, m, n, sums.x);
  store_inside(sizes, result, m, n + 1, sums.y);
#endif
}

INLINE void store_fragments(Sizes sizes, Result result, const real4 *sums, Place at,
                            uint first_row, __local real *strips) {
  const uint m = at.m + first_row + at.lane / 4, n = at.n + at.lane % 4 * 2;
  EACH(j, FRAGMENTS_N) store_pair(sizes, result, m, n + 8 * j, sums[j].lo);
  EACH(j, FRAGMENTS_N) store_pair(sizes, result, m + 8, n + 8 * j, sums[j].hi);
}
#endif
