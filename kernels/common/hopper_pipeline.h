// The body of hopper_product.h on Hopper: one warp fills a ring of rounds, and the teams empty it.
//
// SLOTS  rounds in the ring
#include "hopper_unit.h"

#define SIDE_BYTES(side) (TILE_LINES(side) * 128 * PARTS)
#define SLOT_BYTES (SIDE_BYTES(0) + SIDE_BYTES(1))
#define SUMS (TILE_N / 2)
// Each warp passes 16 x 32 sums at a time through a strip, whose pitch spreads them over the banks.
#define STRIP_PITCH 40

typedef struct {
  uint4 ring[SLOTS * SLOT_BYTES / 16];
  uint drafts[2][32];
  float strips[4 * TEAMS][16 * STRIP_PITCH];
  ulong filled[SLOTS], emptied[SLOTS];
} Memory;
#define PRODUCT_MEMORY(name) __local Memory name __attribute__((aligned(1024)))
#define ADDRESS(object) ((uint)(size_t)&(object))

typedef struct { uint slot, parity; } Cursor;

INLINE void advance(Cursor *at) {
  if (++at->slot == SLOTS) at->slot = 0, at->parity ^= 1;
}

INLINE uint box_bytes(Map map) { return 128 * map.box.y * map.box.z * map.box.w; }

// Each work-group makes its own two maps, which spares a launch and any state between calls.
INLINE void open_maps(const Map *maps, const __global uint *published, __local Memory *memory) {
  const uint lane = get_local_id(0) % 32;
  UNROLL for (int side = 0; side < 2; side++) memory->drafts[side][lane] = 0;
  sync_warp();
  // Field by field: a choice between whole structures would put them in memory.
#define OWN(field) (lane ? b.field : a.field)
  const Map a = maps[0], b = maps[1];
  const Map own = {OWN(start), OWN(extents), OWN(pitches), OWN(box), OWN(skips)};
  if (lane < 2) write_map(ADDRESS(memory->drafts[lane]), own);
  sync_warp();
  UNROLL for (int side = 0; side < 2; side++)
    publish_map(published + 32 * side, ADDRESS(memory->drafts[side]));
  UNROLL for (int side = 0; side < 2; side++) acquire_map(published + 32 * side);
}

INLINE void fill_ring(Sizes sizes, const Map *maps, const __global uint *published,
                      __local Memory *memory) {
  const uint bytes = boxes_of(0) * box_bytes(maps[0]) + boxes_of(1) * box_bytes(maps[1]);
  Cursor at = {0, 1};
  NO_UNROLL EACH_TASK(task) {
    const Tile tile = find_tile(sizes, task);
    NO_UNROLL for (int round = tile.first_round; round < tile.end_round; round++, advance(&at)) {
      const uint filled = ADDRESS(memory->filled[at.slot]);
      await(ADDRESS(memory->emptied[at.slot]), at.parity);
      expect_bytes(filled, bytes);
      UNROLL for (int side = 0; side < 2; side++) {
        const uint to = ADDRESS(memory->ring) + at.slot * SLOT_BYTES + side * SIDE_BYTES(0);
        const int4 corner = corner_of(sizes, side, tile, round);
        UNROLL for (int box = 0; box < boxes_of(side); box++)
          copy_box(to + box * (SIDE_BYTES(side) / boxes_of(side)), published + 32 * side,
                   next_box(corner, box), filled);
      }
    }
  }
}

// The small products come first: low by high, high by low, high by high.
INLINE void start_round(float sums[BLOCKS][SUMS], uint slot, uint team, bool keep) {
  BEGIN_PRODUCTS();
  UNROLL for (int product = 0; product < 2 * PARTS - 1; product++)
    UNROLL for (int step = 0; step < 4; step++)
      UNROLL for (int block = 0; block < BLOCKS; block++) {
        const uint rows = (PARTS == 2 && product == 0) * TILE_M + (team * BLOCKS + block) * 64;
        const uint columns = TILE_M * PARTS + (product == 1) * TILE_N;
        start_product(sums[block], describe(slot + 128 * rows, step, A_ACROSS),
                      describe(slot + 128 * columns, step, B_ACROSS), keep || product || step);
      }
  END_PRODUCTS();
}

INLINE void release(__local Memory *memory, uint slot) {
  if (get_local_id(0) % 32 == 0) arrive(ADDRESS(memory->emptied[slot]));
}

INLINE void sum_tile(float sums[BLOCKS][SUMS], Tile tile, Cursor *at, __local Memory *memory) {
  const uint team = get_local_id(0) / 128;
  UNROLL for (int block = 0; block < BLOCKS; block++)
    UNROLL for (int i = 0; i < SUMS; i++) sums[block][i] = 0;
  uint busy = 0;
  int round = tile.first_round;
  NO_UNROLL do {
    const uint slot = ADDRESS(memory->ring) + at->slot * SLOT_BYTES;
    await(ADDRESS(memory->filled[at->slot]), at->parity);
#if PARTS == 2
    // The unit rounds its sums towards zero, so each round's are added outside it.
    float fresh[BLOCKS][SUMS];
    start_round(fresh, slot, team, false);
    AWAIT_PRODUCTS(0);
    release(memory, at->slot);
    UNROLL for (int block = 0; block < BLOCKS; block++) {
      pin(fresh[block]);
      UNROLL for (int i = 0; i < SUMS; i++) sums[block][i] += fresh[block][i];
    }
#else
    start_round(sums, slot, team, true);
    AWAIT_PRODUCTS(1);
    if (round > tile.first_round) release(memory, busy);
    busy = at->slot;
#endif
    advance(at);
  } while (++round < tile.end_round);
#if PARTS == 1
  AWAIT_PRODUCTS(0);
  UNROLL for (int block = 0; block < BLOCKS; block++) pin(sums[block]);
  release(memory, busy);
#endif
}

// Item 4 g + q of a warp holds columns 2 q and 2 q + 1 of every eight, for rows g and g + 8.
INLINE void store_block(Sizes sizes, Result result, __global float *partial, uint task, Tile tile,
                        const float *sums, int first_row, __local float *strip) {
  const uint lane = get_local_id(0) % 32, across = 32 / C_WIDTH;
  UNROLL for (int first = 0; first < TILE_N; first += 32) {
    UNROLL for (int i = 0; i < 16; i += 2) {
      __local float *to = strip + (lane / 4 + i % 4 * 4) * STRIP_PITCH + i / 4 * 8 + lane % 4 * 2;
      const int at = first / 2 + i;
      if (at < SUMS) *(__local float2 *)to = (float2)(sums[at], sums[at + 1]);
    }
    sync_warp();
#pragma unroll 4
    for (int turn = 0; turn < 16 / C_WIDTH; turn++) {
      const int row = turn * C_WIDTH + lane / across, column = lane % across * C_WIDTH;
      if (first + 32 <= TILE_N || first + column < TILE_N)
        finish(sizes, result, partial, task, tile, first_row + row, first + column,
               *(const __local VECTOR(C_WIDTH) *)(strip + row * STRIP_PITCH + column));
    }
    sync_warp();
  }
}

INLINE void run_tasks(Sizes sizes, const Map *maps, __global uint *scratch, Result result,
                      __global float *partial, __local Memory *memory) {
  const uint item = get_local_id(0), warp = item / 32;
  const __global uint *published =
      (const __global uint *)ROUND_UP((ulong)scratch, 128) + 64 * get_group_id(0);
  if (item < SLOTS) {
    open_barrier(ADDRESS(memory->filled[item]), 1);
    open_barrier(ADDRESS(memory->emptied[item]), 4 * TEAMS);
    show_barriers_to_copies();
  }
  if (warp == 4 * TEAMS) open_maps(maps, published, memory);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (warp == 4 * TEAMS) {
    if (item % 32 == 0) fill_ring(sizes, maps, published, memory);
    return;
  }
  Cursor at = {0, 0};
  NO_UNROLL EACH_TASK(task) {
    const Tile tile = find_tile(sizes, task);
    float sums[BLOCKS][SUMS];
    sum_tile(sums, tile, &at, memory);
    UNROLL for (int block = 0; block < BLOCKS; block++)
      store_block(sizes, result, partial, task, tile, sums[block],
                  (warp / 4 * BLOCKS + block) * 64 + warp % 4 * 16, memory->strips[warp]);
  }
}
