// The tiles of a product on Hopper's matrix units, on which its packing and both bodies build.
//
// Work-groups stay resident and take tiles in turn. In each round of a tile's sum, the copy engine
// brings 128 bytes of each of the tile's lines to local memory, where the matrix units read them.
// A line is a row of A or a column of B, and a side is A (0) or B (1).
//
// TEAMS     teams of 128 items that multiply; one more warp starts the copies
// HELPERS   further warps, of which CONVERTERS and FEEDERS (hopper_feeding.h) have work
// BLOCKS    blocks of 64 rows that a team takes
// TILE_N    columns of a tile
// PACK_A, PACK_B      1 reads that side from a copy that is encoded, aligned and stored along K
// A_ACROSS, B_ACROSS  1 if that side's lines are neighbours in memory, and not its elements of K
// A_WHOLE, B_WHOLE    1 if packing can load that side's units as vectors
// A_TURNS, B_TURNS    rounds in a row that read one copy of that side, each from another line on
// A_HALO, B_HALO      the lines that such a copy has beyond the tile's
// CONVERTERS          warps that transpose or split a side of floats that was not packed
// STRIPS              above 0 if the copy engine stores the results, in strips of 16 x 128 bytes
//
// The including file says what the matrices are. Before including, it defines:
//   TILES_M, TILES_N, PRODUCTS   the tiles of one product, and the products of the batch
//   LINE_DEPTH, PASSES           a line's elements, and the lines that one sum runs through
//   C_WIDTH                      neighbouring results of a row that can be stored at once
//   the type `Result`, RESULT_ARGUMENTS, and RESULT, which makes the one from the other
//   ALPHA(result)                the factor of the sums
// and afterwards the functions declared below.
#include "matrix_unit.h"
#include "matrix_words.h"
#include "sizes.h"

#define ITEMS (128 * TEAMS + 32 + 32 * HELPERS)
#define TILE_M (64 * BLOCKS * TEAMS)
#define TILES (TILES_M * TILES_N * PRODUCTS)
#define ROUND_K (16 * UNIT)
#define LINE_ROUNDS CEIL_DIV(LINE_DEPTH, ROUND_K)
#define ROUNDS (PASSES * LINE_ROUNDS)
#define PACKED_LINE (LINE_ROUNDS * PARTS * ROUND_K)
#define STRIP_COLUMNS (1024 / PRECISION)

#define OF_SIDE(side, a, b) ((side) ? (b) : (a))
#define TILE_LINES(side) OF_SIDE(side, TILE_M, SECTION_N)
#define TURNS(side) OF_SIDE(side, A_TURNS, B_TURNS)
#define COPY_LINES(side) (TILE_LINES(side) + OF_SIDE(side, A_HALO, B_HALO))
#define IS_PACKED(side) OF_SIDE(side, PACK_A, PACK_B)
#define IS_ACROSS(side) OF_SIDE(side, A_ACROSS, B_ACROSS)
#define IS_FED(side) (FEEDERS && (side) == 0)
#define IS_CONVERTED(side) \
  (UNIT == 2 && !IS_FED(side) && !IS_PACKED(side) && (PARTS == 2 || IS_ACROSS(side)))
// The elements from one round's start to the next.
#define ROUND_STEP(side) ((IS_PACKED(side) ? PARTS : 1) * ROUND_K)

// What the matrix units multiply, as bits.
#if UNIT == 2
typedef uint operand;
#else
typedef ushort operand;
#endif

// An array of four axes, of which x is contiguous, and the box of it that one copy moves. `skips`
// is the distance between the box's elements. Whatever lies outside the array reads as zero.
typedef struct { const __global void *start; int4 extents, pitches, box, skips; } Map;
// `down` and `across` count tiles. The rounds are those of this part of the sum, at least one.
// `helpers` counts the work-groups that have its earlier rounds.
typedef struct { int down, across, product, first_round, end_round; uint helpers; } Tile;

INLINE Map map_of(Sizes sizes, int side, const __global operand *start);
// The corner of the box that a round reads; for split formats, that of the high part.
INLINE int4 corner_of(Sizes sizes, int side, Tile tile, int round);
// The line of that box at which the round's lines start: a multiple of 8, unless they are fed.
INLINE int shift_of(Sizes sizes, int side, int round);
// For packing: a side's lines, and the distance between the elements of one.
INLINE uint lines_of(Sizes sizes, int side);
INLINE uint k_step_of(Sizes sizes, int side);
// The row and column count within the tile, and may lie outside the result.
INLINE void store_c(Sizes sizes, Result result, Tile tile, int row, int column,
                    VECTOR(C_WIDTH) sums);
#if STRIPS
// The result, whose box is one strip, and the corner of the strip at a tile's row.
INLINE Map result_map(Sizes sizes, Result result);
INLINE int4 result_corner(Sizes sizes, Tile tile, int row);

// What a strip holds for two neighbouring sums. It has no residual, and may reach past the result.
INLINE float2 finish_pair(Sizes sizes, Result result, int column, float2 sums) {
  const int at = min(column, result_map(sizes, result).extents.x - 2);
  return FINISH(2, ALPHA(result) * sums, LOAD_ALIGNED(2, result.epilogue.bias + at), 0.0f);
}
#endif

#include "hopper_tasks.h"
#if FEEDERS
#include "hopper_feeding.h"
#else
typedef const __global operand *Source;
#define SOURCE_ARGUMENTS Source a, int a_offset
#define SOURCE (a + a_offset)

// For packing: where a side's line starts.
INLINE uint start_of(Sizes sizes, int side, uint line);
#endif

// A side that lies across is copied in square boxes, and a packed one in a box for each part.
INLINE int boxes_of(int side) {
  return (IS_ACROSS(side) ? TILE_LINES(side) : ROUND_STEP(side)) / ROUND_K;
}
INLINE int4 next_box(int4 corner, int box) { return corner + (int4)(box * ROUND_K, 0, 0, 0); }

// Partial sums lie as [task][TILE_M][TILE_N].
INLINE void finish(Sizes sizes, Result result, __global float *partial, uint task, Tile tile,
                   int row, int column, VECTOR(C_WIDTH) sums) {
  if (SPLIT == 1) store_c(sizes, result, tile, row, column, sums);
  else *(__global VECTOR(C_WIDTH) *)(partial + ((task * TILE_M + row) * TILE_N + column)) = sums;
}
