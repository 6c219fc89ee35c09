// Winograd's method for 3 x 3 windows at stride 1. A tile of TILE_H x TILE_W (2, 4 or 6) outputs
// needs a patch of PATCH_H x PATCH_W inputs. Once patch and window are transformed, each of their
// POINTS elements is multiplied and summed over the channels by itself; a last transform of the
// sums gives the tile. With dilation, a tile's outputs and inputs lie that far apart.
//
// The including file defines `Value`, a `real` or a vector of them. Transforms work in place on
// Value[POINTS], whose rows are PATCH_W apart; a window or a tile lies in its top left corner.
// It has included conv_layout.h.

#define PATCH_H (TILE_H + 2)
#define PATCH_W (TILE_W + 2)
#define POINTS (PATCH_H * PATCH_W)
#define TILES (BATCH * TILES_H * TILES_W)

// Where tap t of the stored window goes.
#define TAP_POINT(t) (FLIP ? (2 - (t) / 3) * PATCH_W + 2 - (t) % 3 : (t) / 3 * PATCH_W + (t) % 3)

// A tile's first output. Neighbouring tiles take turns at the phases of the dilation.
typedef struct { int image, top, left; } Corner;

INLINE Corner corner_of(Sizes sizes, uint tile) {
  const uint down = tile / TILES_W % TILES_H, across = tile % TILES_W;
  Corner corner;
  corner.image = tile / (TILES_H * TILES_W);
  corner.top = down / DILATION_H * (TILE_H * DILATION_H) + down % DILATION_H;
  corner.left = across / DILATION_W * (TILE_W * DILATION_W) + across % DILATION_W;
  return corner;
}

#define OUTPUT_START(corner, filter) \
  (corner.image * Y_IMAGE + (filter) * Y_FILTER_STEP + \
   (corner.top * OUT_W + corner.left) * Y_PIXEL_STEP)
// Whether output (i, j) of a tile exists, and how far from the first it lies.
#define HAS_OUTPUT(corner, i, j)                                                    \
  ((OUT_H % (TILE_H * DILATION_H) == 0 || corner.top + (i) * DILATION_H < OUT_H) && \
   (OUT_W % (TILE_W * DILATION_W) == 0 || corner.left + (j) * DILATION_W < OUT_W))
#define OUTPUT_AT(i, j) (((i) * DILATION_H * OUT_W + (j) * DILATION_W) * Y_PIXEL_STEP)

// A line of `outputs` interpolates at 0, at outputs / 2 pairs of +-point, and at infinity, in that
// order. For four outputs, 5/8 and 3/2 round less than the usual 1 and 2, and are exact in binary.
INLINE real point_of(int pair, int outputs) {
  if (outputs == 4) return pair == 0 ? 0.625f : 1.5f;
  return pair == 0 ? 1.0f : pair == 1 ? 0.5f : 2.0f;
}

INLINE real square_of(int pair, int outputs) {
  return point_of(pair, outputs) * point_of(pair, outputs);
}

// The loops below unroll, and all that does not depend on a Value folds into constants.
#define MAX_PAIRS 3
#define NO_PAIR (-1)
#define EACH_PAIR(pair) UNROLL for (int pair = 0; pair < MAX_PAIRS; pair++) if (pair < outputs / 2)
#define AT(i) line[(i) * step]

// Filters every second input by the product of (z - point^2) over all pairs but `skipped`.
INLINE Value filtered(const Value *inputs, int outputs, int skipped) {
  real sum = 0, products_of_2 = 0, product_of_3 = 0;
  EACH_PAIR(pair) {
    const real square = pair == skipped ? 0 : square_of(pair, outputs);
    product_of_3 += products_of_2 * square, products_of_2 += sum * square, sum += square;
  }
  const int degree = outputs / 2 - (skipped != NO_PAIR);
  Value value = inputs[2 * degree];
  if (degree >= 1) value -= sum * inputs[2 * degree - 2];
  if (degree >= 2) value += products_of_2 * inputs[2 * degree - 4];
  if (degree >= 3) value -= product_of_3 * inputs[2 * degree - 6];
  return value;
}

INLINE void patch_line(Value *line, int step, int outputs) {
  Value inputs[2 * MAX_PAIRS + 2];
  UNROLL for (int i = 0; i < 2 * MAX_PAIRS + 2; i++)
    if (i < outputs + 2) inputs[i] = AT(i);
  AT(0) = filtered(inputs, outputs, NO_PAIR);
  EACH_PAIR(pair) {
    const real point = point_of(pair, outputs);
    const Value even = filtered(inputs + 2, outputs, pair);
    const Value odd = filtered(inputs + 1, outputs, pair);
    AT(2 * pair + 1) = even + point * odd, AT(2 * pair + 2) = even - point * odd;
  }
  AT(outputs + 1) = filtered(inputs + 1, outputs, NO_PAIR);
}

// The window's polynomial at each point, over the product of its distances from the others.
INLINE void window_line(Value *line, int step, int outputs) {
  const Value first = AT(0), middle = AT(1), last = AT(2);
  real distances_of_0 = 1;
  EACH_PAIR(pair) {
    const real point = point_of(pair, outputs), square = point * point;
    real distances = 2 * square;
    EACH_PAIR(other) distances *= other == pair ? 1 : square - square_of(other, outputs);
    distances_of_0 *= -square;
    const Value even = 1 / distances * (first + square * last), odd = point / distances * middle;
    AT(2 * pair + 1) = even + odd, AT(2 * pair + 2) = even - odd;
  }
  AT(0) = 1 / distances_of_0 * first, AT(outputs + 1) = last;
}

// Output i is the sum over the points of point^i times that point's sum.
INLINE void sums_line(Value *line, int step, int outputs) {
  Value even[MAX_PAIRS], odd[MAX_PAIRS];
  real powers[MAX_PAIRS];
  EACH_PAIR(pair) {
    even[pair] = AT(2 * pair + 1) + AT(2 * pair + 2);
    odd[pair] = AT(2 * pair + 1) - AT(2 * pair + 2);
    powers[pair] = 1;
  }
  UNROLL for (int i = 0; i < 2 * MAX_PAIRS; i++) {
    if (i >= outputs) continue;
    // Adding -0 changes nothing, so the compiler drops it.
    Value total = i == 0 ? AT(0) : i == outputs - 1 ? AT(outputs + 1) : (Value)(-(real)0);
    EACH_PAIR(pair) {
      total += powers[pair] * (i % 2 ? odd[pair] : even[pair]);
      powers[pair] *= point_of(pair, outputs);
    }
    AT(i) = total;
  }
}

// Along the first `rows` rows, and then down the first `columns` columns.
#define DEFINE_TRANSFORM(name, rows, columns)                                          \
  INLINE void transform_##name(Value *values) {                                        \
    UNROLL for (int i = 0; i < rows; i++) name##_line(values + i * PATCH_W, 1, TILE_W); \
    UNROLL for (int j = 0; j < columns; j++) name##_line(values + j, PATCH_W, TILE_H); \
  }
DEFINE_TRANSFORM(patch, PATCH_H, PATCH_W)
DEFINE_TRANSFORM(window, 3, PATCH_W)
DEFINE_TRANSFORM(sums, PATCH_H, TILE_W)
