// How hopper_pipeline.h feeds A (hopper_feeding.h), and how its teams then sum a tile.
//
// A's buffers have barriers of their own, so that a whole buffer's rounds hide the filling of the
// next.
#define FEED_BARRIER(name, count) ADDRESS(memory->name[(count) / A_TURNS % BUFFERS(0)])
#define FEED_PARITY(count) ((count) / A_TURNS / BUFFERS(0) % 2)
#define FEED_ITEMS (32 * FEEDERS)

INLINE void feed_ring(Sizes sizes, Source source, uint first, __local Memory *memory) {
  uint count = 0;
  NO_UNROLL EACH_TASK(task) {
    const Tile tile = find_tile(sizes, task);
    NO_UNROLL for (int round = tile.first_round; round < tile.end_round; round += A_TURNS) {
      await(FEED_BARRIER(freed, count), !FEED_PARITY(count));
#pragma unroll FEED_UNROLL
      for (uint at = first; at < FEED_TASKS; at += FEED_ITEMS)
        feed(sizes, source, tile, round, at, (__local uchar *)buffer_of(memory, 0, count));
      expect_chunks(FEED_BARRIER(fed, count));
      sync_warp();
      arrive_if(IS_FIRST_LANE, FEED_BARRIER(fed, count));
      // Warps that had no task go first in the next buffer.
      first = (first + FEED_ITEMS - ROUND_UP(FEED_TASKS, 32) % FEED_ITEMS) % FEED_ITEMS;
      count += A_TURNS;
    }
  }
  ASM("cp.async.wait_all;" ::: "memory");
}

// Items 4 g to 4 g + 3 of a warp sum two rows of each block. This is the tile's row for one of them.
INLINE int own_row(uint g, uint index) {
  return get_local_id(0) / 32 * WARP_ROWS + (index / ROW_RUN * 8 + g) * ROW_RUN + index % ROW_RUN;
}

// What an item knows of one block's rows.
#if DECODES
typedef struct { uint lines[2]; Codes codes[2]; } Reader;
#define TURN_UNROLL UNROLL

INLINE void open_reader(Sizes sizes, Tile tile, int block, Reader *reader) {
  UNROLL for (int h = 0; h < 2; h++)
    reader->lines[h] = line_of(sizes, tile, own_row(get_local_id(0) % 32 / 4, 2 * block + h));
}

INLINE uint4 read_step(Sizes sizes, Reader *reader, const __local uchar *buffer, int turn, int step) {
  uint2 words[2];
  UNROLL for (int h = 0; h < 2; h++) {
    if (step % CODE_STEPS == 0)
      reader->codes[h] = load_codes(buffer, reader->lines[h], 4 * turn + step);
    words[h] = decode_step(reader->codes[h], step % CODE_STEPS, get_local_id(0) % 4);
  }
  return pair_rows(words[0], words[1]);
}
#else
typedef uint Reader;
#define TURN_UNROLL NO_UNROLL

INLINE void open_reader(Sizes sizes, Tile tile, int block, Reader *reader) {
  *reader = line_of(sizes, tile, own_row(get_local_id(0) % 8, 2 * block + get_local_id(0) / 8 % 2));
}

INLINE uint4 read_step(Sizes sizes, Reader *reader, const __local uchar *buffer, int turn, int step) {
  const uint line = *reader + shift_of(sizes, 0, turn);
  return load_rows(ADDRESS(*buffer) + LINE_START(line) + (get_local_id(0) & 16) + 32 * step);
}
#endif

#define EACH_STEP UNROLL for (int step = 0; step < STEPS; step++)
#define EACH_BLOCK UNROLL for (int block = 0; block < BLOCKS; block++)
#define SECTION(sums) (sums[block] + step * SECTIONS / 4 * (SECTION_N / 2))
#define COLUMNS(part) describe(b + (part) * 128 * SECTION_N, step, false)

INLINE uint4 read_rounded(Sizes sizes, Reader *reader, const __local uchar *buffer, int turn,
                          int step) {
  const uint4 a = read_step(sizes, reader, buffer, turn, step);
  const float4 f = as_float4(a);
  return FORMAT_IS(tf32) ? (uint4)(to_tf32(f.x), to_tf32(f.y), to_tf32(f.z), to_tf32(f.w)) : a;
}

INLINE uint4 low_parts(uint4 bits) {
  return (uint4)(low_part(bits.x), low_part(bits.y), low_part(bits.z), low_part(bits.w));
}

// The units work for another team while this one reads. Overlapping a team's own reading with its
// products was measured to be slower.
INLINE void add_round(Sizes sizes, float sums[BLOCKS][SUMS], Reader *readers,
                      const __local uchar *buffer, int turn, uint count, bool is_first,
                      __local Memory *memory) {
  const uint b = ADDRESS(*buffer_of(memory, 1, count));
  uint4 a[PARTS][STEPS][BLOCKS];
  await_round(count, memory);
#if PARTS == 1
  AWAIT_PRODUCTS(0);
  release_if(!is_first, count - 1, memory);
#endif
  EACH_STEP EACH_BLOCK {
    a[0][step][block] = read_rounded(sizes, readers + block, buffer, turn, step);
    if (PARTS == 2) a[PARTS - 1][step][block] = low_parts(a[0][step][block]);
  }
  BEGIN_PRODUCTS();
#if PARTS == 1
  EACH_STEP EACH_BLOCK start_product(SECTION(sums), a[0][step][block], COLUMNS(0), 1);
  END_PRODUCTS();
#else
  // The units round their sums towards zero, so only a round's stay inside them, and its small
  // products come first.
  float fresh[BLOCKS][SUMS];
  UNROLL for (int product = 0; product < 3; product++) EACH_STEP EACH_BLOCK
    start_product(SECTION(fresh), a[product == 0][step][block], COLUMNS(product == 1),
                  product || step % (4 / SECTIONS));
  END_PRODUCTS();
  AWAIT_PRODUCTS(0);
  EACH_BLOCK pin(fresh[block]);
  release_if(true, count, memory);
  EACH_SUM sums[block][i] += fresh[block][i];
#endif
}

INLINE void sum_tile(Sizes sizes, Tile tile, float sums[BLOCKS][SUMS], uint first, uint end,
                     __local Memory *memory) {
  Reader readers[BLOCKS];
  EACH_BLOCK open_reader(sizes, tile, block, readers + block);
  uint count = first;
  NO_UNROLL do {
    const __local uchar *buffer = (const __local uchar *)buffer_of(memory, 0, count);
    await(FEED_BARRIER(fed, count), FEED_PARITY(count));
    TURN_UNROLL for (int turn = 0; turn < A_TURNS; turn++)
      add_round(sizes, sums, readers, buffer, turn, count + turn, !turn && count == first, memory);
    sync_warp();
    arrive_if(IS_FIRST_LANE, FEED_BARRIER(freed, count));
  } while ((count += A_TURNS) != end);
#if PARTS == 1
  AWAIT_PRODUCTS(0);
  EACH_BLOCK pin(sums[block]);
  release_if(true, end - 1, memory);
#endif
}

// Whether any of the warp's sums is not finite. It has then stored them all, summed directly.
INLINE bool redo_extremes(Sizes sizes, Source source, Result result, Tile tile,
                          float sums[BLOCKS][SUMS]) {
  float zeros[4] = {0, 0, 0, 0};
  EACH_SUM zeros[i % 4] += 0.0f * sums[block][i];
  if (!any_of_warp(isnan(zeros[0] + zeros[1] + zeros[2] + zeros[3]))) return false;
  NO_UNROLL for (int at = get_local_id(0) % 32; at < STORES(WARP_ROWS); at += 32)
    store_direct_sums(sizes, source, result, tile,
                      store_at(at, WARP_ROWS) + (int2)(get_local_id(0) / 32 * WARP_ROWS, 0));
  return true;
}
