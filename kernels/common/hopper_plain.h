// The body of hopper_product.h in plain OpenCL C. It is slow, and lets any device check the tiles,
// the maps, the packing and the stores.
typedef int Memory;
#define PRODUCT_MEMORY(name) __local Memory name

// What a round's copy would bring of one of the tile's lines: `count` elements, and then zeros.
typedef struct { const __global operand *start; int step, count; } Line;

INLINE Line copied(Map map, int side, int4 corner, int line, int part) {
  const int4 within = IS_ACROSS(side)
                          ? (int4)(line, 0, 0, 0)
                          : (int4)(part * ROUND_K, line % map.box.y, line / map.box.y % map.box.z,
                                   line / (map.box.y * map.box.z));
  const int4 at = corner + within * map.skips, steps = at * map.pitches, left = map.extents - at;
  const bool is_inside = within.w < map.box.w && all(at >= 0 && left > 0);
  const Line found = {map.start + (is_inside ? steps.x + steps.y + steps.z + steps.w : 0),
                      IS_ACROSS(side) ? map.pitches.y : map.pitches.x,
                      is_inside ? min(ROUND_K, IS_ACROSS(side) ? left.y : left.x) : 0};
  return found;
}

INLINE float value_of(Line line, int k) {
  if (k >= line.count) return 0;
  const operand bits = line.start[k * line.step];
#if UNIT == 2
  return as_float(to_tf32(as_float(bits)));
#elif FORMAT_IS(fp16)
  return vload_half(0, (const __private half *)&bits);
#else
  return as_float((uint)bits << 16);
#endif
}

float one_sum(Sizes sizes, const Map *maps, Tile tile, int row, int column) {
  float sum = 0;
  NO_UNROLL for (int round = tile.first_round; round < tile.end_round; round++) {
    const int4 down = corner_of(sizes, 0, tile, round), across = corner_of(sizes, 1, tile, round);
    float fresh = 0;
    NO_UNROLL for (int product = 0; product < 2 * PARTS - 1; product++) {
      const Line a = copied(maps[0], 0, down, row, PARTS == 2 && product == 0);
      const Line b = copied(maps[1], 1, across, column, product == 1);
      const int depth = min((int)LINE_DEPTH, max(a.count, b.count));
      NO_UNROLL for (int k = 0; k < depth; k++) fresh += value_of(a, k) * value_of(b, k);
    }
    sum += fresh;
  }
  return sum;
}

INLINE void run_tasks(Sizes sizes, const Map *maps, __global uint *scratch, Result result,
                      __global float *partial, __local Memory *memory) {
  EACH_TASK(task) {
    const Tile tile = find_tile(sizes, task);
    for (int at = get_local_id(0) * C_WIDTH; at < TILE_M * TILE_N; at += ITEMS * C_WIDTH) {
      float sums[C_WIDTH];
      NO_UNROLL for (int i = 0; i < C_WIDTH; i++)
        sums[i] = one_sum(sizes, maps, tile, at / TILE_N, at % TILE_N + i);
      finish(sizes, result, partial, task, tile, at / TILE_N, at % TILE_N, PACK(C_WIDTH, sums));
    }
  }
}
