// The types and the arithmetic of binary and prelu. An `input` in memory is computed on as a
// `value`, which gives a `result`, which is stored as an `output`.
//
// OP_name  the operator       INTEGER  the inputs are int32     COMPARES  the output is 0 or 1
// RELU     clamps at zero     ALIGNED  arrays start at a multiple of 16 bytes
#include "common.h"

#if INTEGER
#define VALUE int
#define input int
#elif PRECISION == 16
#define VALUE float
#define input half
#else
#define VALUE REAL
#define input REAL
#endif
#if COMPARES
#define RESULT int
#define output int
#else
#define RESULT VALUE
#define output input
#endif
typedef VALUE value;
typedef RESULT result;
typedef JOIN(VALUE, 4) value4;
typedef JOIN(RESULT, 4) result4;

#define READ LOAD
#if !ALIGNED
#define READ_QUAD(p) LOAD_UNALIGNED(4, p)
#elif PRECISION == 64  // a double4 would need 32-byte alignment
#define READ_QUAD(p) (value4)(LOAD_ALIGNED(2, p), LOAD_ALIGNED(2, (p) + 2))
#elif INTEGER
#define READ_QUAD(p) (*(__global const int4 *)(p))
#else
#define READ_QUAD(p) LOAD_ALIGNED(4, p)
#endif

#define PUT(quad, p) (*(p) = (quad))
#if STREAM && defined(__has_builtin)
#if __has_builtin(__builtin_nontemporal_store)
#undef PUT
#define PUT __builtin_nontemporal_store
#endif
#endif

#if PRECISION == 16 && !COMPARES
#define WRITE STORE
#define WRITE_QUAD(quad, p) (ALIGNED ? vstorea_half4(quad, 0, p) : vstore_half4(quad, 0, p))
#else
#define WRITE(one, p) (*(p) = (one))
#if !ALIGNED
#define WRITE_QUAD(quad, p) vstore4(quad, 0, p)
#elif PRECISION == 64 && !COMPARES
#define WRITE_QUAD(quad, p) \
  (PUT((quad).lo, (__global real2 *)(p)), PUT((quad).hi, (__global real2 *)(p) + 1))
#else
#define WRITE_QUAD(quad, p) PUT(quad, (__global result4 *)(p))
#endif
#endif

#if INTEGER
// Signed overflow is undefined, so whatever may wrap is done unsigned.
#define WRAPPING(a, sign, b) as_int4(as_uint4(a) sign as_uint4(b))

// Dividing by 0, or the lowest number by -1, would trap.
INLINE int4 safe_divisor(int4 b) { return select(b, (int4)1, (b == 0) | (b == -1)); }
INLINE int4 quotient(int4 a, int4 b) {
  return (b == 0) | (b == -1) ? WRAPPING(a, *, b) : a / safe_divisor(b);
}
INLINE int4 leftover(int4 a, int4 b) { return a % safe_divisor(b); }
INLINE int4 power(int4 a, int4 b) {
  int4 product = select((int4)1, (int4)0, (b < 0) & (a != 1) & (a != -1));
  for (b = select(b, b & 1, b < 0); any(b > 0); b >>= 1, a = WRAPPING(a, *, a))
    product = (b & 1) != 0 ? WRAPPING(product, *, a) : product;
  return product;
}
#else
#define WRAPPING(a, sign, b) ((a)sign(b))
#define quotient(a, b) ((a) / (b))
#define leftover fmod
#define power pow
#endif

INLINE result4 combine(value4 a, value4 b) {
#if COMPARES
#if OP_lt
  return -convert_int4(a < b);
#elif OP_le
  return -convert_int4(a <= b);
#elif OP_gt
  return -convert_int4(a > b);
#elif OP_ge
  return -convert_int4(a >= b);
#elif OP_eq
  return -convert_int4(a == b);
#elif OP_ne
  return -convert_int4(a != b);
#endif
#else
  const value4 zero = 0;
#if OP_add
  const value4 c = WRAPPING(a, +, b);
#elif OP_sub
  const value4 c = WRAPPING(a, -, b);
#elif OP_mul
  const value4 c = WRAPPING(a, *, b);
#elif OP_div
  const value4 c = quotient(a, b);
#elif OP_min  // unlike fmin and fmax, these pass a NaN on
  const value4 c = (a < b) | (a != a) ? a : b;
#elif OP_max
  const value4 c = (a > b) | (a != a) ? a : b;
#elif OP_pow
  const value4 c = power(a, b);
#elif OP_squared_difference
  const value4 difference = WRAPPING(a, -, b), c = WRAPPING(difference, *, difference);
#elif OP_mod
  const value4 rest = leftover(a, b);
  const value4 c = (rest != zero) & ((rest < zero) != (b < zero)) ? WRAPPING(rest, +, b) : rest;
#elif OP_prelu
  const value4 c = a >= zero ? a : a * b;
#endif
  return RELU ? (c < zero ? zero : c) : c;
#endif
}
