// The body of hopper_product.h on Hopper: one warp fills a ring of rounds, others convert what was
// not packed, and the teams empty it.
//
// SLOTS  rounds in the ring
#include "hopper_unit.h"

// Each side has its own buffers: one for each copy that the ring's rounds can be reading.
#define BUFFERS(side) (CEIL_DIV(SLOTS - 1, TURNS(side)) + 1)
#define BUFFER_BYTES(side) (COPY_LINES(side) * 128 * PARTS)
#define SIDE_BYTES(side) (BUFFERS(side) * BUFFER_BYTES(side))
#define SUMS (TILE_N / 2)
// For split formats, the rounds whose sum stays in the units. They idle while a lone team adds it.
#define CHAIN (TEAMS == 1 ? 3 : 1)
#define MAPS (STRIPS ? 3 : 2)
// Without STRIPS, a warp passes 16 x 32 sums at a time through rows that spread over the banks.
#define SUMS_PITCH 40

typedef struct {
  uint4 ring[(SIDE_BYTES(0) + SIDE_BYTES(1)) / 16];
  float outgoing[4 * TEAMS][STRIPS ? 512 * STRIPS : 16 * SUMS_PITCH];
  uint drafts[MAPS][32];
  ulong filled[SLOTS], converted[SLOTS], emptied[SLOTS];
} Memory;
#define PRODUCT_MEMORY(name) __local Memory name __attribute__((aligned(1024)))
#define ADDRESS(object) ((uint)(size_t)&(object))

// Each warp counts the rounds of all its tiles, and that `count` says where a round lies.
#define BARRIER(name, count) ADDRESS(memory->name[(count) % SLOTS])
#define PARITY(count) ((count) / SLOTS % 2)
#define IS_COPIED(side, count) ((count) % TURNS(side) == 0)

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
    acquire_map(published + 32 * side);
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

// For a line that may hold a number which is huge or not finite.
INLINE void split_carefully(__local uint *high, __local uint *low) {
  NO_UNROLL for (int k = 0; k < 32; k++) {
    const uint2 parts = split_tf32(as_float(high[k]));
    high[k] = parts.x, low[k] = parts.y;
  }
}

// A warp takes 32 lines, one for each item. Lines that lie across are transposed where they are.
INLINE void convert_lines(__local uint4 *lines, int side, uint first) {
  const uint lane = get_local_id(0) % 32;
  if (COPY_LINES(side) % 32 && first + lane >= COPY_LINES(side)) return;
  const __local uint *square = (const __local uint *)(lines + 8 * first);
  __local uint4 *line = lines + 8 * (first + lane);
  uint4 runs[8];
#define AT(k) square[32 * (k) + (lane ^ (k) % 8 * 4)]
  UNROLL for (int i = 0; i < 8; i++)
    runs[i] = IS_ACROSS(side) ? (uint4)(AT(4 * i), AT(4 * i + 1), AT(4 * i + 2), AT(4 * i + 3))
                              : line[i ^ lane % 8];
  if (IS_ACROSS(side)) sync_warp();
  UNROLL for (int i = 0; i < 8; i++) {
    if (IS_ACROSS(side)) line[i ^ lane % 8] = runs[i];
    if (PARTS == 2)
      line[8 * COPY_LINES(side) + (i ^ lane % 8)] = (uint4)(
          low_part(runs[i].x), low_part(runs[i].y), low_part(runs[i].z), low_part(runs[i].w));
  }
  if (PARTS == 1) return;
  float4 squares = 0;
  UNROLL for (int i = 0; i < 8; i++) squares += as_float4(runs[i]) * as_float4(runs[i]);
  if (!isfinite(squares.x + squares.y + squares.z + squares.w)) {
    ASM("" ::: "memory");  // the line was written as vectors
    split_carefully((__local uint *)line, (__local uint *)(line + 8 * COPY_LINES(side)));
  }
}

INLINE void convert_ring(Sizes sizes, uint converter, __local Memory *memory) {
  uint count = 0;
  NO_UNROLL EACH_TASK(task) {
    const Tile tile = find_tile(sizes, task);
    NO_UNROLL for (int round = tile.first_round; round < tile.end_round; round++, count++) {
      await(BARRIER(filled, count), PARITY(count));
      UNROLL for (int side = 0; side < 2; side++) {
        if (!IS_CONVERTED(side) || !IS_COPIED(side, count)) continue;
        // From opposite ends, so that no warp gets the odd lines of both sides.
        uint first = 32 * (side ? CONVERTERS - 1 - converter : converter);
        NO_UNROLL for (; first < COPY_LINES(side); first += 32 * CONVERTERS)
          convert_lines(buffer_of(memory, side, count), side, first);
      }
      show_writes();
      sync_warp();
      if (get_local_id(0) % 32 == 0) arrive(BARRIER(converted, count));
    }
  }
}

// The small products come first: low by high, high by low, high by high.
INLINE void start_round(float sums[BLOCKS][SUMS], uint count, bool keep, __local Memory *memory) {
  const uint first_row = (uint)get_local_id(0) / 128 * BLOCKS * 64;
  const uint a = ADDRESS(*buffer_of(memory, 0, count)) + 128 * (shift_of(0, count) + first_row);
  const uint b = ADDRESS(*buffer_of(memory, 1, count)) + 128 * shift_of(1, count);
  await(CONVERTERS ? BARRIER(converted, count) : BARRIER(filled, count), PARITY(count));
  BEGIN_PRODUCTS();
  UNROLL for (int product = 0; product < 2 * PARTS - 1; product++)
    UNROLL for (int step = 0; step < 4; step++)
      UNROLL for (int block = 0; block < BLOCKS; block++) {
        const uint rows = (PARTS == 2 && product == 0) * COPY_LINES(0) + block * 64;
        const uint columns = (product == 1) * COPY_LINES(1);
        start_product(sums[block], describe(a + 128 * rows, step, A_ACROSS && UNIT == 4),
                      describe(b + 128 * columns, step, B_ACROSS && UNIT == 4),
                      keep || product || step);
      }
  END_PRODUCTS();
}

INLINE void release(uint count, __local Memory *memory) {
  if (get_local_id(0) % 32 == 0) arrive(BARRIER(emptied, count));
}

// The sums of the rounds from `first` up to `end`, which is later.
INLINE void sum_rounds(float sums[BLOCKS][SUMS], uint first, uint end, __local Memory *memory) {
  uint count = first;
  NO_UNROLL do {
    start_round(sums, count, count != first, memory);
    AWAIT_PRODUCTS(1);
    if (count != first) release(count - 1, memory);
  } while (++count != end);
  AWAIT_PRODUCTS(0);
  UNROLL for (int block = 0; block < BLOCKS; block++) pin(sums[block]);
  release(end - 1, memory);
}

#define EACH_SUM \
  UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int i = 0; i < SUMS; i++)

INLINE void sum_tile(float sums[BLOCKS][SUMS], uint first, uint end, __local Memory *memory) {
  EACH_SUM sums[block][i] = 0;
#if PARTS == 1
  sum_rounds(sums, first, end, memory);
#else
  // The units round their sums towards zero, so only short ones stay inside them.
  float fresh[BLOCKS][SUMS];
  EACH_SUM fresh[block][i] = 0;
  NO_UNROLL for (; first < end; first += CHAIN) {
    sum_rounds(fresh, first, min(first + CHAIN, end), memory);
    EACH_SUM sums[block][i] += fresh[block][i];
  }
#endif
}

#include "hopper_results.h"

INLINE void run_tasks(Sizes sizes, const Map *maps, __global uint *scratch, Result result,
                      __global float *partial, __local Memory *memory) {
  const uint item = get_local_id(0), warp = item / 32;
  const __global uint *published =
      (const __global uint *)ROUND_UP((ulong)scratch, 128) + 96 * get_group_id(0);
  if (warp == 0) open_map(maps[0], 0, published, memory);
  if (warp == 1) open_map(maps[1], 1, published, memory);
  if (warp == 2 && STRIPS) open_map(result_map(sizes, result), MAPS - 1, published, memory);
  if (warp == 3 && item % 32 < SLOTS) {
    open_barrier(ADDRESS(memory->filled[item % 32]), 1);
    if (CONVERTERS) open_barrier(ADDRESS(memory->converted[item % 32]), CONVERTERS);
    open_barrier(ADDRESS(memory->emptied[item % 32]), 4 * TEAMS);
    show_writes();
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (warp >= 4 * TEAMS) {
    if (item == 128 * TEAMS) fill_ring(sizes, maps, published, memory);
    if (CONVERTERS && warp > 4 * TEAMS) convert_ring(sizes, warp - 4 * TEAMS - 1, memory);
    return;
  }
  if (STRIPS && item % 32 == 0) acquire_map(published + 64);
  uint count = 0, turn = 0;
  NO_UNROLL EACH_TASK(task) {
    const Tile tile = find_tile(sizes, task);
    float sums[BLOCKS][SUMS];
    const uint first = count;
    count += tile.end_round - tile.first_round;
    sum_tile(sums, first, count, memory);
    UNROLL for (int block = 0; block < BLOCKS; block++) {
      const int row = (warp / 4 * BLOCKS + block) * 64 + warp % 4 * 16;
#if STRIPS
      send_block(sizes, result, published + 64, result_corner(sizes, tile, row), sums[block],
                 (__local uchar *)memory->outgoing[warp], &turn);
#else
      store_block(sizes, result, partial, task, tile, sums[block], row, memory->outgoing[warp]);
#endif
    }
  }
  if (STRIPS && item % 32 == 0) AWAIT_STORES(0);
}
