// dst[i][j] = alpha * src[j][i], and zero where src has no such element; both are row-major.
//
// The shape arrives as constants: ROWS and COLS of src, DST_ROWS, DST_COLS, BATCH, and for each
// side its LD and its STRIDE between matrices. With LISTED, `offsets` places each pair instead.
// PARTS is 2 for complex numbers. UPPER or LOWER leaves the other triangle of dst untouched.
//
// Launch: one dimension, over square tiles of dst that are EDGE elements wide.
// ALONG_DST  1: consecutive tiles continue the rows of dst; 0: those of src
#include "common.h"

#define TILES_DOWN CEIL_DIV(DST_ROWS, EDGE)
#define TILES_ACROSS CEIL_DIV(DST_COLS, EDGE)
#define TILES (TILES_DOWN * TILES_ACROSS)

#if LISTED
#define OFFSET_LIST , const __global int *restrict offsets
#define START(side, column, matrix) offsets[2 * (matrix) + (column)]
#else
#define OFFSET_LIST
#define START(side, column, matrix) ((matrix) * side##_STRIDE)
#endif
#define TRANSPOSE_PARAMETERS                                                             \
  const __global storage *restrict src, int src_offset, __global storage *restrict dst, \
      int dst_offset, real alpha, real alpha_imag OFFSET_LIST
#define SRC_MATRIX(matrix) (src + (size_t)PARTS * (src_offset + START(SRC, 0, matrix)))
#define DST_MATRIX(matrix) (dst + (size_t)PARTS * (dst_offset + START(DST, 1, matrix)))
#define SRC_AT(row, column) ((size_t)PARTS * ((row) * SRC_LD + (column)))
#define DST_AT(row, column) ((size_t)PARTS * ((row) * DST_LD + (column)))

// A tile's corner in dst.
typedef struct {
  uint matrix, top, left;
} Tile;

INLINE Tile tile_at(uint index) {
  Tile tile;
  tile.matrix = index / TILES;
  tile.top = (ALONG_DST ? index / TILES_ACROSS : index) % TILES_DOWN * EDGE;
  tile.left = (ALONG_DST ? index : index / TILES_DOWN) % TILES_ACROSS * EDGE;
  return tile;
}

INLINE bool in_triangle(uint i, uint j) { return UPPER ? j >= i : LOWER ? j <= i : true; }

INLINE bool touches_triangle(Tile tile) { return in_triangle(tile.top, tile.left); }

// A real alpha scales each part by itself, so that an infinite part spoils nothing.
INLINE void scale(real *parts, real alpha, real alpha_imag) {
#if PARTS == 2
  const real re = parts[0], im = CONJUGATE ? -parts[1] : parts[1];
  parts[0] = alpha_imag == 0 ? alpha * re : alpha * re - alpha_imag * im;
  parts[1] = alpha_imag == 0 ? alpha * im : alpha * im + alpha_imag * re;
#else
  parts[0] *= alpha;
#endif
}
