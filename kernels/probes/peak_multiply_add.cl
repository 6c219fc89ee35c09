// Nothing but independent chains of multiply-adds in registers: the device's compute peak.
//
// TYPE    the type of the arithmetic
// WIDTH   1, 2, 4, 8 or 16 lanes
// CHAINS  enough to hide the latency of one multiply-add
// ROUNDS  multiply-adds in each chain
//
// `factor` and `addend` arrive at run time, so that no compiler can fold the loop. Both are 1,
// which makes each chain count its own rounds, exactly, even in half precision.
#include "common.h"

#if NEEDS_FP16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
#if WIDTH == 1
#define LANES(type) type
#define LOAD_LANES(index, p) (p)[index]
#define STORE_LANES(value, index, p) ((p)[index] = (value))
#else
#define LANES(type) JOIN(type, WIDTH)
#define LOAD_LANES JOIN(vload, WIDTH)
#define STORE_LANES JOIN(vstore, WIDTH)
#endif
#define CONVERT(type, value) JOIN(convert_, LANES(type))(value)

__kernel __attribute__((vec_type_hint(LANES(TYPE)))) void
multiply_add(const __global float *starts, __global float *sums, float factor, float addend) {
  const size_t item = get_global_id(0);
  const LANES(TYPE) a = (TYPE)factor, b = (TYPE)addend;
  const LANES(float) start = LOAD_LANES(item, starts);
  LANES(TYPE) chains[CHAINS];
  UNROLL for (int c = 0; c < CHAINS; ++c) chains[c] = CONVERT(TYPE, start + (float)c);

  // A GPU spends a slot on each loop instruction, so the body is long.
  NO_UNROLL for (int done = 0; done < ROUNDS; done += 32) {
    UNROLL for (int r = 0; r < 32; ++r) {
      UNROLL for (int c = 0; c < CHAINS; ++c) chains[c] = chains[c] * a + b;
    }
  }

  LANES(float) sum = 0;
  UNROLL for (int c = 0; c < CHAINS; ++c) sum += CONVERT(float, chains[c]);
  STORE_LANES(sum, item, sums);
}
