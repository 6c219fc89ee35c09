// The transpose for GPUs: a work-group stages a tile in local memory, so that both its reads and
// its writes run along rows. transpose.h explains the shape and the launch.
//
// PADTRA_TILE  the work-group has this many items, squared
// PADTRA_WPT   each item moves this many elements, squared
// PADTRA_PAD   spare elements in each staged row, against bank conflicts
// PADTRA_VW    elements in one access; SRC_REALS and DST_REALS are what alignment allows
#define EDGE (PADTRA_TILE * PADTRA_WPT)
#include "transpose.h"

#define ITEMS (PADTRA_TILE * PADTRA_TILE)
#define SRC_VW (SRC_REALS / PARTS)
#define DST_VW (DST_REALS / PARTS)
#define TURNS(width) (PADTRA_WPT * PADTRA_WPT / (width))

// Where in the tile an item's vector starts: (row, column).
INLINE uint2 place(uint turn, uint width) {
  const uint first = (turn * ITEMS + (uint)get_local_id(0)) * width;
  return (uint2)(first / EDGE, first % EDGE);
}

__kernel GROUP_SIZE(ITEMS, 1, 1) void transpose_pad(TRANSPOSE_PARAMETERS) {
  __local real staged[PARTS][EDGE][EDGE + PADTRA_PAD];
  const Tile tile = tile_at(get_group_id(0));
  const bool wanted = touches_triangle(tile);

  // All loads are issued before the first is needed.
  const __global storage *from = SRC_MATRIX(tile.matrix);
  VECTOR(SRC_REALS) loaded[TURNS(SRC_VW)];
  UNROLL for (uint turn = 0; turn < TURNS(SRC_VW); turn++) {
    const uint2 at = place(turn, SRC_VW) + (uint2)(tile.left, tile.top);
    loaded[turn] = 0;
    if (wanted && at.x < ROWS && at.y < COLS)
      loaded[turn] = LOAD_ALIGNED(SRC_REALS, from + SRC_AT(at.x, at.y));
  }
  UNROLL for (uint turn = 0; turn < TURNS(SRC_VW); turn++) {
    const uint2 at = place(turn, SRC_VW);
    real values[SRC_REALS];
    UNPACK(SRC_REALS, loaded[turn], values);
    if (tile.left + at.x < ROWS && tile.top + at.y < COLS) {
      UNROLL for (int k = 0; k < SRC_REALS; k += PARTS) scale(values + k, alpha, alpha_imag);
    }
    UNROLL for (int k = 0; k < SRC_REALS; k++) staged[k % PARTS][at.x][at.y + k / PARTS] = values[k];
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  __global storage *to = DST_MATRIX(tile.matrix);
  UNROLL for (uint turn = 0; turn < TURNS(DST_VW); turn++) {
    const uint2 at = place(turn, DST_VW);
    const uint i = tile.top + at.x, j = tile.left + at.y;
    real values[DST_REALS];
    UNROLL for (int k = 0; k < DST_REALS; k++) values[k] = staged[k % PARTS][at.y + k / PARTS][at.x];
    if (i < DST_ROWS && j < DST_COLS && in_triangle(i, j))
      STORE_ALIGNED(DST_REALS, PACK(DST_REALS, values), to + DST_AT(i, j));
  }
}
