// How the teams of hopper_pipeline.h sum a tile whose sides the units both read from local memory.

// For split formats, the rounds whose sum stays in the units. They idle while a lone team adds it.
#define CHAIN (TEAMS == 1 ? 3 : 1)

// The small products come first: low by high, high by low, high by high.
INLINE void start_round(Sizes sizes, float sums[BLOCKS][SUMS], uint count, bool keep,
                        __local Memory *memory) {
  const uint first_row = (uint)get_local_id(0) / 128 * BLOCKS * 64;
  const uint a =
      ADDRESS(*buffer_of(memory, 0, count)) + 128 * (shift_of(sizes, 0, count) + first_row);
  const uint b = ADDRESS(*buffer_of(memory, 1, count)) + 128 * shift_of(sizes, 1, count);
  await_round(count, memory);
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

// The sums of the rounds from `first` up to `end`, which is later.
INLINE void sum_rounds(Sizes sizes, float sums[BLOCKS][SUMS], uint first, uint end,
                       __local Memory *memory) {
  uint count = first;
  NO_UNROLL do {
    start_round(sizes, sums, count, count != first, memory);
    AWAIT_PRODUCTS(1);
    release_if(count != first, count - 1, memory);
  } while (++count != end);
  AWAIT_PRODUCTS(0);
  UNROLL for (int block = 0; block < BLOCKS; block++) pin(sums[block]);
  release_if(true, end - 1, memory);
}

INLINE void sum_tile(Sizes sizes, Tile tile, float sums[BLOCKS][SUMS], uint first, uint end,
                     __local Memory *memory) {
#if PARTS == 1
  sum_rounds(sizes, sums, first, end, memory);
#else
  // The units round their sums towards zero, so only short ones stay inside them.
  float fresh[BLOCKS][SUMS];
  EACH_SUM fresh[block][i] = 0;
  NO_UNROLL for (; first < end; first += CHAIN) {
    sum_rounds(sizes, fresh, first, min(first + CHAIN, end), memory);
    EACH_SUM sums[block][i] += fresh[block][i];
  }
#endif
}
