// Arithmetic on the bytes and the 16-bit pairs of a word, for operands that are reordered or decoded.

// Each of the selector's four digits picks one of the eight bytes.
INLINE uint permute(uint low, uint high, uint selector) {
  uint picked = 0;
#if PTX
  __asm__("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selector));
#else
  for (int i = 0; i < 4; i++)
    picked |= (uint)(upsample(high, low) >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
#endif
  return picked;
}

#if PTX
#if FORMAT_IS(bf16)
#define PAIRS "bf16x2"
#else
#define PAIRS "f16x2"
#endif

// With two constants, the compiler would take two instructions.
INLINE uint mask_and_set(uint word, uint kept, uint set) {
  __asm__("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(kept), "r"(set));
  return word;
}

INLINE uint to_pair(float2 values) {
  uint bits;
  __asm__("cvt.rn." PAIRS ".f32 %0, %1, %2;" : "=r"(bits) : "f"(values.y), "f"(values.x));
  return bits;
}

INLINE uint fma_pairs(uint a, uint b, uint c) {
  __asm__("fma.rn." PAIRS " %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}
#else
INLINE uint mask_and_set(uint word, uint kept, uint set) { return (word & kept) | set; }

INLINE uint to_pair(float2 values) {
  uint bits = to_bf16_pair(values);
  if (!FORMAT_IS(bf16)) vstorea_half2(values, 0, (__private half *)&bits);
  return bits;
}

INLINE float2 from_pair(uint bits) {
  if (FORMAT_IS(bf16)) return as_float2((uint2)(bits << 16, bits & BF16_BITS));
  return vloada_half2(0, (const __private half *)&bits);
}

INLINE uint fma_pairs(uint a, uint b, uint c) {
  return to_pair(from_pair(a) * from_pair(b) + from_pair(c));
}
#endif

// Adding -0 changes nothing.
INLINE uint multiply_pairs(uint a, uint b) { return fma_pairs(a, b, 0x80008000u); }
