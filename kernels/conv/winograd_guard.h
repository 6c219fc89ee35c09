// Finds the tiles that Winograd's method would spoil, and sums them directly.
//
// The transforms mix all inputs of a patch, so each output's error follows the tile's largest
// values, even those that it does not read. A tile is summed again if its peak is huge or not
// finite, or if one output lies far below the peak and its own terms do too. Sums often cancel by
// chance, so the terms are read only for an output that is small in FILTERS_COMPARED filters at once.
//
// Before including, define these, and afterwards `weights_of`:
// FILTERS_COMPARED
// VALUE_OF(type)  `type` with the lanes of a `Value`
// ANY(test)       whether the test holds in any lane
// OWN_UNROLL      UNROLL if the tile is in registers, else NO_UNROLL, which builds sooner
#include "winograd.h"

// Compared as integers, magnitudes keep their order, and NaN is the greatest.
#if PRECISION == 64
#define INTEGER long
#else
#define INTEGER int
#endif
typedef VALUE_OF(INTEGER) Bits;
#define AS_BITS JOIN(as_, VALUE_OF(INTEGER))
#define AS_VALUE JOIN(as_, VALUE_OF(REAL))

// Far enough below the peak that chance rarely puts an output there in all the filters.
#define SMALL ((real)FILTERS_COMPARED / 128)
#define HUGE_PEAK 0x1p50f
#define EACH_OUTPUT(i, j) \
  UNROLL for (int i = 0; i < TILE_H; i++) UNROLL for (int j = 0; j < TILE_W; j++)

// The whole image, and the weights from the first filter of a `Value` on.
typedef struct { const __global storage *x, *w; int filter; } Inputs;
#define INPUT_ARGUMENTS \
  const __global storage *restrict w, int w_offset, const __global storage *restrict x, int x_offset
#define INPUTS(filter) {x + x_offset, w + w_offset + (filter) * DEPTH, filter}

// Element `at` of each lane's filter.
INLINE Value weights_of(Inputs inputs, int at);

// Here and below, the rows of a tile lie `pitch` apart.
INLINE Bits peak_of(const Value *values, int rows, int columns, int pitch) {
  Bits peak = 0;
  OWN_UNROLL for (int i = 0; i < rows; i++) {
    Bits row = 0;
    UNROLL for (int j = 0; j < columns; j++) row = max(row, AS_BITS(fabs(values[i * pitch + j])));
    peak = max(peak, row);
  }
  return peak;
}

// The points' sums count towards a tile's peak, because a huge value that meets only zeros cancels
// out of every output. Ordinary sums are up to 32 times larger than the outputs.
INLINE Bits peak_of_sums(const Value *sums) {
  return AS_BITS(fabs(AS_VALUE(peak_of(sums, PATCH_H, PATCH_W, PATCH_W)) * 0x1p-5f));
}

// Bit i * TILE_W + j marks output (i, j) as small beside `peak`. A word holds half of a tile.
#define HALF_H (TILE_H / 2)
#define JOIN_MARKS(upper, lower) ((ulong)(upper) | (ulong)(lower) << HALF_H * TILE_W)

INLINE Bits mark_small(const Value *rows, int pitch, Bits peak) {
  const Value limit = SMALL * AS_VALUE(peak);
  Bits marks = 0;
  OWN_UNROLL for (int i = HALF_H - 1; i >= 0; i--) {
    marks <<= TILE_W;
    UNROLL for (int j = 0; j < TILE_W; j++)
      marks |= fabs(rows[i * pitch + j]) < limit ? (Bits)(1 << j) : (Bits)0;
  }
  return marks;
}

// The bits of the outputs that lie inside y.
INLINE ulong outputs_inside(Sizes sizes, Corner corner) {
  ulong row = 0, all = 0;
  UNROLL for (int j = 0; j < TILE_W; j++) row |= (ulong)HAS_OUTPUT(corner, 0, j) << j;
  UNROLL for (int i = 0; i < TILE_H; i++) all |= HAS_OUTPUT(corner, i, 0) ? row << i * TILE_W : 0;
  return all;
}

// What output (i, j) of the tile reads through one tap.
INLINE real pixel_of(Sizes sizes, Inputs inputs, Corner corner, int channel, int tap, int i, int j) {
  const int top = corner.top + i * DILATION_H + TAP_DOWN(tap / 3) - PAD_H;
  const int left = corner.left + j * DILATION_W + TAP_RIGHT(tap % 3) - PAD_W;
  const bool inside = ((uint)top < IN_H) & ((uint)left < IN_W);
  const int at = channel * X_CHANNEL_STEP + (inside ? top * IN_W + left : 0) * X_PIXEL_STEP;
  const real pixel = LOAD(inputs.x + (corner.image * X_IMAGE + at));
  return inside ? pixel : 0;
}

#define WEIGHTS(channel, tap) weights_of(inputs, (channel) * W_CHANNEL_STEP + (tap) * W_TAP_STEP)

// Whether the norm of an output's terms stays under `limit`. Mostly, the first channels disprove it.
INLINE bool has_small_terms(Sizes sizes, Inputs inputs, Corner corner, int output, Value limit) {
  Value missing = limit * limit;
  NO_UNROLL for (int channel = 0; channel < CHANNELS && ANY(missing > 0); channel++) {
    OWN_UNROLL for (int tap = 0; tap < TAPS; tap++) {
      const Value term = WEIGHTS(channel, tap) * pixel_of(sizes, inputs, corner, channel, tap,
                                                          output / TILE_W, output % TILE_W);
      missing -= term * term;
    }
  }
  return ANY(missing > 0);
}

// `marks` are those that all the compared filters have set.
INLINE bool is_spoilt(Sizes sizes, Inputs inputs, Corner corner, Bits peak, ulong marks) {
  if (ANY(peak >= AS_BITS((Value)HUGE_PEAK))) return true;
  if (marks) marks &= outputs_inside(sizes, corner);
  NO_UNROLL for (; marks; marks &= marks - 1) {
    const int output = popcount(~marks & (marks - 1));
    if (has_small_terms(sizes, inputs, corner, output, SMALL * AS_VALUE(peak))) return true;
  }
  return false;
}

// `tile` must lie in memory. Unrolled for registers, this would take seconds to build.
INLINE void sum_directly(Sizes sizes, Inputs inputs, Corner corner, Value tile[TILE_H * TILE_W]) {
  NO_UNROLL for (int at = 0; at < TILE_H * TILE_W; at++) tile[at] = 0;
  NO_UNROLL for (int term = 0; term < DEPTH; term++) {
    const int channel = term / TAPS, tap = term % TAPS;
    const Value weights = WEIGHTS(channel, tap);
    NO_UNROLL for (int i = 0; i < TILE_H; i++) UNROLL for (int j = 0; j < TILE_W; j++)
      tile[i * TILE_W + j] += weights * pixel_of(sizes, inputs, corner, channel, tap, i, j);
  }
}
