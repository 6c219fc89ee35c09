// A few rows of 16-bit values times quantised weights, on NVIDIA's matrix units. Memory limits it, so
// each item reads its weights once, straight into registers. quantized_operands.h gives the layout,
// and matrix_tiling.h the tiles.
//
// In a round, item q of a column takes chunk q of four. The order of K within a round is free, so
// the item reorders its elements of A to match the pairs of codes that a mask picks from a word.
#include "quantized_operands.h"

typedef const __global storage *LineA;
typedef Column LineB;
typedef struct { LineA a; Column first; __global storage *c; Epilogue epilogue; } Result;

#include "matrix_tiling.h"
#include "matrix_results.h"
#include "matrix_words.h"
#define SECOND 1
#include "quantized_pairs.h"

#define ROUND_CODES (4 * CHUNK_CODES * WARPS_K)
#define WORD_PAIRS (PER_WORD / 2)

// To convert the scale at once would be to wait for it.
typedef struct { uint4 words; ushort scale; float zero; } Chunk;

// No other work-group reads the codes, so they leave the nearest cache to A.
INLINE uint4 load_once(const __global uint *from) {
#if PTX
  uint x, y, z, w;
  __asm__ volatile("ld.global.nc.L1::no_allocate.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"(from));
  return (uint4)(x, y, z, w);
#else
  return *(const __global uint4 *)from;
#endif
}

// A chunk past the end repeats the first, with no weight.
#define IS_INSIDE(k) (SIZE_K % ROUND_CODES == 0 || (k) < SIZE_K)

INLINE void load_chunks(Sizes sizes, const Column *columns, uint wanted, Chunk *chunks) {
  const uint k = IS_INSIDE(wanted) ? wanted : 0;
  EACH(j, FRAGMENTS_N) {
    chunks[j].words = load_once(columns[j].words + k / PER_WORD);
    chunks[j].scale = ((const __global ushort *)columns[j].scales)[k / BLOCK];
    chunks[j].zero = zero_of(columns[j], k / BLOCK);
  }
}

// The elements that meet one word of codes. Pair i is elements i and i + WORD_PAIRS.
INLINE void load_pairs(const __global storage *from, uint *pairs) {
  const uint4 words =
      BITS == 4 ? *(const __global uint4 *)from : (uint4)(*(const __global uint2 *)from, 0, 0);
  EACH(i, WORD_PAIRS)
    pairs[i] = permute(word_at(words, i / 2), word_at(words, (i + WORD_PAIRS) / 2),
                       i % 2 ? 0x7632 : 0x5410);
}

INLINE void add_chunks(Sizes sizes, float4 sums[FRAGMENTS_M][FRAGMENTS_N], const LineA *rows,
                       const Chunk *chunks, uint k, __local Exchange *exchange) {
  uint2 terms[FRAGMENTS_N];
  EACH(j, FRAGMENTS_N) {
    const ushort scale = IS_INSIDE(k) ? chunks[j].scale : 0;
    terms[j] = terms_of(FORMAT_IS(bf16) ? as_float((uint)scale << 16)
                                        : vload_half(0, (const __private half *)&scale),
                        chunks[j].zero);
    if (IN_PAIRS) terms[j].x = scale * 0x10001u;
  }
  EACH(word, 4) {
    uint a[2 * FRAGMENTS_M][WORD_PAIRS] = {{0}};
    EACH(i, 2 * FRAGMENTS_M)
      if (8 * i < SIZE_M) load_pairs(rows[i] + (IS_INSIDE(k) ? k : 0) + word * PER_WORD, a[i]);
    EACH(step, WORD_PAIRS / 2) EACH(j, FRAGMENTS_N) {
      const uint codes = word_at(chunks[j].words, word) >> 2 * step * BITS;
      const uint2 b = (uint2)(pair_of(codes, terms[j]), pair_of(codes >> BITS, terms[j]));
      EACH(i, FRAGMENTS_M)
        sums[i][j] = multiply_add(pair_rows(vload2(step, a[2 * i]), vload2(step, a[2 * i + 1])), b,
                                  sums[i][j], exchange);
    }
  }
}

INLINE void store_c(Sizes sizes, Result result, uint m, uint n, float sum) {
  if (!isfinite(sum))
    sum = plain_sum(sizes, result.a + m * SIZE_K, column_at(sizes, result.first, n));
  store_result(sizes, result.c, result.epilogue, m, n, sum);
}

__kernel GROUP_SIZE(ITEMS, 1, 1)
void quantized_matrix(const __global storage *restrict a, int a_offset, WEIGHT_ARGUMENTS,
                      RESULT_ARGUMENTS SIZES_ARGUMENT) {
  __local float4 strips[STRIP_VECTORS];
  EXCHANGE_MEMORY(exchange, ITEMS);
  const Result result = {a + a_offset, FIRST_COLUMN, c + c_offset, EPILOGUE(0, 0)};
  const Place at = find_place(sizes);
  LineA rows[2 * FRAGMENTS_M];
  Column columns[FRAGMENTS_N];
  float4 sums[FRAGMENTS_M][FRAGMENTS_N];
  EACH(i, 2 * FRAGMENTS_M) rows[i] = result.a + row_inside(sizes, at.m + 8 * i + at.lane / 4) * SIZE_K;
  EACH(j, FRAGMENTS_N)
    columns[j] = column_after(sizes, result.first, column_inside(sizes, at.n + 8 * j + at.lane / 4));
  EACH(i, FRAGMENTS_M) EACH(j, FRAGMENTS_N) sums[i][j] = 0;

  const uint first = (4 * at.warp_k + at.lane % 4) * CHUNK_CODES;
  Chunk chunks[FRAGMENTS_N], next[FRAGMENTS_N];
  load_chunks(sizes, columns, first, next);
#pragma unroll RUN
  for (uint done = 0; done < SIZE_K; done += ROUND_CODES) {
    EACH(j, FRAGMENTS_N) chunks[j] = next[j];
    if (done + ROUND_CODES < SIZE_K) load_chunks(sizes, columns, first + done + ROUND_CODES, next);
    add_chunks(sizes, sums, rows, chunks, first + done, exchange);
  }
  EACH(i, FRAGMENTS_M) store_fragments(sizes, result, sums[i], at, 16 * i, (__local float *)strips);
}
