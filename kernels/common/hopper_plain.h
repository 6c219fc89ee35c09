// The body of hopper_product.h in plain OpenCL C. It is slow, and lets any device check the tiles,
// the maps, the packing and the stores.
typedef int Memory;
#define PRODUCT_MEMORY(name) __local Memory name

// The value that a round's copy would leave for element k of one of the tile's lines.
INLINE float copied(Map map, int side, int4 corner, int line, int k, int part) {
  const int4 within = IS_ACROSS(side)
                          ? (int4)(line, k, 0, 0)
                          : (int4)(k + part * ROUND_K, line % map.box.y,
                                   line / map.box.y % map.box.z, line / (map.box.y * map.box.z));
  const int4 at = corner + within * map.skips;
  if (within.w >= map.box.w || any(at < 0) || any(at >= map.extents)) return 0;
  const int4 steps = at * map.pitches;
  const operand bits = map.start[steps.x + steps.y + steps.z + steps.w];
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
    const int4 a = corner_of(sizes, 0, tile, round), b = corner_of(sizes, 1, tile, round);
    float fresh = 0;
    NO_UNROLL for (int product = 0; product < 2 * PARTS - 1; product++)
      NO_UNROLL for (int k = 0; k < SMALLER(ROUND_K, LINE_DEPTH); k++)
        fresh += copied(maps[0], 0, a, row, k, PARTS == 2 && product == 0) *
                 copied(maps[1], 1, b, column, k, product == 1);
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
