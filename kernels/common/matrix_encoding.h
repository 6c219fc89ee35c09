// Turns a `Unit` into the `Words` that matrix_unit.h multiplies.
//
// Split products give the infinities and NaNs of plain ones, by three rules:
// - An infinity or NaN becomes the low part, beside a high part of 1 with its sign. As a high part
//   it would meet the other number's low part, which may be zero.
// - A high part is cut, not rounded, where the rest could reach 1. Both parts then have one sign,
//   so their products overflow in one direction.
// - In the top octave the low part is cut too, or the parts could add up to infinity.
#define TOP_OCTAVE 0x1p127f
#define BF16_ROUNDED 256

INLINE float cut(float value, uint kept) { return as_float(as_uint(value) & kept); }

// The other mask leaves 1 of an exponent that is all ones.
INLINE float cut_high(float value, uint kept) {
  return cut(value, isfinite(value) ? kept : 0xbf800000u);
}

// The high and the low part.
INLINE uint2 split_tf32(float value) {
  const float high = cut_high(value, TF32_BITS);
  const uint low = as_uint(value - high) + (fabs(value) < TOP_OCTAVE ? 0x1000u : 0);
  return (uint2)(as_uint(high), low & TF32_BITS);
}

// The units ignore a float's 13 lowest bits, so one below the top octave serves as its own high
// part. This is the rest, raised so that the same cut rounds it.
INLINE uint low_part(uint bits) {
  return as_uint(as_float(bits) - cut(as_float(bits), TF32_BITS)) + 0x1000u;
}

// These two leave the rounding to to_bf16_pair.
INLINE float bf16_high(float value) {
  return fabs(value) < BF16_ROUNDED ? value : cut_high(value, BF16_BITS);
}

INLINE float bf16_low(float value, float rest) {
  return fabs(value) < TOP_OCTAVE ? rest : cut(rest, BF16_BITS);
}

// The pair of high parts, and the pair of low ones.
INLINE uint2 split_bf16(float2 values, bool is_ordinary) {
  const uint high =
      to_bf16_pair(is_ordinary ? values : (float2)(bf16_high(values.x), bf16_high(values.y)));
  float2 rest = values - as_float2((uint2)(high << 16, high & BF16_BITS));
  if (!is_ordinary) rest = (float2)(bf16_low(values.x, rest.x), bf16_low(values.y, rest.y));
  return (uint2)(high, to_bf16_pair(rest));
}

// `is_ordinary` says that the rules change nothing, which saves over half of the work.
INLINE Words encode_as(Unit unit, bool is_ordinary) {
#if PRECISION == 16
  return as_uint2(unit);
#elif FORMAT_IS(fp64)
  return as_uint4(unit);
#elif FORMAT_IS(tf32)
  return (uint2)(to_tf32(unit.x), to_tf32(unit.y));
#elif FORMAT_IS(tf32x3)
  const uint2 bits = as_uint2(unit);
  if (is_ordinary) return (uint4)(bits, low_part(bits.x), low_part(bits.y));
  return ((uint4)(split_tf32(unit.x), split_tf32(unit.y))).xzyw;
#else
  return ((uint4)(split_bf16(unit.lo, is_ordinary), split_bf16(unit.hi, is_ordinary))).xzyw;
#endif
}

INLINE Words encode(Unit unit) { return encode_as(unit, false); }

// For main loops, where one test for all the units is cheaper than the rules.
INLINE void encode_all(const Unit *units, int count, Words *words) {
  UNROLL for (int i = 0; i < count; i++) words[i] = encode_as(units[i], true);
#if IS_SPLIT
  Unit squares = 0;
  UNROLL for (int i = 0; i < count; i++) squares += units[i] * units[i];
  if (dot(squares, (Unit)1) < (FORMAT_IS(bf16x3) ? BF16_ROUNDED * BF16_ROUNDED : INFINITY)) return;
  UNROLL for (int i = 0; i < count; i++) words[i] = encode(units[i]);
#endif
}
