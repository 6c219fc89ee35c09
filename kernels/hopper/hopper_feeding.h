// With FEEDERS, those warps bring A to local memory in any way, and the teams pass it through their
// registers. Each row of a tile can then read any line of the buffer, and decode it.
//
// FEED_BYTES   of a buffer, which serves A_TURNS rounds
// STEPS        of a round's four steps of K, those that hold anything
// SECTIONS     above 1, the tile's columns and a round's steps form this many separate products
// C_ALONG_M    1 if the C_WIDTH results that are stored at once are of neighbouring rows
//
// Before including hopper_product.h, the including file also defines:
//   the type `Source`, SOURCE_ARGUMENTS, and SOURCE, which makes the one from the other
//   FEED_TASKS      the items' tasks that fill one buffer, and FEED_UNROLL
//   LINE_SPACING    lines between those of neighbouring rows
//   DECODES         0 if the lines hold plain elements; else it also defines the type `Codes` and
//                   CODE_STEPS, the steps that those serve
#define ROW_RUN (C_ALONG_M ? C_WIDTH : 1)
#define WARP_ROWS (16 * BLOCKS)
// The gaps put the lines that neighbouring items read into different banks.
#define LINE_START(line) (128 * (line) + (uint)(line) / (ROW_RUN * LINE_SPACING) * 16)

INLINE void feed(Sizes sizes, Source source, Tile tile, int round, uint task, __local uchar *buffer);
// The line that a row reads, less the round's `shift_of`.
INLINE uint line_of(Sizes sizes, Tile tile, int row);
#if DECODES
INLINE Codes load_codes(const __local uchar *buffer, uint line, int first_step);
// What item q of a row gives the matrix units, for one of the codes' steps.
INLINE uint2 decode_step(Codes codes, int step, uint q);
#endif
INLINE Unit unit_of_b(Sizes sizes, const __global element *from, uint line, int k);
INLINE bool exists(Sizes sizes, Tile tile, int row, int column);
INLINE float direct_sum(Sizes sizes, Source source, Tile tile, int row, int column);

// 16 bytes, or zeros. In the pipeline they arrive later.
INLINE void copy_chunk(__local uchar *to, const __global void *from, bool is_inside) {
#if PTX_EDITED
  __asm__ volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2;" ::"r"((uint)(size_t)to),
                   "l"(from), "r"(is_inside ? 16 : 0) : "memory");
#else
  *(__local uint4 *)to = is_inside ? *(const __global uint4 *)from : (uint4)0;
#endif
}

// Of a warp's rows or a whole tile's: where the results of one store start, and how many there are.
#define STORES(rows) ((rows) * TILE_N / C_WIDTH)
INLINE int2 store_at(int index, int rows) {
  if (C_ALONG_M) return (int2)(index * C_WIDTH % rows, index * C_WIDTH / rows);
  return (int2)(index * C_WIDTH / TILE_N, index * C_WIDTH % TILE_N);
}

// The main loop ignores extreme values: it splits floats with no care for them, and multiplies by
// zeros that a direct sum has not. Either gives a sum that is not finite, which this does again.
INLINE void store_direct_sums(Sizes sizes, Source source, Result result, Tile tile, int2 at) {
  if (!exists(sizes, tile, at.x, at.y)) return;
  float4 sums = 0;
  NO_UNROLL for (int i = 0; i < C_WIDTH; i++) {
    const float sum = direct_sum(sizes, source, tile, at.x + C_ALONG_M * i, at.y + !C_ALONG_M * i);
    sums = (int4)i == (int4)(0, 1, 2, 3) ? (float4)sum : sums;
  }
  const float run[4] = {sums.x, sums.y, sums.z, sums.w};
  store_c(sizes, result, tile, at.x, at.y, PACK(C_WIDTH, run));
}
