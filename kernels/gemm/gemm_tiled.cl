// The matrix product for GPUs. gemm_operands.h gives the layout, tile_product.h the launch and the
// tile's parameters, and tile_packing.h the packed operands. C_WIDTH results are stored at once.
#include "gemm_operands.h"

typedef struct {
  const __global storage *a, *b;
  __global storage *c;
  real alpha, beta;
  Epilogue epilogue;
} Operands;
typedef const __global storage *LineA;
typedef const __global storage *LineB;

#include "tile_product.h"
#include "tile_packing.h"

#define PRODUCT (BATCH > 1 ? (int)get_group_id(2) : 0)
#define RESULT c + c_offset + START(C, PRODUCT), alpha, beta, EPILOGUE_OF(PRODUCT)

INLINE LineA line_a(Sizes sizes, const Operands *operands, int m) {
  if (PACK_A) return operands->a + m;
  return operands->a +
         (SIZE_M % WGD ? min(m, SIZE_M - (A_ALONG_K ? 1 : A_WIDTH)) : m) * A_LINE_STEP;
}

INLINE LineB line_b(Sizes sizes, const Operands *operands, int n) {
  if (PACK_B) return operands->b + n;
  return operands->b +
         (SIZE_N % WGD_N ? min(n, SIZE_N - (B_ALONG_K ? 1 : B_WIDTH)) : n) * B_LINE_STEP;
}

#define DEFINE_LOAD(name, X, padded)                                             \
  INLINE VECTOR(X##_WIDTH) name(Sizes sizes, Line##X line, uint k, uint ahead) { \
    const uint step = PACK_##X ? (padded) : X##_K_STEP;                          \
    VECTOR(X##_WIDTH) value = 0;                                                 \
    if (PACK_##X || WHOLE_K || k + ahead < SIZE_K)                               \
      value = LOAD_ALIGNED(X##_WIDTH, line + k * step + ahead * step);           \
    return value;                                                                \
  }
DEFINE_LOAD(load_a, A, PADDED_M)
DEFINE_LOAD(load_b, B, PADDED_N)

INLINE void store_c(Sizes sizes, const Operands *operands, int m, int n, const real *sums) {
  UNROLL for (int e = 0; e < VWND; e += C_WIDTH)
    if (e == 0 || SIZE_N % VWND == 0 || n + e < SIZE_N)
      STORE_SUMS(C_WIDTH, PACK(C_WIDTH, sums + e), *operands, m, n + e)
}

#define OWN_MATRIX(X, padded) \
  (X##_SHARED ? 0 : PACK_##X ? PRODUCT * ((long)PADDED_K * (padded)) : START(X, PRODUCT))

__kernel GROUP_SIZE(ITEMS, 1, 1)
void gemm_product(const __global storage *restrict a, int a_offset,
                  const __global storage *restrict b, int b_offset,
#if SPLIT > 1
                  __global real *restrict partial SIZES_ARGUMENT) {
  Operands operands = {a + a_offset, b + b_offset};
  partial += PRODUCT * PARTIAL_STRIDE;
#else
                  RESULT_ARGUMENTS SIZES_ARGUMENT) {
  Operands operands = {a + a_offset, b + b_offset, RESULT};
  __global real *partial = 0;
#endif
  operands.a += OWN_MATRIX(A, PADDED_M);
  operands.b += OWN_MATRIX(B, PADDED_N);
  TILE_MEMORY(tiles);
  tile_product(sizes, &operands, tiles, partial);
}

#if SPLIT > 1
__kernel GROUP_SIZE(ITEMS, 1, 1)
void gemm_reduce(const __global real *restrict partial, RESULT_ARGUMENTS SIZES_ARGUMENT) {
  const Operands operands = {0, 0, RESULT};
  tile_reduce(sizes, &operands, partial + PRODUCT * PARTIAL_STRIDE);
}
#endif

#define DEFINE_PACK(name, X, lines, padded)                                                        \
  __kernel GROUP_SIZE(ITEMS, 1, 1) void name(const __global storage *restrict from, int offset,    \
                                             __global storage *restrict to SIZES_ARGUMENT) {       \
    PACK_MEMORY(block);                                                                            \
    to += PRODUCT * PADDED_K * (padded);                                                           \
    pack_block(sizes, from + offset + START(X, PRODUCT), to, block, lines, padded, X##_LINE_STEP,  \
               X##_K_STEP);                                                                        \
  }
#if PACK_A
DEFINE_PACK(gemm_pack_a, A, SIZE_M, PADDED_M)
#endif
#if PACK_B
DEFINE_PACK(gemm_pack_b, B, SIZE_N, PADDED_N)
#endif
