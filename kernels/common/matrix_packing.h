// The launches that pack operands for matrix_product.h, which includes this file. PACK_ITEMS is
// their work-group, and an item packs PACK_RUN units of B, so that many loads are on their way.
#define A_ITEMS (A_COPIES * STEPS * A_FRAGMENTS * 32)
#define B_RUNS CEIL_DIV(B_BLOCKS, PACK_RUN)
#define B_ITEMS (B_COPIES * B_RUNS * POSITIONS * B_LANES)

#if PACK_A
// Neighbouring warps take neighbouring steps, which read the same cache lines.
INLINE void pack_a(Sizes sizes, const __global element *a, __global uint4 *packed, uint item) {
  if (item >= A_ITEMS) return;
  const uint lane = item % 32, step = item / 32 % STEPS;
  const uint fragment = item / (32 * STEPS) % A_FRAGMENTS, copy = item / (32 * STEPS * A_FRAGMENTS);
  const uint m = 16 * fragment + lane / 4, unit = 4 * step + lane % 4;
  const Unit upper = load_a(sizes, line_a(sizes, a, copy, min(m, SIZE_M - 1u)), unit);
  const Unit lower = load_a(sizes, line_a(sizes, a, copy, min(m + 8, SIZE_M - 1u)), unit);
  const Words first = encode(upper), second = encode(lower);
  packed += copy * A_PACKED + (step * A_FRAGMENTS + fragment) * (PARTS * 32) + lane;
  UNROLL for (int part = 0; part < PARTS; part++)
    packed[32 * part] = pair_rows(PART(first, part), PART(second, part));
}
#endif

#if PACK_B
INLINE void pack_b(Sizes sizes, const __global element *b, __global Words *packed, uint item) {
  if (item >= B_ITEMS) return;
  const uint within = item % (POSITIONS * B_LANES), run = item / (POSITIONS * B_LANES);
  const uint first = run % B_RUNS * PACK_RUN, copy = B_COPIES > 1 ? run / B_RUNS : 0;
  const LineB line = line_b(sizes, b, copy, within / B_LANES);
  Unit units[PACK_RUN];
  UNROLL for (int i = 0; i < PACK_RUN; i++) {
    units[i] = 0;
    if (B_BLOCKS % PACK_RUN == 0 || first + i < B_BLOCKS)
      units[i] = load_b(sizes, line, (first + i) * B_LANES + within % B_LANES);
  }
  packed += copy * B_PACKED + first * (POSITIONS * B_LANES) + within;
  UNROLL for (int i = 0; i < PACK_RUN; i++)
    if (B_BLOCKS % PACK_RUN == 0 || first + i < B_BLOCKS)
      packed[i * (POSITIONS * B_LANES)] = encode(units[i]);
}
#endif

#define A_ARGUMENTS const __global element *restrict a, int a_offset, __global uint4 *restrict to_a
#define B_ARGUMENTS const __global element *restrict b, int b_offset, __global Words *restrict to_b

#if PACK_TOGETHER
__kernel GROUP_SIZE(PACK_ITEMS, 1, 1) void matrix_pack(A_ARGUMENTS, B_ARGUMENTS SIZES_ARGUMENT) {
  const uint item = get_global_id(0), first_b = ROUND_UP(A_ITEMS, PACK_ITEMS);
  if (item < first_b) pack_a(sizes, a + a_offset, to_a, item);
  else pack_b(sizes, b + b_offset, to_b, item - first_b);
}
#else
#if PACK_A
__kernel GROUP_SIZE(PACK_ITEMS, 1, 1) void matrix_pack_a(A_ARGUMENTS SIZES_ARGUMENT) {
  pack_a(sizes, a + a_offset, to_a, get_global_id(0));
}
#endif
#if PACK_B
__kernel GROUP_SIZE(PACK_ITEMS, 1, 1) void matrix_pack_b(B_ARGUMENTS SIZES_ARGUMENT) {
  pack_b(sizes, b + b_offset, to_b, get_global_id(0));
}
#endif
#endif
