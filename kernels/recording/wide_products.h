// mad24 and mul24 as ordinary products, since many devices need extra instructions for 24 bits.
// They are computed unsigned, so that they wrap around as the built-in ones do.

#define TUNED_WIDE(T, U)                                                         \
  __attribute__((overloadable)) T tuned_mad24(T tuned_a, T tuned_b, T tuned_c) { \
    return as_##T(as_##U(tuned_a) * as_##U(tuned_b) + as_##U(tuned_c));          \
  }                                                                              \
  __attribute__((overloadable)) T tuned_mul24(T tuned_a, T tuned_b) {            \
    return as_##T(as_##U(tuned_a) * as_##U(tuned_b));                            \
  }
#define TUNED_BOTH(N) TUNED_WIDE(int##N, uint##N) TUNED_WIDE(uint##N, uint##N)
TUNED_BOTH() TUNED_BOTH(2) TUNED_BOTH(3) TUNED_BOTH(4) TUNED_BOTH(8) TUNED_BOTH(16)

#undef mad24
#undef mul24
#define mad24 tuned_mad24
#define mul24 tuned_mul24
