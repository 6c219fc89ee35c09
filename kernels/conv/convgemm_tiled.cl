// Convolution as a matrix product: M is the filters, N the output pixels of the whole batch, and
// K the channels and taps. tile_product.h explains the tile's parameters. METHOD is one of:
//
// single  one kernel, which reads weights and image where they lie
// packed  a first step transposes the weights, so that they load as vectors with no tests
// taps    as packed, but K runs over the taps outside and the channels (padded to whole tiles)
//         inside, so that a tile needs one bounds test
// im2col  as packed, and the image is unfolded into a matrix first
//
// Y_WIDTH outputs are stored at once. Each of the GROUPS, along axis 2, is a product of its own.
#include "conv_layout.h"

#define METHOD_single 0
#define METHOD_packed 1
#define METHOD_taps 2
#define METHOD_im2col 3
#define METHOD_IS(name) (JOIN(METHOD_, METHOD) == METHOD_##name)

typedef struct {
  const __global storage *image, *weights;
  Output output;
} Operands;
typedef struct { const __global storage *start; } LineA;
typedef Window LineB;

#include "tile_product.h"

#define PADDED_CHANNELS ROUND_UP(CHANNELS, WGD_K)
#define OWN_GROUP (GROUPS > 1 ? (int)get_group_id(2) : 0)
#define GROUP_OUTPUT OUTPUT(OWN_GROUP * FILTERS, OWN_GROUP * (FILTERS * OUT_PLANE))

INLINE LineA line_a(Sizes sizes, const Operands *operands, int m) {
  LineA line;
#if METHOD_IS(single)
  line.start = operands->weights + min(m, FILTERS - 1) * DEPTH;
#else
  line.start = operands->weights + m;
#endif
  return line;
}

INLINE VECTOR(A_WIDTH) load_a(Sizes sizes, LineA line, uint k, uint ahead) {
#if METHOD_IS(single)
  if (DEPTH % WGD_K && k + ahead >= DEPTH) return 0;
  return LOAD_ALIGNED(A_WIDTH, line.start + k + ahead);
#else
  return LOAD_ALIGNED(A_WIDTH, line.start + k * PADDED_M + ahead * PADDED_M);
#endif
}

INLINE LineB line_b(Sizes sizes, const Operands *operands, int n) {
#if METHOD_IS(im2col)
  const LineB line = {operands->image + n, 0, 0};
  return line;
#else
  return window_of(sizes, operands->image, SIZE_N % WGD_N ? min(n, SIZE_N - B_WIDTH) : n);
#endif
}

// Whether every k that load_b gets is a multiple of `count`.
#define RUNS_ARE_WHOLE(count) (WGD_K % (count) == 0 && B_RUN % (count) == 0)

INLINE VECTOR(B_WIDTH) load_b(Sizes sizes, LineB line, uint k, uint ahead) {
#if METHOD_IS(im2col)
  return LOAD_ALIGNED(B_WIDTH, line.start + k * PADDED_N + ahead * PADDED_N);
#else
  // Each form splits the address into a part for the whole run and a constant for each load.
#if METHOD_IS(taps)
  const uint tap = k / PADDED_CHANNELS, channel = k % PADDED_CHANNELS;
  const uint r = tap / TAPS_W, s = tap % TAPS_W;
  const bool exists = CHANNELS % WGD_K == 0 || channel + ahead < CHANNELS;
  const __global storage *from = tap_at(sizes, line, channel, r, s) + ahead * IN_PLANE;
#else
  const bool exists = DEPTH % WGD_K == 0 || k + ahead < DEPTH;
#if RUNS_ARE_WHOLE(TAPS)
  const uint r = ahead / TAPS_W % TAPS_H, s = ahead % TAPS_W;
  line.start += k / TAPS * IN_PLANE;
  const __global storage *from = tap_at(sizes, line, ahead / TAPS, r, s);
#elif RUNS_ARE_WHOLE(TAPS_W)
  const uint row = k / TAPS_W + ahead / TAPS_W, r = row % TAPS_H, s = ahead % TAPS_W;
  const __global storage *from =
      tap_at(sizes, line, row / TAPS_H, r, 0) + (TAP_RIGHT(s) - TAP_RIGHT(0));
#else
  const uint row = (k + ahead) / TAPS_W, r = row % TAPS_H, s = (k + ahead) % TAPS_W;
  const __global storage *from = tap_at(sizes, line, row / TAPS_H, r, s);
#endif
#endif
  VECTOR(B_WIDTH) value = 0;
  if (exists & in_image(sizes, line, r, s)) value = LOAD_ALIGNED(B_WIDTH, from);
  return value;
#endif
}

INLINE void store_c(Sizes sizes, const Operands *operands, int m, int n, const real *sums) {
  UNROLL for (int e = 0; e < VWND; e += Y_WIDTH) {
    const uint pixel = n + e;
    if (SIZE_N % VWND && pixel >= SIZE_N) continue;
    const uint first = pixel / OUT_PLANE * Y_IMAGE + pixel % OUT_PLANE;
    STORE_OUTPUT(Y_WIDTH, PACK(Y_WIDTH, sums + e), operands->output, m,
                 (long)first + m * OUT_PLANE);
  }
}

__kernel GROUP_SIZE(ITEMS, 1, 1)
void convgemm_product(const __global storage *restrict x, const __global storage *restrict w,
#if !METHOD_IS(im2col)
                      int x_offset,
#endif
#if METHOD_IS(single)
                      int w_offset,
#endif
#if SPLIT > 1
                      __global real *restrict partial SIZES_ARGUMENT) {
  Operands operands = {x, w};
  partial += OWN_GROUP * PARTIAL_STRIDE;
#else
                      OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  Operands operands = {x, w, GROUP_OUTPUT};
  __global real *partial = 0;
#endif
#if !METHOD_IS(im2col)
  operands.image += x_offset + OWN_GROUP * (CHANNELS * IN_PLANE);
#else
  operands.image += OWN_GROUP * (PADDED_K * PADDED_N);
#endif
#if METHOD_IS(single)
  operands.weights += w_offset + OWN_GROUP * (FILTERS * DEPTH);
#else
  operands.weights += OWN_GROUP * (PADDED_K * PADDED_M);
#endif
  TILE_MEMORY(tiles);
  tile_product(sizes, &operands, tiles, partial);
}

#if SPLIT > 1
__kernel GROUP_SIZE(ITEMS, 1, 1)
void convgemm_reduce(const __global real *restrict partial, OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  const Operands operands = {0, 0, GROUP_OUTPUT};
  tile_reduce(sizes, &operands, partial + OWN_GROUP * PARTIAL_STRIDE);
}
#endif

#if !METHOD_IS(single)
// w[FILTERS][DEPTH] to packed[PADDED_K][PADDED_M], a 32 x 32 block for each work-group.
__kernel GROUP_SIZE(ITEMS, 1, 1)
void convgemm_pack(const __global storage *restrict w, int w_offset,
                   __global storage *restrict packed SIZES_ARGUMENT) {
  __local real block[32][33];
  w += OWN_GROUP * (FILTERS * DEPTH);
  packed += OWN_GROUP * (PADDED_K * PADDED_M);
  const uint lane = get_local_id(0) % 32, warp = get_local_id(0) / 32, group = get_group_id(0);
  const uint first_m = group % CEIL_DIV(PADDED_M, 32) * 32;
  const uint first_k = group / CEIL_DIV(PADDED_M, 32) * 32;
  UNROLL for (uint i = 0; i < 32; i += ITEMS / 32) {
    const uint m = first_m + i + warp, k = first_k + lane;
    block[i + warp][lane] = m < FILTERS && k < DEPTH ? LOAD(w + w_offset + m * DEPTH + k) : 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (uint i = 0; i < 32; i += ITEMS / 32) {
    const uint m = first_m + lane, k = first_k + i + warp;
    const uint row = METHOD_IS(taps) ? k % TAPS * PADDED_CHANNELS + k / TAPS : k;
    if (m < PADDED_M && k < PADDED_K) STORE(block[lane][i + warp], packed + row * PADDED_M + m);
  }
}
#endif

#if METHOD_IS(im2col)
// x to columns[PADDED_K][PADDED_N]; an item writes one tile's depth of one column.
__kernel GROUP_SIZE(ITEMS, 1, 1)
void convgemm_unfold(const __global storage *restrict x, int x_offset,
                     __global storage *restrict columns SIZES_ARGUMENT) {
  const uint n = (uint)get_global_id(0) % PADDED_N, step = (uint)get_global_id(0) / PADDED_N;
  if (step >= TILES_K) return;
  x += OWN_GROUP * (CHANNELS * IN_PLANE);
  columns += OWN_GROUP * (PADDED_K * PADDED_N);
  const LineB window = window_of(sizes, x + x_offset, min(n, (uint)SIZE_N - 1));
  for (uint k = step * WGD_K; k < (step + 1) * WGD_K; k++) {
    const uint r = k / TAPS_W % TAPS_H, s = k % TAPS_W;
    const real value = k < DEPTH && in_image(sizes, window, r, s)
                           ? LOAD(tap_at(sizes, window, k / TAPS, r, s))
                           : 0;
    STORE(value, columns + k * PADDED_N + n);
  }
}
#endif
