// The launches that pack a side for hopper_product.h, as [line][round][part][ROUND_K].
//
// An item packs a run of 16 bytes. Where the source's lines are neighbours, so are 16 items' lines.
#define PACK_ITEMS 256
#define LINE_RUNS (8 * LINE_ROUNDS)
#define PACK_COUNT(side) ROUND_UP(ROUND_UP(lines_of(sizes, side), 16) * LINE_RUNS, PACK_ITEMS)

INLINE void pack_side(Sizes sizes, int side, const __global element *from, __global uint4 *to,
                      uint item) {
  const uint lines = lines_of(sizes, side), step = k_step_of(sizes, side);
  const uint blocks = CEIL_DIV(lines, 16);
  const uint line = step == 1 ? item / LINE_RUNS : item / 128 % blocks * 16 + item % 16;
  const uint run = step == 1 ? item % LINE_RUNS : item / 128 / blocks * 8 + item / 16 % 8;
  if (line >= lines || run >= LINE_RUNS) return;
  Unit units[2];
  UNROLL for (int i = 0; i < 2; i++) {
    const int k = (2 * run + i) * UNIT;
#if FEEDERS
    units[i] = unit_of_b(sizes, from, line, k);
#else
    units[i] = load_unit(from + start_of(sizes, side, line) + k * step, step, LINE_DEPTH - k,
                         OF_SIDE(side, A_WHOLE, B_WHOLE));
#endif
  }
  const Words first = encode(units[0]), second = encode(units[1]);
  to += (line * LINE_ROUNDS + run / 8) * (8 * PARTS) + run % 8;
  UNROLL for (int part = 0; part < PARTS; part++)
    to[8 * part] = (uint4)(PART(first, part), PART(second, part));
}

#define SIDE_ARGUMENTS(x) \
  const __global element *restrict x, int x##_offset, __global uint4 *restrict to_##x
#define PACK_KERNEL __kernel GROUP_SIZE(PACK_ITEMS, 1, 1) void

#if PACK_TOGETHER
PACK_KERNEL hopper_pack_ab(SIDE_ARGUMENTS(a), SIDE_ARGUMENTS(b) SIZES_ARGUMENT) {
  const uint item = get_global_id(0);
  if (item < PACK_COUNT(0)) pack_side(sizes, 0, a + a_offset, to_a, item);
  else pack_side(sizes, 1, b + b_offset, to_b, item - PACK_COUNT(0));
}
#else
#if PACK_A
PACK_KERNEL hopper_pack_a(SIDE_ARGUMENTS(a) SIZES_ARGUMENT) {
  pack_side(sizes, 0, a + a_offset, to_a, get_global_id(0));
}
#endif
#if PACK_B
PACK_KERNEL hopper_pack_b(SIDE_ARGUMENTS(b) SIZES_ARGUMENT) {
  pack_side(sizes, 1, b + b_offset, to_b, get_global_id(0));
}
#endif
#endif
