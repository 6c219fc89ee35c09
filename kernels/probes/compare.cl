// Compares a candidate's output with the reference on the device, where both already are.
// Work-item i takes `per_item` elements from i * item_stride on, `element_stride` apart, and leaves
// in partial[i] its sum of squared errors (in units of their scales) and its count of bad elements.
//
// An element is bad if it is further than bound * max(|expected|, its scale) from its value.
// NaN and infinity must be where `expected` has them. A NaN with every bit set marks an element
// that must keep the bits that it had in `before`.
// After its `count` values, `expected` holds three settings:
//   HIGH         sizes up to this have the scale `low`, and larger ones are their own scale
//   HAS_SCALES   1 if, in place of that rule, each element's scale follows the settings
//   IS_BFLOAT16  1 if the output is bfloat16, which compare_float16 then reads in place of half
//
// The arguments of the compare_ kernels are part of the worker protocol.
// NaN is recognised by its bits, since a driver's own settings may turn fast math on.

#define HIGH expected[count]
#define HAS_SCALES (expected[count + 1] != 0)
#define IS_BFLOAT16 (expected[count + 2] != 0)
#define SCALE(i) expected[count + 3 + (i)]

#define ELEMENTS(i)                                                                \
  for (ulong n = 0, i = get_global_id(0) * item_stride; n < per_item && i < count; \
       n++, i += element_stride)

#define PARAMETERS(stored, wide)                                                    \
  __global const stored *actual, __global const stored *before, const ulong offset, \
      __global const wide *expected, const ulong count, const ulong per_item,       \
      const ulong item_stride, const ulong element_stride, __global float2 *partial

// `bits` is an element's unsigned type, and `top` its infinity; the same for the reference's type.
#define COMPARE(name, stored, bits, top, wide, wide_bits, wide_top, READ)                      \
  __kernel void name(PARAMETERS(stored, wide), const wide low, const wide bound) {             \
    const bits no_sign = (bits)-1 >> 1;                                                        \
    const wide_bits wide_no_sign = (wide_bits)-1 >> 1;                                         \
    const wide high = HIGH;                                                                    \
    const bool has_scales = HAS_SCALES;                                                        \
    float squares = 0, bad = 0;                                                                \
    ELEMENTS(i) {                                                                              \
      const bits got = ((__global const bits *)actual)[offset + i];                            \
      const wide_bits want = ((__global const wide_bits *)expected)[i];                        \
      if (want == (wide_bits)-1) {                                                             \
        bad += got != ((__global const bits *)before)[offset + i];                             \
      } else if ((want & wide_no_sign) > wide_top) {                                           \
        bad += (got & no_sign) <= top;                                                         \
      } else if ((want & wide_no_sign) == wide_top) {                                          \
        bad += (got & no_sign) != top || (got > no_sign) != (want > wide_no_sign);             \
      } else if ((got & no_sign) >= top) {                                                     \
        bad += 1;                                                                              \
      } else {                                                                                 \
        const wide size = fabs(expected[i]);                                                   \
        const wide distance = fabs(READ(offset + i, actual) - expected[i]);                    \
        const wide scale = has_scales ? SCALE(i) : size > high ? size : low;                   \
        const float error = distance / scale;                                                  \
        squares += error * error;                                                              \
        bad += distance > bound * fmax(size, scale);                                           \
      }                                                                                        \
    }                                                                                          \
    partial[get_global_id(0)] = (float2)(squares, bad);                                        \
  }

#define READ_PLAIN(index, array) (array)[index]
#define TOP_16 (IS_BFLOAT16 ? 0x7f80 : 0x7c00)
#define READ_16(index, array) (IS_BFLOAT16 ? as_float((uint)got << 16) : vload_half(index, array))

COMPARE(compare_float16, half, ushort, TOP_16, float, uint, 0x7f800000u, READ_16)
COMPARE(compare_float32, float, uint, 0x7f800000u, float, uint, 0x7f800000u, READ_PLAIN)

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define DOUBLE_TOP 0x7ff0000000000000ul
COMPARE(compare_float64, double, ulong, DOUBLE_TOP, double, ulong, DOUBLE_TOP, READ_PLAIN)
#endif

// Counts the elements that differ from `other`, bit for bit.
#define COUNT_UNEQUAL(name, type, other)           \
  __kernel void name(PARAMETERS(type, type)) {     \
    uint bad = 0;                                  \
    ELEMENTS(i) bad += actual[offset + i] != other; \
    partial[get_global_id(0)] = (float2)(0, bad);  \
  }

// Integers of any width must match exactly.
COUNT_UNEQUAL(compare_bytes, uchar, expected[i])
// Whether a run has changed an array at all.
COUNT_UNEQUAL(changed_bytes, uchar, before[offset + i])
COUNT_UNEQUAL(changed_words, uint, before[offset + i])
