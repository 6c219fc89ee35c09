// The warps of hopper_pipeline.h that transpose or split floats which were not packed.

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
      arrive_if(IS_FIRST_LANE, BARRIER(converted, count));
    }
  }
}
