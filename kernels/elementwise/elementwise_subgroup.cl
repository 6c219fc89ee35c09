// binary and prelu by subgroups, on C4 and C16; elementwise.h has the layouts.
//
// Launch: one dimension; a work-group takes one tile of consecutive pixels of one plane. In each
// step a subgroup takes a "span" of pixels: four numbers to a lane.
//
// GROUP     items in a work-group
// COLUMNS   steps
// BLOCK_IO  0: a lane moves a quad, lanes follow each tensor's own order, and shuffles bring the
//              inputs into the output's
//           1: neighbouring lanes hold neighbouring channels, and move them by block reads and
//              writes wherever a span lies in one piece; elsewhere one by one
#include "subgroups.h"
#include "elementwise.h"

#define SPAN (SUBGROUP_SIZE / BLOCK_QUADS)
#define STEP (GROUP / BLOCK_QUADS)
#define TILES CEIL_DIV(PIXELS, STEP * COLUMNS)
#define LANES (4 * BLOCK_QUADS)

INLINE Place beside(Place p, uint quads, uint pixels) {
  p.quad += quads, p.pixel += pixels;
  return p;
}

#if BLOCK_IO

// Number i of this lane is the span's element i * SUBGROUP_SIZE + lane.
INLINE uint element(uint i) { return i * SUBGROUP_SIZE + subgroup_lane(); }
INLINE Place place_of(Place span, uint i) {
  return beside(span, element(i) % LANES / 4, element(i) / LANES);
}
INLINE uint channel_of(Place span, uint i) { return 4 * span.quad + element(i) % LANES; }

INLINE value4 read_span(__global const input *from, Place span, int layout, uint left, uint right) {
  if (layout == SCALAR) return READ(from);
  const Place last = beside(span, 0, SPAN - 1);
  const bool same_rows = left + WIDTH + right == OUT_WIDTH;
  value numbers[4];
  if (layout == LANES && has_data(span) && has_data(last) &&
      (same_rows || span.pixel / OUT_WIDTH == last.pixel / OUT_WIDTH)) {
    SUBGROUP_READ(input, 4, from + index_of(span, layout, left, right), numbers);
  } else {
    UNROLL for (uint i = 0; i < 4; i++) {
      const Place p = place_of(span, i);
      const uint at = layout == SLOPES ? min(channel_of(span, i), (uint)CHANNELS - 1)
                      : has_data(p)    ? index_of(p, layout, left, right) + element(i) % 4
                                       : 0;
      numbers[i] = READ(from + at);
    }
  }
  return (value4)(numbers[0], numbers[1], numbers[2], numbers[3]);
}

INLINE void write_span(result4 results, __global output *to, Place span) {
  result numbers[4] = {results.x, results.y, results.z, results.w};
  UNROLL for (uint i = 0; i < 4; i++)
    if (!has_data(place_of(span, i)) || channel_of(span, i) >= CHANNELS) numbers[i] = 0;
  if (OUT_LAYOUT == LANES && span.pixel + SPAN <= PIXELS) {
    SUBGROUP_WRITE(output, 4, numbers, to + index_of(span, TENSOR(OUT)));
  } else {
    UNROLL for (uint i = 0; i < 4; i++) {
      const Place p = place_of(span, i);
      if (in_output(p)) WRITE(numbers[i], to + index_of(p, TENSOR(OUT)) + element(i) % 4);
    }
  }
}

#else

#define IS_REORDERED(layout) ((layout == C4 || layout == C16) && layout != OUT_LAYOUT)
#define WORDS (PRECISION == 64 ? 8 : 4)

INLINE Place own_place(Place span, int layout) {
  const uint lane = subgroup_lane();
  if (!IS_REORDERED(layout)) layout = OUT_LAYOUT;
  return layout == C16 ? beside(span, lane % 4, lane / 4) : beside(span, lane / SPAN, lane % SPAN);
}

// The lane that has read, in the other layout's order, the quad that this lane writes.
INLINE uint holder(void) {
  const uint lane = subgroup_lane();
  return OUT_LAYOUT == C16 ? lane % 4 * SPAN + lane / 4 : lane % SPAN * 4 + lane / SPAN;
}

#define REORDER(quad)                                                   \
  do {                                                                  \
    union { value4 whole; int words[WORDS]; } given = {quad}, taken;    \
    SUBGROUP_OFFER(slots, given.words, WORDS);                          \
    UNROLL for (int i = 0; i < WORDS; i++)                              \
      taken.words[i] = SUBGROUP_TAKE(int, slots, given.words, i, holder()); \
    quad = taken.whole;                                                 \
  } while (0)

#endif

__kernel SUBGROUP_KERNEL GROUP_SIZE(GROUP, 1, 1) void elementwise(ARGUMENTS) {
  a += a_offset, b += b_offset, out += out_offset;
  const uint group = get_group_id(0);
  const uint pixel = group % TILES * (STEP * COLUMNS) + get_local_id(0) / SUBGROUP_SIZE * SPAN;
  const Place first = place_in(group / TILES, 0, pixel);
  value4 x[COLUMNS], y[COLUMNS];
#if BLOCK_IO
  UNROLL for (uint step = 0; step < COLUMNS; step++) {
    x[step] = read_span(a, beside(first, 0, step * STEP), TENSOR(A));
    y[step] = read_span(b, beside(first, 0, step * STEP), TENSOR(B));
  }
  UNROLL for (uint step = 0; step < COLUMNS; step++)
    write_span(combine(x[step], y[step]), out, beside(first, 0, step * STEP));
#else
  SUBGROUP_SLOTS(int, slots, WORDS, GROUP);
  UNROLL for (uint step = 0; step < COLUMNS; step++) {
    x[step] = read_quad(a, own_place(beside(first, 0, step * STEP), A_LAYOUT), TENSOR(A));
    y[step] = read_quad(b, own_place(beside(first, 0, step * STEP), B_LAYOUT), TENSOR(B));
  }
  UNROLL for (uint step = 0; step < COLUMNS; step++) {
#if IS_REORDERED(A_LAYOUT)
    REORDER(x[step]);
#endif
#if IS_REORDERED(B_LAYOUT)
    REORDER(y[step]);
#endif
    const Place p = own_place(beside(first, 0, step * STEP), OUT_LAYOUT);
    write_quad(cleared(combine(x[step], y[step]), p), out, p);
  }
#endif
}
