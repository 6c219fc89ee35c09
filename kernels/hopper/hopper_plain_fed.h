// The part of hopper_plain.h for an A that is fed. It fills and reads a real buffer.
#define OWN_STORES CEIL_DIV(STORES(TILE_M), ITEMS)

// A step of a line, in the order of K.
INLINE void read_step(const __local uchar *buffer, uint line, int step, operand *to) {
  NO_UNROLL for (uint q = 0; q < 4; q++) {
#if DECODES
    const uint2 words =
        decode_step(load_codes(buffer, line, step - step % CODE_STEPS), step % CODE_STEPS, q);
#else
    const __local uint *from = (const __local uint *)(buffer + LINE_START(line)) + 8 * (step % 4);
    const uint2 words = (uint2)(from[q], from[q + 4]);
#endif
    if (UNIT == 2) to[q] = words.x, to[q + 4] = words.y;
    else to[2 * q] = words.x, to[2 * q + 1] = words.x >> 16;
    if (UNIT == 4) to[2 * q + 8] = words.y, to[2 * q + 9] = words.y >> 16;
  }
}

INLINE float round_sum(Sizes sizes, Map map, Tile tile, int round, int row, int column,
                       const __local uchar *buffer) {
  const int4 corner = corner_of(sizes, 1, tile, round);
  const Line high = copied(map, 1, corner, column % SECTION_N, 0);
  const Line low = copied(map, 1, corner, column % SECTION_N, PARTS - 1);
  const uint line = line_of(sizes, tile, row) + shift_of(sizes, 0, round);
  float sum = 0;
  NO_UNROLL for (int step = 0; step < STEPS; step++) {
    if (step * SECTIONS / 4 != column / SECTION_N) continue;
    operand a[4 * UNIT];
    read_step(buffer, line, round % A_TURNS * 4 + step, a);
    NO_UNROLL for (int i = 0, k = 4 * UNIT * step; i < 4 * UNIT; i++, k++) {
#if PARTS == 2
      const float upper = as_float(a[i] & TF32_BITS), lower = as_float(low_part(a[i]) & TF32_BITS);
      sum += lower * value_of(high, k) + upper * value_of(low, k) + upper * value_of(high, k);
#else
      sum += value_from(a[i], 0) * value_of(high, k);
#endif
    }
  }
  return sum;
}

INLINE void add_round(Sizes sizes, Map map, Tile tile, int round, float sums[OWN_STORES][C_WIDTH],
                      const __local uchar *buffer) {
  NO_UNROLL for (int own = 0, at = get_local_id(0); at < STORES(TILE_M); own++, at += ITEMS) {
    const int2 first = store_at(at, TILE_M);
    NO_UNROLL for (int i = 0; i < C_WIDTH && exists(sizes, tile, first.x, first.y); i++)
      sums[own][i] += round_sum(sizes, map, tile, round, first.x + C_ALONG_M * i,
                                first.y + !C_ALONG_M * i, buffer);
  }
}

INLINE void run_tasks(Sizes sizes, Source source, const Map *maps, __global uint *scratch,
                      Result result, __global float *partial, __local Memory *memory) {
  __local uchar *buffer = (__local uchar *)memory->buffer;
  NO_UNROLL EACH_TASK(task) {
    const Tile tile = find_tile(sizes, task);
    if (ONLY_HELPS(tile)) continue;
    float sums[OWN_STORES][C_WIDTH] = {{0}};
    EACH_PART(back, tile) {
      const Tile part = part_of(sizes, tile, back);
      NO_UNROLL for (int round = part.first_round; round < part.end_round; round += A_TURNS) {
        NO_UNROLL for (uint at = get_local_id(0); at < FEED_TASKS; at += ITEMS)
          feed(sizes, source, part, round, at, buffer);
        barrier(CLK_LOCAL_MEM_FENCE);
        NO_UNROLL for (int turn = 0; turn < A_TURNS; turn++)
          add_round(sizes, maps[1], part, round + turn, sums, buffer);
        barrier(CLK_LOCAL_MEM_FENCE);
      }
    }
    NO_UNROLL for (int own = 0, at = get_local_id(0); at < STORES(TILE_M); own++, at += ITEMS) {
      const int2 first = store_at(at, TILE_M);
      float total = 0;
      for (int i = 0; i < C_WIDTH; i++) total += sums[own][i];
      if (!isfinite(total)) store_direct_sums(sizes, source, result, tile, first);
      else store_sums(sizes, result, partial, task, tile, first.x, first.y, sums[own]);
    }
  }
}
