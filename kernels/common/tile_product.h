// C[SIZE_M][SIZE_N] = A[SIZE_M][SIZE_K] B[SIZE_K][SIZE_N], one tile of C for each work-group.
// Tiles of A and B alternate between two local buffers: while one is multiplied, the next is on
// its way from global memory into registers, so there is one barrier a step.
//
// WGD, WGD_N, WGD_K  the tile's extent along M, N and K
// MDIMCD, NDIMCD     the work-group along M and N while it multiplies
// MDIMAD, NDIMBD     its extent along M while it loads A, and along N while it loads B
// VWMD, VWND         vector widths along M and N
// KWID               steps of K that are unrolled
// PADA, PADB         vectors of padding after each local row, against bank conflicts
// LANES_N            neighbouring items along N; 8 lays a warp out as 4 x 8, which reads least
// SPLIT              work-groups (along axis 1) that share one tile's sum over K
//
// The including file says what the matrices are. Before including, it defines the types
// `Operands` (its arguments), `LineA` and `LineB` (what it works out once for a row of A or a
// column of B); afterwards, the five functions declared below. A_WIDTH elements of A are loaded
// at once: along K if A_ALONG_K, else along M. B_WIDTH and B_ALONG_K are alike.
// WHOLE_K is 1 only if WGD_K divides SIZE_K.
#include "common.h"
#include "sizes.h"

#define ITEMS (MDIMCD * NDIMCD)
#define ITEM_M (WGD / MDIMCD)
#define ITEM_N (WGD_N / NDIMCD)
#define TILES_M CEIL_DIV(SIZE_M, WGD)
#define TILES_K CEIL_DIV(SIZE_K, WGD_K)
#define PADDED_M ROUND_UP(SIZE_M, WGD)
#define PADDED_N ROUND_UP(SIZE_N, WGD_N)
#define PADDED_K (TILES_K * WGD_K)
#define PARTIAL_STRIDE (SPLIT * SIZE_M * PADDED_N)

// An item loads LINES rows of A (or columns of B), and RUN vectors of each.
#define A_PITCH (WGD + PADA * VWMD)
#define A_LINES CEIL_DIV(WGD, MDIMAD * (A_ALONG_K ? 1 : A_WIDTH))
#define A_RUN CEIL_DIV(WGD_K, ITEMS / MDIMAD * (A_ALONG_K ? A_WIDTH : 1))
#define B_PITCH (WGD_N + PADB * VWND)
#define B_LINES CEIL_DIV(WGD_N, NDIMBD * (B_ALONG_K ? 1 : B_WIDTH))
#define B_RUN CEIL_DIV(WGD_K, ITEMS / NDIMBD * (B_ALONG_K ? B_WIDTH : 1))

// `m` and `n` may lie past the matrix: such a line is never stored, but must be safe to load.
INLINE LineA line_a(Sizes sizes, const Operands *operands, int m);
INLINE LineB line_b(Sizes sizes, const Operands *operands, int n);
// The vector at k + ahead, or zero past SIZE_K. `ahead` is a constant once unrolled.
INLINE VECTOR(A_WIDTH) load_a(Sizes sizes, LineA line, uint k, uint ahead);
INLINE VECTOR(B_WIDTH) load_b(Sizes sizes, LineB line, uint k, uint ahead);
// VWND sums of row m from column n on. The first lies inside C; the others may not.
INLINE void store_c(Sizes sizes, const Operands *operands, int m, int n, const real *sums);

// Where in a tile an item's loads lie: the line's index, and k as first + ahead.
typedef struct { uint line, first, ahead; bool inside; } Spot;

INLINE Spot spot(uint item, uint line, uint step, uint extent, uint across, uint width,
                 bool along_k, uint lines, uint run) {
  const uint down = ITEMS / across;
  Spot s;
  s.line = along_k ? line * across + item / down : (line * across + item % across) * width;
  s.first = along_k ? item % down * width : item / across * run;
  s.ahead = along_k ? step * down * width : step;
  s.inside = (lines * across * (along_k ? 1 : width) == extent || s.line < extent) &&
             (run * down * (along_k ? width : 1) == WGD_K || s.first + s.ahead < WGD_K);
  return s;
}
#define SPOT_A(i, j) spot(item, i, j, WGD, MDIMAD, A_WIDTH, A_ALONG_K, A_LINES, A_RUN)
#define SPOT_B(i, j) spot(item, i, j, WGD_N, NDIMBD, B_WIDTH, B_ALONG_K, B_LINES, B_RUN)
#define EACH_LOAD(X) \
  UNROLL for (int i = 0; i < X##_LINES; i++) UNROLL for (int j = 0; j < X##_RUN; j++)

#define FETCH(X, load, lines, held, step)                                     \
  EACH_LOAD(X) {                                                              \
    const Spot s = SPOT_##X(i, j);                                            \
    if (s.inside) held[i][j] = load(sizes, lines[i], (step) * WGD_K + s.first, s.ahead); \
  }

#define STASH(X, held, tile)                                                  \
  EACH_LOAD(X) {                                                              \
    const Spot s = SPOT_##X(i, j);                                            \
    __local real *to = (tile) + (s.first + s.ahead) * X##_PITCH + s.line;     \
    if (s.inside && X##_ALONG_K) {                                            \
      real parts[X##_WIDTH];                                                  \
      UNPACK(X##_WIDTH, held[i][j], parts);                                   \
      UNROLL for (int e = 0; e < X##_WIDTH; e++) to[e * X##_PITCH] = parts[e]; \
    } else if (s.inside) {                                                    \
      *(__local VECTOR(X##_WIDTH) *)to = held[i][j];                          \
    }                                                                         \
  }

// Local memory must be declared in a kernel: `TILE_MEMORY(tiles);`.
#define A_TILE ROUND_UP(WGD_K * A_PITCH, 4)
#define B_TILE ROUND_UP(WGD_K * B_PITCH, 4)
#define TILE_MEMORY(name) __local real4 name[2 * (A_TILE + B_TILE) / 4]

INLINE void multiply_tiles(const __local real *a, const __local real *b,
                           real sums[ITEM_M][ITEM_N]) {
  NO_UNROLL for (int first = 0; first < WGD_K; first += SMALLER(KWID, WGD_K)) {
    UNROLL for (int ahead = 0; ahead < SMALLER(KWID, WGD_K); ahead++) {
      const int k = first + ahead;
      real column[ITEM_M], row[ITEM_N];
      UNROLL for (int i = 0; i < ITEM_M; i += VWMD)
        UNPACK(VWMD, *(const __local VECTOR(VWMD) *)(a + k * A_PITCH + i * MDIMCD), column + i);
      UNROLL for (int j = 0; j < ITEM_N; j += VWND)
        UNPACK(VWND, *(const __local VECTOR(VWND) *)(b + k * B_PITCH + j * NDIMCD), row + j);
      UNROLL for (int i = 0; i < ITEM_M; i++)
        UNROLL for (int j = 0; j < ITEM_N; j++) sums[i][j] = column[i] * row[j] + sums[i][j];
    }
  }
}

// Work-groups of ITEMS x 1, one for each tile along axis 0 and SPLIT along axis 1. With a split,
// sums go to partial[SPLIT][SIZE_M][PADDED_N], and `tile_reduce` finishes in a second launch.
INLINE void tile_product(Sizes sizes, const Operands *operands, __local real4 *memory,
                         __global real *partial) {
  // The remainder tells the compiler the range even where the group's size is relaxed.
  const uint item = (uint)get_local_id(0) % ITEMS;
  const uint group = get_group_id(0), part = SPLIT > 1 ? get_group_id(1) : 0;
  const int tile_m = group % TILES_M * WGD, tile_n = group / TILES_M * WGD_N;
  const uint begin = part * (TILES_K / SPLIT) + min(part, (uint)(TILES_K % SPLIT));
  const uint steps = TILES_K / SPLIT + (part < TILES_K % SPLIT);

  const uint lanes_n = SMALLER(LANES_N, NDIMCD), lanes_m = SMALLER(32 / lanes_n, MDIMCD);
  const uint lane = item % (lanes_m * lanes_n), warp = item / (lanes_m * lanes_n);
  const int own_m = (warp / (NDIMCD / lanes_n) * lanes_m + lane / lanes_n) * VWMD;
  const int own_n = (warp % (NDIMCD / lanes_n) * lanes_n + lane % lanes_n) * VWND;

  LineA lines_a[A_LINES];
  LineB lines_b[B_LINES];
  UNROLL for (int i = 0; i < A_LINES; i++)
    lines_a[i] = line_a(sizes, operands, tile_m + SPOT_A(i, 0).line);
  UNROLL for (int i = 0; i < B_LINES; i++)
    lines_b[i] = line_b(sizes, operands, tile_n + SPOT_B(i, 0).line);

  VECTOR(A_WIDTH) held_a[A_LINES][A_RUN];
  VECTOR(B_WIDTH) held_b[B_LINES][B_RUN];
  FETCH(A, load_a, lines_a, held_a, begin)
  FETCH(B, load_b, lines_b, held_b, begin)

  real sums[ITEM_M][ITEM_N];
  UNROLL for (int i = 0; i < ITEM_M; i++)
    UNROLL for (int j = 0; j < ITEM_N; j++) sums[i][j] = 0;

  NO_UNROLL for (uint step = 0; step < steps; step++) {
    __local real *a = (__local real *)(memory + step % 2 * ((A_TILE + B_TILE) / 4));
    __local real *b = a + A_TILE;
    STASH(A, held_a, a)
    STASH(B, held_b, b)
    barrier(CLK_LOCAL_MEM_FENCE);
    if (step + 1 < steps) {
      FETCH(A, load_a, lines_a, held_a, begin + step + 1)
      FETCH(B, load_b, lines_b, held_b, begin + step + 1)
    }
    multiply_tiles(a + own_m, b + own_n, sums);
  }

  UNROLL for (int j = 0; j < ITEM_N; j += VWND) {
    const int n = tile_n + own_n + j * NDIMCD;
    if (SIZE_N % WGD_N && n >= SIZE_N) continue;
    UNROLL for (int i = 0; i < ITEM_M; i++) {
      const int m = tile_m + own_m + i / VWMD * VWMD * MDIMCD + i % VWMD;
      if (SIZE_M % WGD && m >= SIZE_M) continue;
#if SPLIT > 1
      __global real *to = partial + ((int)part * SIZE_M + m) * PADDED_N + n;
      *(__global VECTOR(VWND) *)to = PACK(VWND, sums[i] + j);
#else
      store_c(sizes, operands, m, n, sums[i] + j);
#endif
    }
  }
}

#if SPLIT > 1
// One item, along axis 0, for each VWND columns of each row. The order of the sum is fixed, so
// results repeat exactly.
INLINE void tile_reduce(Sizes sizes, const Operands *operands, const __global real *partial) {
  const uint item = get_global_id(0), across = CEIL_DIV(SIZE_N, VWND);
  const int m = item / across, n = item % across * VWND;
  if (m >= SIZE_M) return;
  VECTOR(VWND) total = 0;
  UNROLL for (int part = 0; part < SPLIT; part++)
    total += *(const __global VECTOR(VWND) *)(partial + (part * SIZE_M + m) * PADDED_N + n);
  real sums[VWND];
  UNPACK(VWND, total, sums);
  store_c(sizes, operands, m, n, sums);
}
#endif
