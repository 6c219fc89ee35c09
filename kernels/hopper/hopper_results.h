// How a warp of hopper_pipeline.h stores its 16 rows of sums: by itself, or through the copy engine.
//
// Item 4 g + q of a warp holds columns 2 q and 2 q + 1 of every eight, for rows g and g + 8.
INLINE void store_block(Sizes sizes, Result result, __global float *partial, uint task, Tile tile,
                        const float *sums, int first_row, __local float *rows) {
  const uint lane = get_local_id(0) % 32, across = 32 / C_WIDTH;
  UNROLL for (int first = 0; first < TILE_N; first += 32) {
    UNROLL for (int i = 0; i < 16; i += 2) {
      __local float *to = rows + (lane / 4 + i % 4 * 4) * SUMS_PITCH + i / 4 * 8 + lane % 4 * 2;
      const int at = first / 2 + i;
      if (at < SUMS) *(__local float2 *)to = (float2)(sums[at], sums[at + 1]);
    }
    sync_warp();
#pragma unroll 4
    for (int turn = 0; turn < 16 / C_WIDTH; turn++) {
      const int row = turn * C_WIDTH + lane / across, column = lane % across * C_WIDTH;
      if (first + 32 <= TILE_N || first + column < TILE_N)
        finish(sizes, result, partial, task, tile, first_row + row, first + column,
               *(const __local VECTOR(C_WIDTH) *)(rows + row * SUMS_PITCH + column));
    }
    sync_warp();
  }
}

#if C_ALONG_M
// Feeding gave each item neighbouring rows, so it stores them as they are.
INLINE void store_runs(Sizes sizes, Result result, Tile tile, float sums[BLOCKS][SUMS]) {
  const uint lane = get_local_id(0) % 32;
  UNROLL for (int i = 0; i < SUMS / 2; i++)
    UNROLL for (int first = 0; first < 2 * BLOCKS; first += C_WIDTH) {
      float run[C_WIDTH];
      UNROLL for (int e = 0; e < C_WIDTH; e++)
        run[e] = sums[(first + e) / 2][i / 2 * 4 + (first + e) % 2 * 2 + i % 2];
      store_c(sizes, result, tile, own_row(lane / 4, first), i / 2 * 8 + lane % 4 * 2 + i % 2,
              PACK(C_WIDTH, run));
    }
}
#endif

#if STRIPS
// The warp goes on while the copy engine stores its strips, which it fills in turn.
INLINE void send_block(Sizes sizes, Result result, const __global uint *map, int4 corner,
                       const float *sums, __local uchar *strips, uint *turn) {
  const uint lane = get_local_id(0) % 32;
  UNROLL for (int first = 0; first < TILE_N; first += STRIP_COLUMNS) {
    __local uchar *strip = strips + 2048 * ((*turn)++ % STRIPS);
    if (lane == 0) AWAIT_STORES(STRIPS - 1);
    sync_warp();
    UNROLL for (int i = 0; i < STRIP_COLUMNS / 2; i += 2) {
      const uint row = lane / 4 + i % 4 * 4, column = i / 4 * 8 + lane % 4 * 2;
      const float2 pair = (float2)(sums[first / 2 + i], sums[first / 2 + i + 1]);
      put_pair(strip + 128 * row + (column * (PRECISION / 8) ^ lane / 4 * 16),
               finish_pair(sizes, result, corner.x + first + column, pair));
    }
    show_writes();
    sync_warp();
    if (lane == 0) store_box(ADDRESS(*strip), map, corner + (int4)(first, 0, 0, 0));
  }
}
#endif
