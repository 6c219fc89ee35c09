// Dequantises two codes at a time, for the matrix units. It follows matrix_words.h.
//
// A chunk is 16 bytes of one column's codes, and lies in one block. Its terms turn a code into a
// weight. The including file defines SECOND: 16 where a pair's second code stays four bits up, which
// only fp16 has the digits for, and else 1.
#define CHUNK_CODES (128 / BITS)
// Whether the codes fit under an exponent of the 16-bit type, where they are exact.
#define IN_PAIRS (PRECISION == 16 && !ZEROS_ARE(float) && !(FORMAT_IS(bf16) && BITS == 8))
#define PAIR_POWER (FORMAT_IS(bf16) ? 128.0f : 1024.0f)
#define PAIR_EXPONENTS (FORMAT_IS(bf16) ? 0x43004300u : 0x64006400u)
#define PAIR_FACTORS (FORMAT_IS(bf16) ? 0x3f803f80u : SECOND > 1 ? 0x2c003c00u : 0x3c003c00u)

INLINE uint2 terms_of(float scale, float zero) {
  if (!IN_PAIRS) return as_uint2((float2)(scale, zero));
  return (uint2)(to_pair((float2)scale), to_pair(-zero - (float2)(PAIR_POWER, PAIR_POWER / SECOND)));
}

// From a code in the low bits, if not IN_PAIRS.
INLINE float weight_of(uint code, uint2 terms) {
  return CENTRED(float, code, 0, as_float(terms.y)) * as_float(terms.x);
}

// From a code in each half of the word.
INLINE uint pair_of(uint codes, uint2 terms) {
  if (!IN_PAIRS) return to_pair((float2)(weight_of(codes, terms), weight_of(codes >> 16, terms)));
  const uint raised = mask_and_set(codes, CODE_MASK | CODE_MASK * SECOND << 16, PAIR_EXPONENTS);
  // Adding a zero that it cannot see keeps the assembler from loading the constant each time.
  const uint factors = PAIR_FACTORS + (SECOND > 1 ? get_local_id(1) : 0);
  return multiply_pairs(fma_pairs(raised, factors, terms.y), terms.x);
}

INLINE uint word_at(uint4 words, int at) {
  const uint2 two = at & 2 ? words.zw : words.xy;
  return at & 1 ? two.y : two.x;
}
