// Channels-last depthwise convolution, for any device: each of the GROUPS has one channel and
// FILTERS filters. Vectors run along the channels, and so do neighbouring items.
//
// VWND     filters in a vector; it divides their number
// COLUMNS  neighbouring outputs of a row that share their loads
// BAND     rows that an item takes in turn, with the same weights
// GROUP    items of a work-group
// ALIGNED  1 if vectors of VWND can go through typed pointers
#include "conv_layout.h"
#include "half_words.h"

#define VECTORS (Y_PIXEL_STEP / VWND)
#define STRIPS CEIL_DIV(OUT_W, COLUMNS)
#define BANDS CEIL_DIV(OUT_H, BAND)
typedef VECTOR(VWND) Lanes;

#if ALIGNED
#define READ(p) LOAD_ALIGNED(VWND, p)
#define WRITE(value, p) STORE_ALIGNED(VWND, value, p)
#else
#define READ(p) LOAD_UNALIGNED(VWND, p)
#define WRITE(value, p) STORE_UNALIGNED(VWND, value, p)
#endif

// Larger windows stay loops, and load their weights for each row.
#define KEEPS_WEIGHTS (TAPS <= 49)
#if KEEPS_WEIGHTS
#define EACH_TAP UNROLL
#else
#define EACH_TAP NO_UNROLL
#endif

// Lane i is from[(first + i) / repeats * step].
INLINE Lanes gather(const __global storage *from, int first, int repeats, int step) {
  union { Lanes all; real each[VWND]; } lanes;
  UNROLL for (int i = 0; i < VWND; i++) lanes.each[i] = LOAD(from + (first + i) / repeats * step);
  return lanes.all;
}

// The hint stops Intel's compiler from vectorising across items as well.
#if VWND > 1
__attribute__((vec_type_hint(JOIN(REAL, VWND))))
#endif
__kernel GROUP_SIZE(GROUP, 1, 1)
void convgemm_depthwise(const __global storage *restrict x, int x_offset,
                        const __global storage *restrict w, int w_offset,
                        OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  const uint item = get_global_id(0), strip = item / VECTORS, band = strip / STRIPS;
  const int image = band / BANDS, filter = item % VECTORS * VWND;
  if (image >= BATCH) return;
  const int column = strip % STRIPS * COLUMNS, begin = band % BANDS * BAND;
  const Output output = OUTPUT(filter, image * Y_IMAGE + filter);
  x += x_offset + image * X_IMAGE, w += w_offset;
#if KEEPS_WEIGHTS
  Lanes weights[TAPS];
  UNROLL for (int tap = 0; tap < TAPS; tap++) weights[tap] = gather(w + tap, filter, 1, TAPS);
#define WEIGHTS(tap) weights[tap]
#else
#define WEIGHTS(tap) gather(w + (tap), filter, 1, TAPS)
#endif

  NO_UNROLL for (int row = begin; row < min(begin + BAND, OUT_H); row++) {
    Lanes sums[COLUMNS];
    UNROLL for (int j = 0; j < COLUMNS; j++) sums[j] = 0;
    EACH_TAP for (int r = 0; r < TAPS_H; r++) {
      const int top = row * STRIDE_H - PAD_H + TAP_DOWN(r);
      const __global storage *line = x + clamp(top, 0, IN_H - 1) * IN_W * X_PIXEL_STEP;
      EACH_TAP for (int s = 0; s < TAPS_W; s++) UNROLL for (int j = 0; j < COLUMNS; j++) {
        // A load behind no branch can be shared among the outputs that need it.
        const int left = column * STRIDE_W + (j * STRIDE_W + TAP_RIGHT(s) - PAD_W);
        const __global storage *from = line + clamp(left, 0, IN_W - 1) * X_PIXEL_STEP;
        const Lanes pixel = FILTERS == 1 ? READ(from + filter) : gather(from, filter, FILTERS, 1);
        const bool inside = (!HAS_PAD_H || (uint)top < IN_H) & (!HAS_PAD_W || (uint)left < IN_W);
        sums[j] = WEIGHTS(r * TAPS_W + s) * (inside ? pixel : (Lanes)0) + sums[j];
      }
    }
    UNROLL for (int j = 0; j < COLUMNS; j++) {
      const int at = (row * OUT_W + column + j) * Y_PIXEL_STEP;
      if (column + j < OUT_W)
        WRITE(
            FINISH(VWND, sums[j], READ(output.epilogue.bias), READ(output.epilogue.residual + at)),
            output.y + at);
    }
  }
}
