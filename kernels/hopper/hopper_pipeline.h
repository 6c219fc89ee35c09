// The body of hopper_product.h on Hopper: one warp fills a ring of rounds, others convert what was
// not packed or feed A, and the teams empty it.
//
// SLOTS                             rounds in the ring
// TEAM_REGISTERS, HELPER_REGISTERS  unless 0, the other warps leave the teams their spare registers
#include "hopper_unit.h"

// Each side has its own buffers: one for each copy that the ring's rounds can be reading.
#define BUFFERS(side) (CEIL_DIV(SLOTS - 1, TURNS(side)) + 1)
#define BUFFER_BYTES(side) (IS_FED(side) ? FEED_BYTES : COPY_LINES(side) * 128 * PARTS)
#define SIDE_BYTES(side) (BUFFERS(side) * BUFFER_BYTES(side))
#define SUMS (TILE_N / 2)
#define MAPS (STRIPS ? 3 : 2)
// Without STRIPS, a warp passes 16 x 32 sums at a time through rows that spread over the banks.
#define SUMS_PITCH 40

typedef struct {
  uint4 ring[(SIDE_BYTES(0) + SIDE_BYTES(1)) / 16];
  float outgoing[4 * TEAMS][STRIPS ? 512 * STRIPS : C_ALONG_M ? 32 : 16 * SUMS_PITCH];
  uint drafts[MAPS][32];
  ulong filled[SLOTS], converted[SLOTS], emptied[SLOTS], fed[SLOTS], freed[SLOTS];
} Memory;
#define PRODUCT_MEMORY(name) __local Memory name __attribute__((aligned(1024)))
#define ADDRESS(object) ((uint)(size_t)&(object))

// Each warp counts the rounds of all its tiles, and that `count` says where a round lies.
#define BARRIER(name, count) ADDRESS(memory->name[(count) % SLOTS])
#define PARITY(count) ((count) / SLOTS % 2)
#define IS_COPIED(side, count) (!IS_FED(side) && (count) % TURNS(side) == 0)

INLINE __local uint4 *buffer_of(__local Memory *memory, int side, uint count) {
  return memory->ring +
         (side * SIDE_BYTES(0) + count / TURNS(side) % BUFFERS(side) * BUFFER_BYTES(side)) / 16;
}

// Each work-group makes its own maps, which spares a launch and any state between calls.
INLINE void open_map(Map map, int index, const __global uint *published, __local Memory *memory) {
  const uint lane = get_local_id(0) % 32, draft = ADDRESS(memory->drafts[index]);
  memory->drafts[index][lane] = 0;
  sync_warp();
  if (lane == 0)
    write_map(draft, map, index < 2 ? sizeof(operand) : PRECISION / 8, index < 2 && FORMAT_IS(tf32));
  sync_warp();
  publish_map(published + 32 * index, draft);
}

INLINE void fill_ring(Sizes sizes, const Map *maps, const __global uint *published,
                      __local Memory *memory) {
  uint bytes[2], count = 0;
  UNROLL for (int side = 0; side < 2; side++) {
    bytes[side] = boxes_of(side) * 128 * maps[side].box.y * maps[side].box.z * maps[side].box.w;
    if (!IS_FED(side)) acquire_map(published + 32 * side);
  }
  NO_UNROLL EACH_TASK(task) {
    const Tile tile = find_tile(sizes, task);
    NO_UNROLL for (int round = tile.first_round; round < tile.end_round; round++, count++) {
      await(BARRIER(emptied, count), !PARITY(count));
      expect_bytes(BARRIER(filled, count),
                   IS_COPIED(0, count) * bytes[0] + IS_COPIED(1, count) * bytes[1]);
      UNROLL for (int side = 0; side < 2; side++) {
        if (!IS_COPIED(side, count)) continue;
        const uint to = ADDRESS(*buffer_of(memory, side, count));
        const int4 corner = corner_of(sizes, side, tile, round);
        UNROLL for (int box = 0; box < boxes_of(side); box++)
          copy_box(to + 128 * box * (IS_ACROSS(side) ? ROUND_K : COPY_LINES(side)),
                   published + 32 * side, next_box(corner, box), BARRIER(filled, count));
      }
    }
  }
}

INLINE void await_round(uint count, __local Memory *memory) {
  await(CONVERTERS ? BARRIER(converted, count) : BARRIER(filled, count), PARITY(count));
}

INLINE void release_if(bool holds, uint count, __local Memory *memory) {
  arrive_if(holds & IS_FIRST_LANE, BARRIER(emptied, count));
}

#define EACH_SUM \
  UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int i = 0; i < SUMS; i++)

#include "hopper_converting.h"
#if FEEDERS
#include "hopper_sums_fed.h"
#else
#include "hopper_sums_copied.h"
#endif
#if SHARE > 1
#include "hopper_sharing.h"
#endif
#include "hopper_results.h"

INLINE void open_ring(Sizes sizes, const Map *maps, Result result, const __global uint *published,
                      __local Memory *memory) {
  const uint warp = get_local_id(0) / 32, lane = get_local_id(0) % 32;
  if (warp == 3 && lane < SLOTS) {
    open_barrier(ADDRESS(memory->filled[lane]), 1);
    if (CONVERTERS) open_barrier(ADDRESS(memory->converted[lane]), CONVERTERS);
    open_barrier(ADDRESS(memory->emptied[lane]), 4 * TEAMS);
    if (FEEDERS) open_barrier(ADDRESS(memory->fed[lane]), FEEDERS);
    if (FEEDERS) open_barrier(ADDRESS(memory->freed[lane]), 4 * TEAMS);
    show_writes();
  }
  // Feeders need no maps, so they start while those are made.
  if (FEEDERS) barrier(CLK_LOCAL_MEM_FENCE);
  if (warp == 0 && !FEEDERS) open_map(maps[0], 0, published, memory);
  if (warp == (FEEDERS ? 4 * TEAMS : 1)) open_map(maps[1], 1, published, memory);
#if STRIPS
  if (warp == 2) open_map(result_map(sizes, result), 2, published, memory);
#endif
  if (!FEEDERS) barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

INLINE void run_tasks(Sizes sizes, Source source, const Map *maps, __global uint *scratch,
                      Result result, __global float *partial, __local Memory *memory) {
  const uint item = get_local_id(0), warp = item / 32;
  const __global uint *published =
      (const __global uint *)ROUND_UP((ulong)scratch, 128) + 96 * get_group_id(0);
  open_ring(sizes, maps, result, published, memory);
  if (warp >= 4 * TEAMS) {
    const uint helper = warp - 4 * TEAMS;
    SET_REGISTERS(dec, HELPER_REGISTERS);
    if (helper == 0) {
      if (item % 32 == 0) fill_ring(sizes, maps, published, memory);
    } else if (helper <= CONVERTERS) {
      convert_ring(sizes, helper - 1, memory);
    } else {
#if FEEDERS
      feed_ring(sizes, source, item - 32 * (4 * TEAMS + 1 + CONVERTERS), memory);
#endif
    }
    return;
  }
  SET_REGISTERS(inc, TEAM_REGISTERS);
  if (FEEDERS && STRIPS) sync_teams();
  if (STRIPS && item % 32 == 0) acquire_map(published + 64);
  uint count = 0, turn = 0;
  NO_UNROLL EACH_TASK(task) {
    const Tile tile = find_tile(sizes, task);
    float sums[BLOCKS][SUMS];
    EACH_SUM sums[block][i] = 0;
    const uint first = count;
    count += tile.end_round - tile.first_round;
    sum_tile(sizes, tile, sums, first, count, memory);
#if SHARE > 1
    if (ONLY_HELPS(tile)) {
      send_sums(sums, partial);
      continue;
    }
    add_sent_sums(sums, partial, tile.helpers);
#endif
#if FEEDERS
    if (redo_extremes(sizes, source, result, tile, sums)) continue;
#endif
#if C_ALONG_M
    store_runs(sizes, result, tile, sums);
#else
    UNROLL for (int block = 0; block < BLOCKS; block++) {
      const int row = FEEDERS ? (warp * BLOCKS + block) * 16
                              : (warp / 4 * BLOCKS + block) * 64 + warp % 4 * 16;
#if STRIPS
      send_block(sizes, result, published + 64, result_corner(sizes, tile, row), sums[block],
                 (__local uchar *)memory->outgoing[warp], &turn);
#else
      store_block(sizes, result, partial, task, tile, sums[block], row, memory->outgoing[warp]);
#endif
    }
#endif
  }
  if (STRIPS && item % 32 == 0) AWAIT_STORES(0);
}
