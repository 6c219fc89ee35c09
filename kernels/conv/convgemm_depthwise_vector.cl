// Depthwise convolution for CPUs: each of the GROUPS has one channel and FILTERS filters. A tap is
// one unaligned load where the image lies; lanes that reach into a neighbouring row are masked.
//
// VWND  neighbouring outputs in a vector
// BAND  rows of one output plane that an item computes
#include "conv_layout.h"

#define BANDS CEIL_DIV(OUT_H, BAND)
typedef VECTOR(VWND) Lanes;
#if PRECISION == 64
#define TO_MASK JOIN(convert_long, VWND)
#else
#define TO_MASK
#endif
#if TAPS <= 49
#define EACH_TAP UNROLL
#else
#define EACH_TAP NO_UNROLL
#endif

__constant int LANE_NUMBERS[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

// Reads up to VWND * STRIDE_W elements.
INLINE Lanes load_strided(const __global storage *from) {
#if STRIDE_W == 1
  return LOAD_UNALIGNED(VWND, from);
#elif STRIDE_W == 2
  return (Lanes)(LOAD_UNALIGNED(VWND, from).even, LOAD_UNALIGNED(VWND, from + VWND).even);
#else
  real values[VWND];
  UNROLL for (int lane = 0; lane < VWND; lane++) values[lane] = LOAD(from + (long)lane * STRIDE_W);
  return JOIN(vload, VWND)(0, values);
#endif
}

INLINE Lanes sum_by_vectors(Sizes sizes, const __global storage *plane,
                            const __global storage *filter, int top, int left) {
  const JOIN(int, VWND) columns = JOIN(vload, VWND)(0, LANE_NUMBERS) * STRIDE_W + left;
  Lanes sums = 0;
  EACH_TAP for (int r = 0; r < TAPS_H; r++) {
    if (HAS_PAD_H && (uint)(top + TAP_DOWN(r)) >= IN_H) {
      // The padding is zeros, which an infinite weight turns into NaN.
      EACH_TAP for (int s = 0; s < TAPS_W; s++) sums += LOAD(filter + r * TAPS_W + s) * (real)0;
      continue;
    }
    EACH_TAP for (int s = 0; s < TAPS_W; s++) {
      Lanes pixels = load_strided(plane + ((top + TAP_DOWN(r)) * IN_W + left + TAP_RIGHT(s)));
      if (HAS_PAD_W)
        pixels = select((Lanes)0, pixels,
                        TO_MASK((columns >= -TAP_RIGHT(s)) & (columns < IN_W - TAP_RIGHT(s))));
      sums = LOAD(filter + r * TAPS_W + s) * pixels + sums;
    }
  }
  return sums;
}

INLINE real one_sum(Sizes sizes, const __global storage *plane, const __global storage *filter,
                    int top, int left) {
  real sum = 0;
  NO_UNROLL for (int r = 0; r < TAPS_H; r++)
    NO_UNROLL for (int s = 0; s < TAPS_W; s++) {
      const uint row = top + TAP_DOWN(r), column = left + TAP_RIGHT(s);
      const real pixel = row < IN_H && column < IN_W ? LOAD(plane + row * IN_W + column) : 0;
      sum += LOAD(filter + r * TAPS_W + s) * pixel;
    }
  return sum;
}

// The hint stops Intel's compiler from vectorising across items as well.
__kernel __attribute__((vec_type_hint(JOIN(REAL, VWND)))) GROUP_SIZE(1, 1, 1)
void convgemm_depthwise_vector(const __global storage *restrict x, int x_offset,
                               const __global storage *restrict w, int w_offset,
                               OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  const int item = get_global_id(0), plane = item / BANDS, start = plane / FILTERS * IN_PLANE;
  const int begin = item % BANDS * BAND, end = min(begin + BAND, OUT_H);
  const __global storage *image = x + x_offset + start;
  const __global storage *filter = w + w_offset + plane % (GROUPS * FILTERS) * TAPS;
  NO_UNROLL for (int row = begin; row < end; row++) {
    const int top = row * STRIDE_H - PAD_H;
    const long lowest = start + (long)max(top, 0) * IN_W;
    const long highest = start + (long)min(top + (TAPS_H - 1) * DILATION_H, IN_H - 1) * IN_W +
                         (TAPS_W - 1) * DILATION_W + (long)VWND * STRIDE_W;
    NO_UNROLL for (int done = 0; done < OUT_W; done += VWND) {
      // The last vector of a row overlaps the one before it.
      const int column = max(0, min(done, OUT_W - VWND)), left = column * STRIDE_W - PAD_W;
      const Output output =
          OUTPUT(plane % (GROUPS * FILTERS), plane * OUT_PLANE + row * OUT_W + column);
      const int lanes = min(VWND, OUT_W);
      if (lowest + left < 0 || highest + left > BATCH * GROUPS * IN_PLANE) {
        // Masked lanes would lie outside x.
        NO_UNROLL for (int lane = 0; lane < lanes; lane++)
          STORE_OUTPUT(1, one_sum(sizes, image, filter, top, left + lane * STRIDE_W), output, 0,
                       lane);
        continue;
      }
      const Lanes sums = sum_by_vectors(sizes, image, filter, top, left);
      if ((end - row) * OUT_W >= VWND) {  // spare lanes fall on rows that this item writes later
        const Lanes results = FINISH(VWND, sums, LOAD(output.epilogue.bias),
                                     LOAD_UNALIGNED(VWND, output.epilogue.residual));
        STORE_UNALIGNED(VWND, results, output.y);
      } else {
        real values[VWND];
        JOIN(vstore, VWND)(sums, 0, values);
        for (int lane = 0; lane < lanes; lane++) STORE_OUTPUT(1, values[lane], output, 0, lane);
      }
    }
  }
}
