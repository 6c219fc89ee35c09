// One output of conv_layout.h's convolution, summed term by term, for kernels whose own sum extreme
// values have spoilt. The including file defines `weight_index`.

// Where the weight lies in w, or -1 if there is none.
INLINE int weight_index(int group, int filter, int channel, int tap);

// `filter` counts through all groups. With `skips_zeros`, the padding and absent weights are no terms.
INLINE real window_sum(Sizes sizes, const __global storage *x, const __global storage *w, int pixel,
                       int filter, bool skips_zeros) {
  const Window window = window_of(sizes, x, pixel);
  const int group = filter / FILTERS, own = filter % FILTERS;
  real sum = 0;
  NO_UNROLL for (int tap = 0; tap < TAPS; tap++) {
    const int r = tap / TAPS_W, s = tap % TAPS_W;
    const bool is_inside = in_image(sizes, window, r, s);
    if (skips_zeros && !(is_inside && weight_index(group, own, 0, tap) >= 0)) continue;
    real part = 0;
    NO_UNROLL for (int channel = 0; channel < CHANNELS && !isnan(sum + part); channel++)
      part += LOAD(w + weight_index(group, own, channel, tap)) *
              (is_inside ? LOAD(tap_at(sizes, window, group * CHANNELS + channel, r, s)) : 0);
    sum += part;
  }
  return sum;
}
