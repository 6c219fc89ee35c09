// C[SIZE_M][SIZE_N] = A B on matrix units. Each warp holds a tile of C and two rounds of operands
// in registers: it multiplies one while the other is on its way.
//
// Each header below uses only those before it. matrix_tiling.h lists the parameters.
#include "matrix_tiling.h"
#include "matrix_packing.h"
#include "matrix_results.h"
// Either gives the type `Feed`, FEED_VECTORS of local memory, `open_feed`, `turn_feed` and `fetch`.
#if PIPELINE_IS(ring)
#include "matrix_feed_ring.h"
#else
#include "matrix_feed_direct.h"
#endif

// Local memory must be declared in a kernel. The results take over the feed's.
#define PRODUCT_MEMORY(memory, exchange)                                              \
  __local float4 memory[STRIP_VECTORS > FEED_VECTORS ? STRIP_VECTORS : FEED_VECTORS]; \
  EXCHANGE_MEMORY(exchange, ITEMS)

INLINE void multiply(const Stage *stage, real4 sums[FRAGMENTS_M][FRAGMENTS_N],
                     __local Exchange *exchange) {
  Words b[FRAGMENTS_N];
#if PACK_B
  EACH(j, FRAGMENTS_N) b[j] = stage->b[j];
#else
  encode_all(stage->b, FRAGMENTS_N, b);
#endif
  EACH(i, FRAGMENTS_M) {
    uint4 a[PARTS];
#if PACK_A
    EACH(part, PARTS) a[part] = stage->a[i][part];
#else
    Words rows[2];
    encode_all(stage->a[i], 2, rows);
    EACH(part, PARTS) a[part] = pair_rows(PART(rows[0], part), PART(rows[1], part));
#endif
    // The unit rounds its sums towards zero, and over a long K that bias is the largest error.
    real4 row[FRAGMENTS_N];
    EACH(j, FRAGMENTS_N) row[j] = CARRY ? (real4)0 : sums[i][j];
    // The small products first: low by high, high by low, high by high.
    EACH(product, IS_SPLIT ? 3 : PARTS) EACH(j, FRAGMENTS_N)
      row[j] = multiply_add(a[IS_SPLIT ? product == 0 : product], PART(b[j], product == 1), row[j],
                            exchange);
    EACH(j, FRAGMENTS_N) sums[i][j] = CARRY ? sums[i][j] + row[j] : row[j];
  }
}

INLINE void matrix_product(Sizes sizes, const __global element *a, const __global element *b,
                           Result result, __local float4 *memory, __local Exchange *exchange) {
  const Place at = find_place(sizes);
  Feed feed;
  Stage stages[2][RUN];
  real4 sums[FRAGMENTS_M][FRAGMENTS_N];
  EACH(i, FRAGMENTS_M) EACH(j, FRAGMENTS_N) sums[i][j] = 0;
#define FETCH(stage, round) \
  EACH(s, RUN) fetch(sizes, &stages[stage][s], &feed, at, round, s * WARPS_K + at.warp_k)
#define MULTIPLY(stage) EACH(s, RUN) multiply(&stages[stage][s], sums, exchange)

  open_feed(sizes, &feed, a, b, at, memory);
  FETCH(0, 0);
#if PIPELINE_IS(copy)
  const uint zero = hidden_zero();
  NO_UNROLL for (uint round = 1; round < ROUNDS; round++) {
    EACH(s, RUN) stages[1][s] = stages[0][s];
    FETCH(0, round);
    if (zero != round) MULTIPLY(1);  // always; but no load can sink past a branch
  }
  MULTIPLY(0);
#else
#define ADVANCE(stage, round) \
  { turn_feed(sizes, &feed, at, round); FETCH(1 - (stage), round); MULTIPLY(stage); }
  NO_UNROLL for (uint round = 1; round + 1 < ROUNDS; round += 2)
    EACH(stage, 2) ADVANCE(stage, round + stage)
  if (ROUNDS % 2 == 0) {
    ADVANCE(0, ROUNDS - 1)
    EACH(s, RUN) stages[0][s] = stages[1][s];
  }
  MULTIPLY(0);
#endif
  if (FEED_VECTORS && STAGED) barrier(CLK_LOCAL_MEM_FENCE);
  EACH(i, FRAGMENTS_M) store_fragments(sizes, result, sums[i], at, 16 * i, (__local real *)memory);
}
