// The transpose for CPUs: an item walks a tile in squares that it turns over in its registers.
// transpose.h explains the shape and the launch.
//
// PADTRA_WPT  the edge of an item's tile
// PADTRA_VW   real numbers in one vector, which is a row of a square
// GROUP       items in a work-group
#define EDGE PADTRA_WPT
#include "transpose.h"

#define SIDE (PADTRA_VW / PARTS)
typedef VECTOR(PADTRA_VW) Lanes;

// Every second element of a vector.
#if PARTS == 1
#define EVEN(v) (v).even
#define ODD(v) (v).odd
#elif PADTRA_VW == 4
#define EVEN(v) (v).lo
#define ODD(v) (v).hi
#elif PADTRA_VW == 8
#define EVEN(v) (v).s0145
#define ODD(v) (v).s2367
#else
#define EVEN(v) (v).s014589cd
#define ODD(v) (v).s2367abef
#endif

INLINE Lanes scaled(Lanes row, real alpha, real alpha_imag) {
  if (PARTS == 1) return alpha * row;
  if (CONJUGATE) row.odd = -row.odd;
  Lanes turned = row;
  turned.even = -row.odd, turned.odd = row.even;
  if (alpha_imag == 0) return alpha * row;
  return alpha * row + alpha_imag * turned;
}

// Each round moves one bit of the column's index into the row's.
INLINE void move_square(const __global storage *from, __global storage *to, real alpha,
                        real alpha_imag) {
  Lanes rows[SIDE], next[SIDE];
  UNROLL for (int k = 0; k < SIDE; k++) rows[k] = LOAD_UNALIGNED(PADTRA_VW, from + SRC_AT(k, 0));
  UNROLL for (int bit = 1; bit < SIDE; bit *= 2) {
    UNROLL for (int k = 0; k < SIDE / 2; k++) {
      next[k] = (Lanes)(EVEN(rows[2 * k]), EVEN(rows[2 * k + 1]));
      next[k + SIDE / 2] = (Lanes)(ODD(rows[2 * k]), ODD(rows[2 * k + 1]));
    }
    UNROLL for (int k = 0; k < SIDE; k++) rows[k] = next[k];
  }
  UNROLL for (int k = 0; k < SIDE; k++)
    STORE_UNALIGNED(PADTRA_VW, scaled(rows[k], alpha, alpha_imag), to + DST_AT(k, 0));
}

INLINE void move_element(const __global storage *from, __global storage *to, uint i, uint j,
                         real alpha, real alpha_imag) {
  real parts[PARTS] = {0};
  if (j < ROWS && i < COLS) {
    UNROLL for (int k = 0; k < PARTS; k++) parts[k] = LOAD(from + SRC_AT(j, i) + k);
    scale(parts, alpha, alpha_imag);
  }
  UNROLL for (int k = 0; k < PARTS; k++) STORE(parts[k], to + DST_AT(i, j) + k);
}

// The hint stops Intel's compiler from vectorising across items.
__kernel __attribute__((vec_type_hint(float4))) GROUP_SIZE(GROUP, 1, 1)
void transpose_pad(TRANSPOSE_PARAMETERS) {
  const Tile tile = tile_at(get_global_id(0));
  if (tile.matrix >= BATCH || !touches_triangle(tile)) return;
  const __global storage *from = SRC_MATRIX(tile.matrix);
  __global storage *to = DST_MATRIX(tile.matrix);
  const uint bottom = min(tile.top + EDGE, (uint)DST_ROWS);
  const uint right = min(tile.left + EDGE, (uint)DST_COLS);
  NO_UNROLL for (uint top = tile.top; top < bottom; top += SIDE)
    NO_UNROLL for (uint left = tile.left; left < right; left += SIDE) {
      const bool inside =
          top + SIDE <= SMALLER(DST_ROWS, COLS) && left + SIDE <= SMALLER(DST_COLS, ROWS);
      if (inside && in_triangle(top + SIDE - 1, left) && in_triangle(top, left + SIDE - 1)) {
        move_square(from + SRC_AT(left, top), to + DST_AT(top, left), alpha, alpha_imag);
      } else {
        NO_UNROLL for (uint i = top; i < min(top + SIDE, bottom); i++)
          NO_UNROLL for (uint j = left; j < min(left + SIDE, right); j++)
            if (in_triangle(i, j)) move_element(from, to, i, j, alpha, alpha_imag);
      }
    }
}
