// Packed operands for matrix_product.h, through a ring of SLOTS rounds in local memory. The copies
// are asynchronous, so they can be far enough ahead for an image that does not fit the cache.
//
// B_REUSED  1 if a work-group reads the same B again, which is then worth a place in the cache
#define A_STEP (TILE_M * PARTS * 2)  // in vectors of 16 bytes
#define B_STEP (TILE_N * PARTS * 2)
#define SLOT (ROUND_STEPS * (A_STEP + B_STEP))
#define FEED_VECTORS (SLOTS * SLOT)
#define COPY_UNITS (PARTS == 1 && B_LANES > 1 ? 2 : 1)
#define B_CHUNKS (TILE_N * 4 / COPY_UNITS)
#define A_TURNS CEIL_DIV(ROUND_STEPS * A_STEP, ITEMS)
#define B_TURNS CEIL_DIV(ROUND_STEPS * B_CHUNKS, ITEMS)

#if PTX
#define LOCAL_ADDRESS(p) ((uint)(size_t)(p))
#define QUOTE(x) #x
#define TEXT(x) QUOTE(x)
#define END_COPIES() __asm__ volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(pending) \
  __asm__ volatile("cp.async.wait_group " TEXT(pending) ";" ::: "memory")
#if PARTS * COPY_UNITS == 1
#define COPY_B "cp.async.ca.shared.global [%0], [%1], 8, %2;"
#elif B_REUSED
#define COPY_B "cp.async.ca.shared.global [%0], [%1], 16, %2;"
#else
#define COPY_B "cp.async.cg.shared.global [%0], [%1], 16, %2;"
#endif

INLINE void copy_a(__local uint4 *to, const __global uint4 *from) {
  __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(LOCAL_ADDRESS(to)), "l"(from)
                   : "memory");
}

INLINE void copy_b(__local Words *to, const __global Words *from, bool exists) {
  const int bytes = exists ? 8 * PARTS * COPY_UNITS : 0;
  __asm__ volatile(COPY_B ::"r"(LOCAL_ADDRESS(to)), "l"(from), "r"(bytes) : "memory");
}
#else
#define END_COPIES()
#define AWAIT_COPIES(pending)

INLINE void copy_a(__local uint4 *to, const __global uint4 *from) { *to = *from; }

INLINE void copy_b(__local Words *to, const __global Words *from, bool exists) {
  for (int i = 0; i < COPY_UNITS; i++) to[i] = exists ? from[i] : (Words)0;
}
#endif

typedef struct {
  const __global uint4 *a;
  const __global Words *b[B_TURNS];
  __local uint4 *ring;
  uint slot;  // of the round that is being fetched
} Feed;

INLINE void copy_round(Sizes sizes, const Feed *feed, uint slot, uint round, uint item) {
  __local uint4 *to = feed->ring + slot * SLOT;
  EACH(turn, A_TURNS) {
    const uint index = turn * ITEMS + item, step = ROUND_STEPS > 1 ? index / A_STEP : 0;
    if (ROUND_STEPS * A_STEP % ITEMS && index >= ROUND_STEPS * A_STEP) continue;
    const __global uint4 *from = feed->a + (step * A_PACKED_STEP + index - step * A_STEP);
    copy_a(to + index, from + round * (ROUND_STEPS * A_PACKED_STEP));
  }
  EACH(turn, B_TURNS) {
    const uint index = turn * ITEMS + item;
    if (ROUND_STEPS * B_CHUNKS % ITEMS && index >= ROUND_STEPS * B_CHUNKS) continue;
    const uint step = round * ROUND_STEPS + (ROUND_STEPS > 1 ? index / B_CHUNKS : 0);
    const uint unit = 4 * step + item * COPY_UNITS % 4;
    copy_b((__local Words *)(to + ROUND_STEPS * A_STEP) + index * COPY_UNITS,
           feed->b[turn] + (EXISTS(unit) ? offset_of(sizes, unit) : 0), EXISTS(unit));
  }
}

INLINE void open_feed(Sizes sizes, Feed *feed, const __global element *a, const __global element *b,
                      Place at, __local float4 *memory) {
  feed->ring = (__local uint4 *)memory;
  feed->slot = 0;
  feed->a = (const __global uint4 *)a + at.copy_a * A_PACKED + at.tile_m / 16 * (PARTS * 32);
  EACH(turn, B_TURNS) {
    const uint column = at.tile_n + (turn * ITEMS + at.item) % B_CHUNKS / (4 / COPY_UNITS);
    const uint position = position_of(sizes, column_inside(sizes, column));
    feed->b[turn] = (const __global Words *)b + at.copy_b * B_PACKED + position * B_LANES;
  }
  EACH(slot, SLOTS) {
    if (slot < ROUNDS) copy_round(sizes, feed, slot, slot, at.item);
    END_COPIES();
  }
  AWAIT_COPIES(SLOTS - 1);
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Waits for `round`, and refills the slot of the one before, which every warp has now fetched.
INLINE void turn_feed(Sizes sizes, Feed *feed, Place at, uint round) {
  AWAIT_COPIES(SLOTS - 2);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (round + SLOTS - 1 < ROUNDS) copy_round(sizes, feed, feed->slot, round + SLOTS - 1, at.item);
  END_COPIES();
  feed->slot = feed->slot == SLOTS - 1 ? 0 : feed->slot + 1;
}

INLINE void fetch(Sizes sizes, Stage *stage, const Feed *feed, Place at, uint round, uint within) {
  const __local uint4 *from = feed->ring + feed->slot * SLOT;
  const __local uint4 *a = from + within * A_STEP + at.warp_m * WARP_M * PARTS * 2 + at.lane;
  const __local Words *b = (const __local Words *)(from + ROUND_STEPS * A_STEP + within * B_STEP);
  b += at.warp_n * WARP_N * 4 + at.lane;
  EACH(i, FRAGMENTS_M) EACH(part, PARTS) stage->a[i][part] = a[(i * PARTS + part) * 32];
  EACH(j, FRAGMENTS_N) stage->b[j] = b[32 * j];
}
