// What the forms of binary and prelu share: the layouts, and access to a quad (four lanes).
//
// C4     [CEIL_DIV(CHANNELS, 4)][BATCH][HEIGHT][WIDTH][4]
// C16    [BATCH][CEIL_DIV(CHANNELS, 16)][HEIGHT][left + WIDTH + right][16]
// NCHW   an ordinary array, taken as one long run of quads; never mixed with the other two
//
// A_, B_ and OUT_ each have a LAYOUT, LEFT and RIGHT. A "pixel" counts along a plane of the
// output, padding included. For prelu, b is the slopes.
#include "elementwise_operators.h"

#define SCALAR 0
#define NCHW 1
#define C4 4
#define C16 16
#define SLOPES 2

#define COUNT (BATCH * CHANNELS * HEIGHT * WIDTH)
#define QUADS CEIL_DIV(CHANNELS, 4)
#define OUT_WIDTH (OUT_LEFT + WIDTH + OUT_RIGHT)
#define OUT_QUADS (OUT_LAYOUT == C16 ? ROUND_UP(QUADS, 4) : QUADS)
// PIXELS, BLOCKS and BLOCK_QUADS come from the plan: each image has BLOCKS planes to walk, of
// PIXELS pixels with BLOCK_QUADS quads each.

#define TENSOR(name) JOIN(name, _LAYOUT), JOIN(name, _LEFT), JOIN(name, _RIGHT)
#define ARGUMENTS                                                                            \
  __global const input *restrict a, const int a_offset, __global const input *restrict b,   \
      const int b_offset, __global output *restrict out, const int out_offset

typedef struct { uint image, quad, pixel; } Place;

INLINE Place place_in(uint plane, uint quad, uint pixel) {
  // Planes are walked in the order in which the output holds them.
  const uint image = OUT_LAYOUT == C4 ? plane % BATCH : plane / BLOCKS;
  const uint block = OUT_LAYOUT == C4 ? plane / BATCH : plane % BLOCKS;
  const Place place = {image, block * BLOCK_QUADS + quad, pixel};
  return place;
}

INLINE uint column_of(Place p) { return p.pixel % OUT_WIDTH - OUT_LEFT; }
INLINE bool in_output(Place p) { return p.pixel < PIXELS && p.quad < OUT_QUADS; }
INLINE bool has_data(Place p) {
  return p.pixel < PIXELS && (QUADS % BLOCK_QUADS == 0 || p.quad < QUADS) &&
         (OUT_WIDTH == WIDTH || column_of(p) < WIDTH);
}

INLINE uint index_of(Place p, int layout, uint left, uint right) {
  if (layout == NCHW) return 4 * p.pixel;
  const uint width = left + WIDTH + right;
  const uint pixel = width == OUT_WIDTH ? p.pixel + left - OUT_LEFT
                                        : p.pixel / OUT_WIDTH * width + left + column_of(p);
  if (layout == C4) return 4 * ((p.quad * BATCH + p.image) * (HEIGHT * width) + pixel);
  const uint plane = p.image * CEIL_DIV(QUADS, 4) + p.quad / 4;
  return 16 * (plane * (HEIGHT * width) + pixel) + 4 * (p.quad % 4);
}

INLINE bool is_ragged_end(Place p) {
  return OUT_LAYOUT == NCHW && COUNT % 4 != 0 && p.pixel == COUNT / 4;
}

// Callers clamp `at` against a vector, because Oclgrind gets min(vector, scalar) wrong.
INLINE value4 gather(__global const input *from, uint4 at) {
  return (value4)(READ(from + at.x), READ(from + at.y), READ(from + at.z), READ(from + at.w));
}

INLINE value4 read_slopes(__global const input *from, Place p) {
  const uint4 lanes = (uint4)(0, 1, 2, 3);
  if (OUT_LAYOUT != NCHW) {
    const uint first = 4 * min(p.quad, (uint)QUADS - 1);
    if (CHANNELS % 4 == 0) return READ_QUAD(from + first);
    return gather(from, min(first + lanes, (uint4)(CHANNELS - 1)));
  }
  if (HEIGHT * WIDTH % 4 == 0) return READ(from + 4 * p.pixel / (HEIGHT * WIDTH) % CHANNELS);
  return gather(from, (4 * p.pixel + lanes) / (uint)(HEIGHT * WIDTH) % (uint)CHANNELS);
}

// Where there is no data, this reads the first quad instead: loads that are behind no branch
// can all be under way at once.
INLINE value4 read_quad(__global const input *from, Place p, int layout, uint left, uint right) {
  if (layout == SCALAR) return READ(from);
  if (layout == SLOPES) return read_slopes(from, p);
  const uint at = has_data(p) ? index_of(p, layout, left, right) : 0;
  if (is_ragged_end(p) || (layout == NCHW && COUNT < 4))
    return gather(from, min(at + (uint4)(0, 1, 2, 3), (uint4)(COUNT - 1)));
  return READ_QUAD(from + at);
}

// Zero in the padding columns and the spare lanes.
INLINE result4 cleared(result4 quad, Place p) {
  if (OUT_LAYOUT == NCHW) return quad;
  const uint channels = has_data(p) ? CHANNELS - 4 * p.quad : 0;
  if (CHANNELS % 4 == 0) return has_data(p) ? quad : (result4)0;
  return (result4)(channels > 0 ? quad.x : 0, channels > 1 ? quad.y : 0,
                   channels > 2 ? quad.z : 0, channels > 3 ? quad.w : 0);
}

INLINE void write_quad(result4 quad, __global output *to, Place p) {
  if (!in_output(p)) return;
  to += index_of(p, TENSOR(OUT));
  if (is_ragged_end(p)) {
    WRITE(quad.x, to);
    if (COUNT % 4 > 1) WRITE(quad.y, to + 1);
    if (COUNT % 4 > 2) WRITE(quad.z, to + 2);
  } else {
    WRITE_QUAD(quad, to);
  }
}
