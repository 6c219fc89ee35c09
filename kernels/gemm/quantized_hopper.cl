// Rows times quantised weights on Hopper's matrix units, as C's transpose: the weights' columns are
// a tile's rows. Their codes are fed as they lie (hopper_feeding.h), and dequantised in registers.
// quantized_operands.h gives the layout.
//
// A buffer has 128 bytes of each column's codes, and after those the terms of their 8 chunks
// (quantized_pairs.h).
#include "quantized_operands.h"

#define TILES_M CEIL_DIV(SIZE_N, TILE_M)
#define TILES_N CEIL_DIV(SIZE_M, TILE_N)
#define PRODUCTS 1
#define LINE_DEPTH ROUND_UP(SIZE_K, 1024 / BITS)
#define PASSES 1

#define TASK_LINES 16
#define FEED_TASKS (TILE_M * 8 / TASK_LINES)
#define FEED_UNROLL 1
#define LINE_SPACING 1
#define DECODES 1
#define CODE_STEPS (32 / BITS / UNIT)
#define TERMS_START (144 * TILE_M)
#define TERMS_PITCH (TILE_M + 4)

// The scale, and unless it is the middle code, the zero point.
#if ZEROS_ARE(none)
typedef uint Terms;
#else
typedef uint2 Terms;
#endif
typedef struct { uint4 words; uint2 terms; } Codes;
typedef struct { const __global storage *a; Column first; } Source;
#define SOURCE_ARGUMENTS const __global storage *restrict a, int a_offset, WEIGHT_ARGUMENTS
#define SOURCE {a + a_offset, FIRST_COLUMN}
typedef struct { __global storage *c; Epilogue epilogue; } Result;
#define RESULT {c + c_offset, EPILOGUE(0, 0)}

#include "hopper_product.h"

#define SECOND (IN_PAIRS && BITS == 4 && FORMAT_IS(fp16) ? 16 : 1)
#include "quantized_pairs.h"

INLINE __local Terms *terms_at(const __local uchar *buffer, uint line, int chunk) {
  return (__local Terms *)(buffer + TERMS_START) + (chunk * TERMS_PITCH + line);
}

// A task is one chunk of every fourth line, so that a warp reads whole runs of 128 bytes.
INLINE void feed(Sizes sizes, Source source, Tile tile, int round, uint task, __local uchar *buffer) {
  const uint chunk = task % 8, first = task / 32 * (4 * TASK_LINES) + task % 32 / 8;
  const uint wanted = round * ROUND_K + chunk * CHUNK_CODES;
  const bool is_inside = SIZE_K % (8 * CHUNK_CODES) == 0 || wanted < SIZE_K;
  const uint k = is_inside ? wanted : 0;
  const int n = tile.down * TILE_M + first;
  const Column start = column_at(sizes, source.first, n);
  float scales[TASK_LINES], zeros[TASK_LINES];
#define COLUMN(i) column_after(sizes, start, SIZE_N % TILE_M && n + 4 * (i) >= SIZE_N ? 0 : 4 * (i))
  UNROLL for (int i = 0; i < TASK_LINES; i++) {
    copy_chunk(buffer + LINE_START(first) + LINE_START(4 * i) + 16 * chunk,
               COLUMN(i).words + k / PER_WORD, is_inside);
  }
  UNROLL for (int i = 0; i < TASK_LINES; i++)
    scales[i] = LOAD(COLUMN(i).scales + k / BLOCK), zeros[i] = zero_of(COLUMN(i), k / BLOCK);
  UNROLL for (int i = 0; i < TASK_LINES; i++) {
    const uint2 terms = terms_of(is_inside ? scales[i] : 0, zeros[i]);
#if ZEROS_ARE(none)
    terms_at(buffer, first, chunk)[4 * i] = terms.x;
#else
    terms_at(buffer, first, chunk)[4 * i] = terms;
#endif
  }
}

INLINE uint line_of(Sizes sizes, Tile tile, int row) { return row; }
INLINE int shift_of(Sizes sizes, int side, int round) { return 0; }

INLINE Codes load_codes(const __local uchar *buffer, uint line, int first_step) {
  const int chunk = first_step / CODE_STEPS;
  Codes codes;
  codes.words = *(const __local uint4 *)(buffer + LINE_START(line) + 16 * chunk);
#if ZEROS_ARE(none)
  codes.terms = (uint2)(*terms_at(buffer, line, chunk), terms_of(0, 1 << (BITS - 1)).y);
#else
  codes.terms = *terms_at(buffer, line, chunk);
#endif
  return codes;
}

// Half a step is 2 UNIT codes, of which item q takes one word's worth.
INLINE uint decode_half(Codes codes, int index, uint q) {
  const int bit = index * 2 * UNIT * BITS;
  const uint word = word_at(codes.words, bit / 32);
  if (UNIT == 2) return as_uint(weight_of(word >> (bit % 32 + q * BITS), codes.terms));
  if (BITS == 8)
    return pair_of(permute(word, word_at(codes.words, bit / 32 + 1), 0x0100 + 0x0202 * q), codes.terms);
  // The pair's codes share byte q.
  return pair_of(permute(word, SECOND > 1 ? word : word >> 4, 0x0400 + 0x0101 * q), codes.terms);
}

INLINE uint2 decode_step(Codes codes, int step, uint q) {
  return (uint2)(decode_half(codes, 2 * step, q), decode_half(codes, 2 * step + 1, q));
}

INLINE uint lines_of(Sizes sizes, int side) { return SIZE_M; }
INLINE uint k_step_of(Sizes sizes, int side) { return 1; }

INLINE Unit unit_of_b(Sizes sizes, const __global element *a, uint line, int k) {
  return load_unit(a + line * SIZE_K + k, 1, SIZE_K - k, B_WHOLE);
}

INLINE Map map_of(Sizes sizes, int side, const __global operand *start) {
  const int line = PACK_B ? PACKED_LINE : SIZE_K;
  const Map map = {start, (int4)(line, SIZE_M, 1, 1), (int4)(1, line, 0, 0),
                   (int4)(ROUND_K, TILE_N, 1, 1), (int4)1};
  return map;
}

INLINE int4 corner_of(Sizes sizes, int side, Tile tile, int round) {
  return (int4)(round * ROUND_STEP(1), tile.across * TILE_N, 0, 0);
}

INLINE bool exists(Sizes sizes, Tile tile, int row, int column) {
  return (SIZE_N % TILE_M == 0 || tile.down * TILE_M + row < SIZE_N) &&
         (SIZE_M % TILE_N == 0 || tile.across * TILE_N + column < SIZE_M);
}

INLINE float direct_sum(Sizes sizes, Source source, Tile tile, int row, int column) {
  return plain_sum(sizes, source.a + (tile.across * TILE_N + column) * SIZE_K,
                   column_at(sizes, source.first, tile.down * TILE_M + row));
}

INLINE void store_c(Sizes sizes, Result result, Tile tile, int row, int column,
                    VECTOR(C_WIDTH) sums) {
  if (!exists(sizes, tile, row, column)) return;
  const int n = tile.down * TILE_M + row;
  const long at = (long)(tile.across * TILE_N * SIZE_N + n) + (long)column * SIZE_N;
  sums = FINISH(C_WIDTH, sums, LOAD_ALIGNED(C_WIDTH, result.epilogue.bias + n),
                LOAD_ALIGNED(C_WIDTH, result.epilogue.residual + at));
  STORE_ALIGNED(C_WIDTH, sums, result.c + at);
}
