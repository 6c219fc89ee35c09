// Channels-last convolution for GPUs, as a matrix product: M is the output pixels of the whole
// batch, N the filters, and K the taps and then the channels. tile_product.h explains the tile's
// parameters. Each of the GROUPS, along axis 2, is a product of its own.
//
// PACK_B   1 first transposes the weights (tile_packing.h)
// Y_WIDTH  outputs that are stored at once
#include "conv_layout.h"

typedef struct {
  const __global storage *image, *weights;
  Output output;
} Operands;
typedef Window LineA;
typedef const __global storage *LineB;

#include "tile_product.h"
#include "tile_packing.h"

#define OWN_GROUP (GROUPS > 1 ? (int)get_group_id(2) : 0)
#define GROUP_OUTPUT OUTPUT(OWN_GROUP * FILTERS, OWN_GROUP * FILTERS)

INLINE LineA line_a(Sizes sizes, const Operands *operands, int m) {
  return window_of(sizes, operands->image, SIZE_M % WGD ? min(m, SIZE_M - 1) : m);
}

INLINE VECTOR(A_WIDTH) load_a(Sizes sizes, LineA line, uint k, uint ahead) {
  const uint tap = (CHANNELS % WGD_K ? k + ahead : k) / CHANNELS;
  const uint r = tap / TAPS_W, s = tap % TAPS_W;
  VECTOR(A_WIDTH) value = 0;
  if ((WHOLE_K || tap < TAPS) & in_image(sizes, line, r, s))
    value = LOAD_ALIGNED(A_WIDTH, tap_at(sizes, line, k - tap * CHANNELS, r, s) + ahead);
  return value;
}

INLINE LineB line_b(Sizes sizes, const Operands *operands, int n) {
  return operands->weights + (PACK_B ? n : min(n, FILTERS - 1) * DEPTH);
}

INLINE VECTOR(B_WIDTH) load_b(Sizes sizes, LineB line, uint k, uint ahead) {
  const uint step = PACK_B ? PADDED_N : 1;
  VECTOR(B_WIDTH) value = 0;
  if (PACK_B || WHOLE_K || k + ahead < DEPTH)
    value = LOAD_ALIGNED(B_WIDTH, line + k * step + ahead * step);
  return value;
}

INLINE void store_c(Sizes sizes, const Operands *operands, int m, int n, const real *sums) {
  UNROLL for (int e = 0; e < VWND; e += Y_WIDTH)
    if (FILTERS % VWND == 0 || n + e < FILTERS)
      STORE_OUTPUT(Y_WIDTH, PACK(Y_WIDTH, sums + e), operands->output, n + e,
                   m * Y_PIXEL_STEP + n + e);
}

__kernel GROUP_SIZE(ITEMS, 1, 1)
void convgemm_product(const __global storage *restrict x, int x_offset,
                      const __global storage *restrict w, int w_offset,
#if SPLIT > 1
                      __global real *restrict partial SIZES_ARGUMENT) {
  Operands operands = {x + x_offset, w + w_offset};
  partial += OWN_GROUP * PARTIAL_STRIDE;
#else
                      OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  Operands operands = {x + x_offset, w + w_offset, GROUP_OUTPUT};
  __global real *partial = 0;
#endif
  operands.image += OWN_GROUP * CHANNELS;
  operands.weights += OWN_GROUP * (PACK_B ? PADDED_K * PADDED_N : FILTERS * DEPTH);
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

#if PACK_B
__kernel GROUP_SIZE(ITEMS, 1, 1)
void convgemm_pack(const __global storage *restrict w, int w_offset,
                   __global storage *restrict packed SIZES_ARGUMENT) {
  PACK_MEMORY(block);
  pack_block(sizes, w + w_offset + OWN_GROUP * (FILTERS * DEPTH),
             packed + OWN_GROUP * (PADDED_K * PADDED_N), block, FILTERS, PADDED_N, DEPTH, 1);
}
#endif
