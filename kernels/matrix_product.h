// C[SIZE_M][SIZE_N] = A B on matrix units. Each warp holds a tile of C and two rounds of operands in
// registers: it multiplies one while the other is on its way.
//
// WARP_M, WARP_N    a warp's tile of C
// WARPS_M, WARPS_N  a work-group's warps along M and N
// WARPS_K           warps that share one tile's sum, and take its steps in turn
// RUN               steps that a warp takes in a round
// PIPELINE          swap   operands come straight from global memory, and the two rounds swap roles
//                   copy   the same, but the arrived round is copied, and the next loads go out first
//                   ring   operands pass through local memory
// PACK_A, PACK_B    1 reads the operand from a copy that is already encoded and in the order of use
// STAGED            1 passes the sums through local memory, to store them in whole rows
// CARRY             1 adds each step's sums outside the matrix unit
//
// The including file says what the matrices are. Before including, it defines:
//   UNITS                units along K
//   POSITIONS, B_UNITS   B's lines as they are stored, and the units of each
//   B_LANES              units of one line that lie together in the packed B: 1, 2 or 4
//   A_COPIES, B_COPIES   matrices in a batch
//   C_WIDTH              results that can be stored at once
//   the types `LineA`, `LineB` and `Result`
// and afterwards the functions declared below.
#include "matrix_unit.h"

#define PIPELINE_swap 0
#define PIPELINE_copy 1
#define PIPELINE_ring 2
#define PIPELINE_IS(name) (JOIN(PIPELINE_, PIPELINE) == PIPELINE_##name)

#define ITEMS (32 * WARPS_M * WARPS_N * WARPS_K)
#define TILE_M (WARP_M * WARPS_M)
#define TILE_N (WARP_N * WARPS_N)
#define TILES_M CEIL_DIV(SIZE_M, TILE_M)
#define FRAGMENTS_M (WARP_M / 16)
#define FRAGMENTS_N (WARP_N / 8)
#define ROUND_STEPS (WARPS_K * RUN)
#define ROUNDS CEIL_DIV(UNITS, 4 * ROUND_STEPS)
#define STEPS (ROUNDS * ROUND_STEPS)
#define EXISTS(unit) (UNITS == 4 * STEPS || (unit) < UNITS)

// Packed A is uint4[STEPS][A_FRAGMENTS][PARTS][32]; packed B, Words[B_BLOCKS][POSITIONS][B_LANES].
#define A_FRAGMENTS (TILES_M * TILE_M / 16)
#define A_PACKED_STEP (A_FRAGMENTS * PARTS * 32)
#define A_PACKED (STEPS * A_PACKED_STEP)
#define B_BLOCKS CEIL_DIV(B_UNITS, B_LANES)
#define B_PACKED (B_BLOCKS * POSITIONS * B_LANES)

#if STAGED
#define STORE_WIDTH C_WIDTH
#elif C_WIDTH == 1
#define STORE_WIDTH 1
#else
#define STORE_WIDTH 2
#endif

// Registers need constant indices; the plain bodies' barriers would take minutes to compile so.
#if PTX
#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)
#else
#define EACH(i, count) NO_UNROLL for (int i = 0; i < (count); i++)
#endif

INLINE LineA line_a(const __global element *a, uint copy, uint m);
INLINE LineB line_b(const __global element *b, uint copy, uint position);
// Zero past the end of the line.
INLINE Unit load_a(LineA line, uint unit);
INLINE Unit load_b(LineB line, uint unit);
// Column n of the product reads packed B at position_of(n) * B_LANES + offset_of(unit).
INLINE uint position_of(uint n);
INLINE uint offset_of(uint unit);
INLINE void store_c(Result result, uint m, uint n, VECTOR(STORE_WIDTH) sums);

// Where an item is: `tile` is its work-group's first row and column, and `m` and `n` its warp's.
typedef struct { uint item, lane, warp_m, warp_n, warp_k, tile_m, tile_n, m, n, copy_a, copy_b; } Place;

// One work-group of ITEMS for each tile along axis 0; the batch runs along axis 1.
INLINE Place find_place(void) {
  const uint item = (uint)get_local_id(0) % ITEMS, warp = item / 32, group = get_group_id(0);
  Place at;
  at.item = item, at.lane = item % 32;
  at.warp_n = warp % WARPS_N, at.warp_m = warp / WARPS_N % WARPS_M;
  at.warp_k = warp / (WARPS_N * WARPS_M);
  at.tile_m = group % TILES_M * TILE_M, at.tile_n = group / TILES_M * TILE_N;
  at.m = at.tile_m + at.warp_m * WARP_M, at.n = at.tile_n + at.warp_n * WARP_N;
  at.copy_a = A_COPIES > 1 ? get_group_id(1) : 0;
  at.copy_b = B_COPIES > 1 ? get_group_id(1) : 0;
  return at;
}

// Lines past the matrix repeat its last, and are never stored.
INLINE uint row_inside(uint m) { return SIZE_M % TILE_M ? min(m, SIZE_M - 1u) : m; }
INLINE uint column_inside(uint n) { return SIZE_N % TILE_N ? min(n, SIZE_N - 1u) : n; }

// One step's operands as they were loaded: to encode them at once would be to wait for them.
typedef struct {
#if PACK_A
  uint4 a[FRAGMENTS_M][PARTS];
#else
  Unit a[FRAGMENTS_M][2];
#endif
#if PACK_B
  Words b[FRAGMENTS_N];
#else
  Unit b[FRAGMENTS_N];
#endif
} Stage;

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

INLINE void multiply(const Stage *stage, float4 sums[FRAGMENTS_M][FRAGMENTS_N],
                     __local Exchange *exchange) {
  Words b[FRAGMENTS_N];
#if PACK_B
  EACH(j, FRAGMENTS_N) b[j] = stage->b[j];
#else
  EACH(j, FRAGMENTS_N) b[j] = encode(stage->b[j]);
#endif
  EACH(i, FRAGMENTS_M) {
    uint4 a[PARTS];
#if PACK_A
    EACH(part, PARTS) a[part] = stage->a[i][part];
#else
    const Words upper = encode(stage->a[i][0]), lower = encode(stage->a[i][1]);
    EACH(part, PARTS) a[part] = pair_rows(PART(upper, part), PART(lower, part));
#endif
    // The unit rounds its sums towards zero, and over a long K that bias is the largest error.
    float4 row[FRAGMENTS_N];
    EACH(j, FRAGMENTS_N) row[j] = CARRY ? (float4)0 : sums[i][j];
    // The small products first: low by high, high by low, high by high.
    EACH(product, 2 * PARTS - 1) EACH(j, FRAGMENTS_N)
      row[j] = multiply_add(a[PARTS == 2 && product == 0], PART(b[j], product == 1), row[j], exchange);
    EACH(j, FRAGMENTS_N) sums[i][j] = CARRY ? sums[i][j] + row[j] : row[j];
  }
}

INLINE void matrix_product(const __global element *a, const __global element *b, Result result,
                           __local float4 *memory, __local Exchange *exchange) {
  const Place at = find_place();
  Feed feed;
  Stage stages[2][RUN];
  float4 sums[FRAGMENTS_M][FRAGMENTS_N];
  EACH(i, FRAGMENTS_M) EACH(j, FRAGMENTS_N) sums[i][j] = 0;
#define FETCH(stage, round) \
  EACH(s, RUN) fetch(&stages[stage][s], &feed, at, round, s * WARPS_K + at.warp_k)
#define MULTIPLY(stage) EACH(s, RUN) multiply(&stages[stage][s], sums, exchange)

  open_feed(&feed, a, b, at, memory);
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
#define ADVANCE(stage, round) { turn_feed(&feed, at, round); FETCH(1 - (stage), round); MULTIPLY(stage); }
  NO_UNROLL for (uint round = 1; round + 1 < ROUNDS; round += 2)
    EACH(stage, 2) ADVANCE(stage, round + stage)
  if (ROUNDS % 2 == 0) ADVANCE(0, ROUNDS - 1)
  MULTIPLY((ROUNDS - 1) % 2);
#endif
  if (FEED_VECTORS && STAGED) barrier(CLK_LOCAL_MEM_FENCE);
  EACH(i, FRAGMENTS_M) store_fragments(result, sums[i], at, 16 * i, (__local float *)memory);
}
