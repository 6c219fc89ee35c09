// The tiles of a product on matrix units, on which its packing, feeds and results all build.
//
// WARP_M, WARP_N    a warp's tile of C
// WARPS_M, WARPS_N  a work-group's warps along M and N
// WARPS_K           warps that share one tile's sum, and take its steps in turn
// RUN               steps that a warp takes in a round
// PIPELINE          swap   operands come straight from global memory, and the two rounds swap roles
//                   copy   the same, but the next loads go out first, and the round is copied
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
//   C_WIDTH, C_ALONG_M   results that can be stored at once: along N, or with C_ALONG_M along M
//   WHOLE_K              1 only if every unit of every round is full
//   the types `LineA`, `LineB` and `Result`
// and afterwards the functions declared below.
#include "matrix_unit.h"
#include "sizes.h"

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
#define EXISTS(unit) (WHOLE_K || (unit) < UNITS)

// Packed A is uint4[STEPS][A_FRAGMENTS][PARTS][32]; packed B, Words[B_BLOCKS][POSITIONS][B_LANES].
#define A_FRAGMENTS (TILES_M * TILE_M / 16)
#define A_PACKED_STEP (A_FRAGMENTS * PARTS * 32)
#define A_PACKED (STEPS * A_PACKED_STEP)
#define B_BLOCKS CEIL_DIV(B_UNITS, B_LANES)
#define B_PACKED (B_BLOCKS * POSITIONS * B_LANES)

#if STAGED
#define STORE_WIDTH C_WIDTH
#elif C_WIDTH == 1 || C_ALONG_M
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

INLINE LineA line_a(Sizes sizes, const __global element *a, uint copy, uint m);
INLINE LineB line_b(Sizes sizes, const __global element *b, uint copy, uint position);
// Zero past the end of the line.
INLINE Unit load_a(Sizes sizes, LineA line, uint unit);
INLINE Unit load_b(Sizes sizes, LineB line, uint unit);
// Column n of the product reads packed B at position_of(n) * B_LANES + offset_of(unit).
INLINE uint position_of(Sizes sizes, uint n);
INLINE uint offset_of(Sizes sizes, uint unit);
INLINE void store_c(Sizes sizes, Result result, uint m, uint n, VECTOR(STORE_WIDTH) sums);

// Where an item is: `tile` is its work-group's first row and column, and `m` and `n` its warp's.
typedef struct {
  uint item, lane, warp_m, warp_n, warp_k, tile_m, tile_n, m, n, copy_a, copy_b;
} Place;

// One work-group of ITEMS for each tile along axis 0; the batch runs along axis 1.
INLINE Place find_place(Sizes sizes) {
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
INLINE uint row_inside(Sizes sizes, uint m) { return SIZE_M % TILE_M ? min(m, SIZE_M - 1u) : m; }
INLINE uint column_inside(Sizes sizes, uint n) { return SIZE_N % TILE_N ? min(n, SIZE_N - 1u) : n; }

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
