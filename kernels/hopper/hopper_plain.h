// The body of hopper_product.h in plain OpenCL C. It is slow, and lets any device check the tiles,
// the maps, the packing and the stores.
typedef struct { uint4 buffer[FEEDERS ? FEED_BYTES / 16 : 1]; } Memory;
#define PRODUCT_MEMORY(name) __local Memory name

// Where a line of the box at `corner` starts in the array.
INLINE int4 line_of_box(Map map, int4 corner, int line) {
  const int4 within = (int4)(0, line % map.box.y, line / map.box.y % map.box.z,
                             line / (map.box.y * map.box.z));
  return within.w < map.box.w ? corner + within * map.skips : (int4)-1;
}

// -1 outside the array.
INLINE int index_of(Map map, int4 at) {
  const int4 steps = at * map.pitches;
  return all(at >= 0 && at < map.extents) ? steps.x + steps.y + steps.z + steps.w : -1;
}

// What a round would hold of one of the tile's lines: `count` elements, and then zeros. `part` is
// -1 if they need no splitting.
typedef struct { const __global operand *start; int step, count, part; } Line;

INLINE Line copied(Map map, int side, int4 corner, int line, int part) {
  const int4 at = IS_ACROSS(side) ? corner + (int4)(line, 0, 0, 0)
                                  : line_of_box(map, next_box(corner, part && IS_PACKED(side)), line);
  const int index = index_of(map, at);
  const int4 left = map.extents - at;
  const Line found = {(const __global operand *)map.start + max(0, index),
                      IS_ACROSS(side) ? map.pitches.y : map.pitches.x,
                      index < 0 ? 0 : min(ROUND_K, IS_ACROSS(side) ? left.y : left.x),
                      IS_CONVERTED(side) ? part : -1};
  return found;
}

INLINE float value_from(operand bits, int part) {
#if FORMAT_IS(tf32)
  return as_float(to_tf32(as_float(bits)));
#elif FORMAT_IS(tf32x3)
  const uint2 parts = split_tf32(as_float(bits));
  return as_float(part < 0 ? bits : part ? parts.y : parts.x);
#elif FORMAT_IS(fp16)
  return vload_half(0, (const __private half *)&bits);
#else
  return as_float((uint)bits << 16);
#endif
}

INLINE float value_of(Line line, int k) {
  return k < line.count ? value_from(line.start[k * line.step], line.part) : 0;
}

#if STRIPS
// What the copy engine would store of two neighbouring sums.
INLINE void send_pair(Sizes sizes, Result result, Tile tile, int row, int column, float2 sums) {
  const Map map = result_map(sizes, result);
  const int4 corner = result_corner(sizes, tile, row / 16 * 16) + (int4)(column, 0, 0, 0);
  const int index = index_of(map, line_of_box(map, corner, row % 16));
  if (index >= 0)
    STORE_ALIGNED(2, finish_pair(sizes, result, corner.x, sums), (__global storage *)map.start + index);
}
#endif

INLINE void store_sums(Sizes sizes, Result result, __global float *partial, uint task, Tile tile,
                       int row, int column, const float *sums) {
#if STRIPS
  for (int i = 0; i < C_WIDTH; i += 2)
    send_pair(sizes, result, tile, row, column + i, pack2(sums + i));
#else
  finish(sizes, result, partial, task, tile, row, column, PACK(C_WIDTH, sums));
#endif
}

// No work-group can wait for another here, so the one that ends a sum does its helpers' parts.
INLINE Tile part_of(Sizes sizes, Tile tile, uint back) {
#if SHARE > 1
  if (back) return find_tile(sizes, helping_task(sizes, back));
#endif
  return tile;
}
#define EACH_PART(back, tile) NO_UNROLL for (uint back = 0; back <= (tile).helpers; back++)

#if FEEDERS
#include "hopper_plain_fed.h"
#else
float one_sum(Sizes sizes, const Map *maps, Tile tile, int row, int column) {
  float sum = 0;
  NO_UNROLL for (int round = tile.first_round; round < tile.end_round; round++) {
    const int4 down = corner_of(sizes, 0, tile, round), across = corner_of(sizes, 1, tile, round);
    float fresh = 0;
    NO_UNROLL for (int product = 0; product < 2 * PARTS - 1; product++) {
      const Line a = copied(maps[0], 0, down, row + shift_of(sizes, 0, round),
                            PARTS == 2 && !product);
      const Line b = copied(maps[1], 1, across, column + shift_of(sizes, 1, round), product == 1);
      const int depth = min((int)LINE_DEPTH, max(a.count, b.count));
      NO_UNROLL for (int k = 0; k < depth; k++) fresh += value_of(a, k) * value_of(b, k);
    }
    sum += fresh;
  }
  return sum;
}

INLINE void run_tasks(Sizes sizes, Source source, const Map *maps, __global uint *scratch,
                      Result result, __global float *partial, __local Memory *memory) {
  EACH_TASK(task) {
    const Tile tile = find_tile(sizes, task);
    if (ONLY_HELPS(tile)) continue;
    for (int at = get_local_id(0) * C_WIDTH; at < TILE_M * TILE_N; at += ITEMS * C_WIDTH) {
      float sums[C_WIDTH] = {0};
      EACH_PART(back, tile) NO_UNROLL for (int i = 0; i < C_WIDTH; i++)
        sums[i] += one_sum(sizes, maps, part_of(sizes, tile, back), at / TILE_N, at % TILE_N + i);
      store_sums(sizes, result, partial, task, tile, at / TILE_N, at % TILE_N, sums);
    }
  }
}
#endif
