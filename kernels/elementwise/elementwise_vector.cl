// binary and prelu by quads; elementwise.h has the layouts.
//
// Launch: one dimension; a work-group takes one tile of consecutive pixels of one plane.
//
// GROUP       items in a work-group
// COLUMNS     pixels that an item takes
// ITEM_QUADS  quads of each pixel that it takes: 1, or all 4 of a C16 block
// RUN         neighbouring items that take the same quad of consecutive pixels. With a short run,
//             32 items touch 512 bytes in a row of C16, and 4 times 128 bytes of C4.
// ADJACENT    1 gives an item consecutive pixels (CPUs); 0 interleaves the items' (GPUs)
// STREAM      1 writes past the cache, where the compiler can
#include "elementwise.h"

#define ITEMS_PER_PIXEL (BLOCK_QUADS / ITEM_QUADS)
#define SLOTS (GROUP / ITEMS_PER_PIXEL)
#define TILES CEIL_DIV(PIXELS, SLOTS * COLUMNS)
#define AT_ONCE (ITEM_QUADS > 1 ? ITEM_QUADS : SMALLER(COLUMNS, 4))

// Without the hint, Intel's compiler vectorises across items and turns each access into a gather.
__kernel GROUP_SIZE(GROUP, 1, 1) __attribute__((vec_type_hint(value4)))
void elementwise(ARGUMENTS) {
  a += a_offset, b += b_offset, out += out_offset;
  const uint item = get_local_id(0), group = get_group_id(0);
  const uint quad = item / RUN % ITEMS_PER_PIXEL;
  const uint slot = item / (RUN * ITEMS_PER_PIXEL) * RUN + item % RUN;
  const uint step = ADJACENT ? 1 : SLOTS;
  Place first = place_in(group / TILES, quad, group % TILES * (SLOTS * COLUMNS));
  first.pixel += ADJACENT ? slot * COLUMNS : slot;

  for (uint done = 0; done < COLUMNS * ITEM_QUADS && first.pixel < PIXELS; done += AT_ONCE) {
    Place places[AT_ONCE];
    result4 results[AT_ONCE];
    UNROLL for (uint i = 0; i < AT_ONCE; i++) {
      const Place p = {first.image, first.quad + i % ITEM_QUADS,
                       first.pixel + i / ITEM_QUADS * step};
      places[i] = p;
      results[i] = cleared(combine(read_quad(a, p, TENSOR(A)), read_quad(b, p, TENSOR(B))), p);
    }
    UNROLL for (uint i = 0; i < AT_ONCE; i++) write_quad(results[i], out, places[i]);
    first.pixel += AT_ONCE / ITEM_QUADS * step;
  }
}
