// The matrix product for GPUs. gemm_operands.h gives the layout, and tile_product.h the launch and
// the tile's parameters. A packed operand is [PADDED_K][PADDED_M or PADDED_N], so it loads as
// aligned vectors with no tests. C_WIDTH results are stored at once.
#include "gemm_operands.h"

typedef struct {
  const __global storage *a, *b;
  __global storage *c;
  real alpha, beta;
} Operands;
typedef const __global storage *LineA;
typedef const __global storage *LineB;

#include "tile_product.h"

#define PADDED_K (TILES_K * WGD_K)
#define PRODUCT (BATCH > 1 ? (int)get_group_id(2) : 0)
#define PARTIAL_STRIDE (SPLIT * SIZE_M * PADDED_N)

INLINE LineA line_a(const Operands *operands, int m) {
  if (PACK_A) return operands->a + m;
  return operands->a +
         (SIZE_M % WGD ? min(m, SIZE_M - (A_ALONG_K ? 1 : A_WIDTH)) : m) * A_LINE_STEP;
}

INLINE LineB line_b(const Operands *operands, int n) {
  if (PACK_B) return operands->b + n;
  return operands->b +
         (SIZE_N % WGD_N ? min(n, SIZE_N - (B_ALONG_K ? 1 : B_WIDTH)) : n) * B_LINE_STEP;
}

#define DEFINE_LOAD(name, X, padded)                                    \
  INLINE VECTOR(X##_WIDTH) name(Line##X line, uint k, uint ahead) {     \
    const uint step = PACK_##X ? (padded) : X##_K_STEP;                 \
    VECTOR(X##_WIDTH) value = 0;                                        \
    if (PACK_##X || SIZE_K % WGD_K == 0 || k + ahead < SIZE_K)          \
      value = LOAD_ALIGNED(X##_WIDTH, line + k * step + ahead * step);  \
    return value;                                                       \
  }
DEFINE_LOAD(load_a, A, PADDED_M)
DEFINE_LOAD(load_b, B, PADDED_N)

INLINE void store_c(const Operands *operands, int m, int n, const real *sums) {
  UNROLL for (int e = 0; e < VWND; e += C_WIDTH) {
    if (SIZE_N % VWND && n + e >= SIZE_N) continue;
    __global storage *to = operands->c + (m * LDC + n) + e;
    VECTOR(C_WIDTH) value = operands->alpha * PACK(C_WIDTH, sums + e);
    if (READS_C(operands->beta)) value += operands->beta * LOAD_ALIGNED(C_WIDTH, to);
    STORE_ALIGNED(C_WIDTH, value, to);
  }
}

__kernel GROUP_SIZE(ITEMS, 1, 1)
void gemm_product(const __global storage *restrict a, int a_offset,
                  const __global storage *restrict b, int b_offset,
#if SPLIT > 1
                  __global real *restrict partial) {
  Operands operands = {a + a_offset, b + b_offset, 0, 0, 0};
  partial += PRODUCT * PARTIAL_STRIDE;
#else
                  __global storage *restrict c, int c_offset, real alpha, real beta) {
  Operands operands = {a + a_offset, b + b_offset, c + c_offset + PRODUCT * C_STRIDE, alpha, beta};
  __global real *partial = 0;
#endif
  operands.a += PRODUCT * (PACK_A && A_STRIDE ? (long)PADDED_K * PADDED_M : A_STRIDE);
  operands.b += PRODUCT * (PACK_B && B_STRIDE ? (long)PADDED_K * PADDED_N : B_STRIDE);
  TILE_MEMORY(tiles);
  tile_product(&operands, tiles, partial);
}

#if SPLIT > 1
__kernel GROUP_SIZE(ITEMS, 1, 1)
void gemm_reduce(const __global real *restrict partial, __global storage *restrict c, int c_offset,
                 real alpha, real beta) {
  const Operands operands = {0, 0, c + c_offset + PRODUCT * C_STRIDE, alpha, beta};
  tile_reduce(&operands, partial + PRODUCT * PARTIAL_STRIDE);
}
#endif

// A 32 x 32 block for each work-group, read along whichever axis is contiguous.
INLINE void pack_block(const __global storage *from, __global storage *to, __local real *block,
                       uint lines, uint padded, uint line_step, uint k_step) {
  const uint lane = get_local_id(0) % 32, warp = get_local_id(0) / 32, group = get_group_id(0);
  const uint first_line = group % CEIL_DIV(padded, 32) * 32;
  const uint first_k = group / CEIL_DIV(padded, 32) * 32;
  UNROLL for (uint i = 0; i < 32; i += ITEMS / 32) {
    const uint across = k_step == 1 ? i + warp : lane, down = k_step == 1 ? lane : i + warp;
    const uint line = first_line + across, k = first_k + down;
    block[down * 33 + across] =
        line < lines && k < SIZE_K ? LOAD(from + (line * line_step + k * k_step)) : 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (uint i = 0; i < 32; i += ITEMS / 32) {
    const uint line = first_line + lane, k = first_k + i + warp;
    if (line < padded && k < PADDED_K) STORE(block[(i + warp) * 33 + lane], to + k * padded + line);
  }
}

#define DEFINE_PACK(name, X, lines, padded)                                                      \
  __kernel GROUP_SIZE(ITEMS, 1, 1)                                                               \
  void name(const __global storage *restrict from, int offset, __global storage *restrict to) {  \
    __local real block[32 * 33];                                                                 \
    pack_block(from + offset + PRODUCT * X##_STRIDE, to + PRODUCT * PADDED_K * (padded), block,  \
               lines, padded, X##_LINE_STEP, X##_K_STEP);                                        \
  }
#if PACK_A
DEFINE_PACK(gemm_pack_a, A, SIZE_M, PADDED_M)
#endif
#if PACK_B
DEFINE_PACK(gemm_pack_b, B, SIZE_N, PADDED_N)
#endif
