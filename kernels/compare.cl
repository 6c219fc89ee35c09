// Compares a candidate's output with the reference on the device, where both already are.
// Work-item i takes `per_item` elements from i * item_stride on, `element_stride` apart, and leaves
// in partial[i] its sum of squared errors (in units of `scale`) and its count of bad elements.
// An element is bad if it is NaN, or further than bound * max(|expected|, scale) from its value.
// A NaN in `expected` marks an element that must keep the bits that it had in `before`.
#define ELEMENTS(i)                                                                    \
  for (ulong n = 0, i = get_global_id(0) * item_stride; n < per_item && i < count; \
       n++, i += element_stride)

#define PARAMETERS(stored, wide)                                                          \
  __global const stored *actual, __global const stored *before, const ulong offset,      \
      __global const wide *expected, const ulong count, const ulong per_item,            \
      const ulong item_stride, const ulong element_stride, __global float2 *partial

#define COMPARE(name, stored, bits, wide, READ)                                           \
  __kernel void name(PARAMETERS(stored, wide), const wide scale, const wide bound) {      \
    float squares = 0, bad = 0;                                                           \
    ELEMENTS(i) {                                                                         \
      const wide want = expected[i], got = READ(offset + i, actual);                      \
      if (isnan(want)) {                                                                  \
        bad += ((__global const bits *)actual)[offset + i] !=                             \
               ((__global const bits *)before)[offset + i];                               \
      } else if (got != want) {                                                           \
        const wide distance = fabs(got - want);                                           \
        const float error = distance / scale;                                             \
        squares += error * error;                                                         \
        bad += !(isfinite(distance) && distance <= bound * fmax(fabs(want), scale));      \
      }                                                                                   \
    }                                                                                     \
    partial[get_global_id(0)] = (float2)(squares, bad);                                   \
  }

#define READ_PLAIN(index, array) (array)[index]

COMPARE(compare_float16, half, ushort, float, vload_half)
COMPARE(compare_float32, float, uint, float, READ_PLAIN)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
COMPARE(compare_float64, double, ulong, double, READ_PLAIN)
#endif

// Integers of any width must match exactly.
__kernel void compare_bytes(PARAMETERS(uchar, uchar)) {
  float bad = 0;
  ELEMENTS(i) bad += actual[offset + i] != expected[i];
  partial[get_global_id(0)] = (float2)(0, bad);
}
