// The matrix product on Hopper's matrix units. gemm_operands.h gives the layout, and
// hopper_tiling.h the parameters. A map's axes are a line's elements, the lines and the batch.
#include "gemm_operands.h"

#define TILES_M CEIL_DIV(SIZE_M, TILE_M)
#define TILES_N CEIL_DIV(SIZE_N, TILE_N)
#define PRODUCTS BATCH
#define LINE_DEPTH SIZE_K
#define PASSES 1
#define LINES(side) OF_SIDE(side, SIZE_M, SIZE_N)
#define COPIES(side) (OF_SIDE(side, A_SHARED, B_SHARED) ? 1 : BATCH)

typedef struct { __global storage *c; float alpha, beta; Epilogue epilogue; } Result;
#define RESULT {c + c_offset, alpha, beta, EPILOGUE(0, 0)}
#define ALPHA(result) (result).alpha

#include "hopper_product.h"

INLINE uint lines_of(Sizes sizes, int side) { return COPIES(side) * LINES(side); }
INLINE uint k_step_of(Sizes sizes, int side) { return OF_SIDE(side, A_K_STEP, B_K_STEP); }

INLINE uint start_of(Sizes sizes, int side, uint line) {
  const uint copy = COPIES(side) > 1 ? line / LINES(side) : 0, within = line - copy * LINES(side);
  return OF_SIDE(side, START(A, copy) + within * A_LINE_STEP, START(B, copy) + within * B_LINE_STEP);
}

INLINE Map map_of(Sizes sizes, int side, const __global operand *start) {
  Map map = {start, (int4)(SIZE_K, LINES(side), COPIES(side), 1),
             (int4)(1, OF_SIDE(side, A_LINE_STEP, B_LINE_STEP), 0, 0),
             (int4)(ROUND_K, TILE_LINES(side), 1, 1), (int4)1};
  if (COPIES(side) > 1)
    map.pitches.z = IS_PACKED(side) ? LINES(side) * PACKED_LINE : OF_SIDE(side, A_STRIDE, B_STRIDE);
  if (IS_PACKED(side)) map.extents.x = map.pitches.y = PACKED_LINE;
  if (IS_ACROSS(side)) {
    map.extents.xy = map.extents.yx;
    map.pitches.y = k_step_of(sizes, side), map.box.y = ROUND_K;
  }
  return map;
}

INLINE int4 corner_of(Sizes sizes, int side, Tile tile, int round) {
  const int2 corner = (int2)(round * ROUND_STEP(side),
                             OF_SIDE(side, tile.down, tile.across) * TILE_LINES(side));
  return (int4)(IS_ACROSS(side) ? corner.yx : corner, COPIES(side) > 1 ? tile.product : 0, 0);
}

INLINE int shift_of(Sizes sizes, int side, int round) { return 0; }

INLINE void store_c(Sizes sizes, Result result, Tile tile, int row, int column,
                    VECTOR(C_WIDTH) sums) {
  const int m = tile.down * TILE_M + row, n = tile.across * TILE_N + column;
  result.c += START(C, tile.product);
  result.epilogue.residual += RESIDUAL ? tile.product * SIZE_M * SIZE_N : 0;
  if ((SIZE_M % TILE_M == 0 || m < SIZE_M) && (SIZE_N % TILE_N == 0 || n < SIZE_N))
    STORE_SUMS(C_WIDTH, sums, result, m, n)
}

INLINE Map result_map(Sizes sizes, Result result) {
  const Map map = {result.c, (int4)(SIZE_N, SIZE_M, BATCH, 1), (int4)(1, LDC, C_STRIDE, 0),
                   (int4)(STRIP_COLUMNS, 16, 1, 1), (int4)1};
  return map;
}

INLINE int4 result_corner(Sizes sizes, Tile tile, int row) {
  return (int4)(tile.across * TILE_N, tile.down * TILE_M + row, tile.product, 0);
}
