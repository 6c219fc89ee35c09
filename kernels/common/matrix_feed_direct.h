// Operands for matrix_product.h, straight from global memory; the cache shares them among warps.
// So the main loop has no barrier, and OpenCL's 48 KB of local memory limit nothing.
#define FEED_VECTORS 0

typedef struct {
#if PACK_A
  const __global uint4 *a;
#else
  LineA a[FRAGMENTS_M][2];
#endif
#if PACK_B
  const __global Words *b[FRAGMENTS_N];
#else
  LineB b[FRAGMENTS_N];
#endif
} Feed;

INLINE void open_feed(Sizes sizes, Feed *feed, const __global element *a, const __global element *b,
                      Place at, __local float4 *memory) {
#if PACK_A
  feed->a = (const __global uint4 *)a + at.copy_a * A_PACKED + at.m / 16 * (PARTS * 32) + at.lane;
#else
  EACH(i, FRAGMENTS_M) EACH(h, 2) {
    const uint row = row_inside(sizes, at.m + 16 * i + 8 * h + at.lane / 4);
    feed->a[i][h] = line_a(sizes, a, at.copy_a, row);
  }
#endif
  EACH(j, FRAGMENTS_N) {
    const uint position = position_of(sizes, column_inside(sizes, at.n + 8 * j + at.lane / 4));
#if PACK_B
    feed->b[j] = (const __global Words *)b + at.copy_b * B_PACKED + position * B_LANES;
#else
    feed->b[j] = line_b(sizes, b, at.copy_b, position);
#endif
  }
}

INLINE void turn_feed(Sizes sizes, Feed *feed, Place at, uint round) {}

INLINE void fetch(Sizes sizes, Stage *stage, const Feed *feed, Place at, uint round, uint within) {
  const uint step = round * ROUND_STEPS + within, unit = 4 * step + at.lane % 4;
#if PACK_A
  const __global uint4 *from = feed->a + step * A_PACKED_STEP;
  EACH(i, FRAGMENTS_M) EACH(part, PARTS) stage->a[i][part] = from[(i * PARTS + part) * 32];
#else
  EACH(i, FRAGMENTS_M) EACH(h, 2) stage->a[i][h] = load_a(sizes, feed->a[i][h], unit);
#endif
#if PACK_B
  // Zero weights would not do for the units past the end: an infinity there would give NaN.
  const uint offset = offset_of(sizes, unit);
  EACH(j, FRAGMENTS_N) {
    stage->b[j] = 0;
    if (EXISTS(unit)) stage->b[j] = feed->b[j][offset];
  }
#else
  EACH(j, FRAGMENTS_N) stage->b[j] = load_b(sizes, feed->b[j], unit);
#endif
}

// A zero that the compiler cannot see through: no launch here has a third axis.
INLINE uint hidden_zero(void) {
  uint zero = 0;
#if PTX
  __asm__ volatile("mov.u32 %0, %%ctaid.z;" : "=r"(zero));
#endif
  return zero;
}
