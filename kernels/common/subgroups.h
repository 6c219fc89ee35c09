// Lanes that share values and move blocks together, on any device.
//
// SUBGROUP_BODY  1 cl_intel_subgroups, 2 cl_khr_subgroup_shuffle, 3 inline PTX, 4 local memory.
// SUBGROUP_SIZE  lanes in a subgroup: a power of two.
//
// A kernel carries SUBGROUP_KERNEL, and its work-group is a multiple of SUBGROUP_SIZE along
// axis 0. All lanes of a subgroup must reach a block read or write together, with the same
// arguments. All items of the work-group must reach a shuffle, since it may hold barriers.
#ifndef SUBGROUPS_H
#define SUBGROUPS_H

#include "common.h"

#define SUBGROUP_INTEL (SUBGROUP_BODY == 1)
#define SUBGROUP_KHR (SUBGROUP_BODY == 2)
#define SUBGROUP_PTX (SUBGROUP_BODY == 3)
#define SUBGROUP_LOCAL (SUBGROUP_BODY == 4)

#if SUBGROUP_REQUIRE_SIZE
#define SUBGROUP_KERNEL __attribute__((intel_reqd_sub_group_size(SUBGROUP_SIZE)))
#else
#define SUBGROUP_KERNEL
#endif

// Where the size cannot be required, a subgroup is an aligned part of the hardware's.
INLINE int subgroup_lane(void) {
#if SUBGROUP_INTEL
  return get_sub_group_local_id();
#else
  return get_local_id(0) % SUBGROUP_SIZE;
#endif
}

// ---- Shuffles, of `type` float or int ----
//
// SUBGROUP_SLOTS(type, slots, count, items)   at kernel scope, in a work-group of `items`: room
//                                             for each lane to offer `count` values
// SUBGROUP_SHUFFLE(type, slots, value, lane)  the `value` that `lane` holds
//
// To pay for local memory's barriers once for many values, offer them all, then take them:
// SUBGROUP_OFFER(slots, values, count)             `values` is a private array
// SUBGROUP_TAKE(type, slots, values, index, lane)  the values[index] that `lane` offered
#if SUBGROUP_LOCAL

INLINE int subgroup_first_item(void) {
  const int row = get_local_id(2) * get_local_size(1) + get_local_id(1);
  return row * (int)get_local_size(0) + (int)get_local_id(0) - subgroup_lane();
}

#define SUBGROUP_SLOTS(type, slots, count, items) __local type slots[count][items]
#define SUBGROUP_SLOT(slots, index, lane) slots[index][subgroup_first_item() + (lane)]
#define SUBGROUP_OFFER(slots, values, count)                         \
  do {                                                               \
    barrier(CLK_LOCAL_MEM_FENCE);                                    \
    UNROLL for (int each_ = 0; each_ < (count); each_++)             \
      SUBGROUP_SLOT(slots, each_, subgroup_lane()) = (values)[each_]; \
    barrier(CLK_LOCAL_MEM_FENCE);                                    \
  } while (0)
#define SUBGROUP_TAKE(type, slots, values, index, lane) SUBGROUP_SLOT(slots, index, lane)
#define SUBGROUP_SHUFFLE(type, slots, value, lane) \
  JOIN(subgroup_exchange_, type)(&SUBGROUP_SLOT(slots, 0, 0), value, lane)
#define SUBGROUP_DEFINE_EXCHANGE(type)                                              \
  INLINE type subgroup_exchange_##type(__local type *slots, type value, int lane) { \
    barrier(CLK_LOCAL_MEM_FENCE);                                                   \
    slots[subgroup_lane()] = value;                                                 \
    barrier(CLK_LOCAL_MEM_FENCE);                                                   \
    return slots[lane];                                                             \
  }
SUBGROUP_DEFINE_EXCHANGE(float)
SUBGROUP_DEFINE_EXCHANGE(int)

#else

#if SUBGROUP_INTEL
#define SUBGROUP_EXCHANGE(type, value, lane) intel_sub_group_shuffle((type)(value), (uint)(lane))
#elif SUBGROUP_KHR
#define SUBGROUP_EXCHANGE(type, value, lane) \
  sub_group_shuffle((type)(value), (uint)(get_sub_group_local_id() - subgroup_lane() + (lane)))
#elif SUBGROUP_PTX
INLINE int subgroup_exchange_bits(int value, int lane) {
  // The fourth operand splits the warp into parts of SUBGROUP_SIZE. The mask may name lanes that
  // the work-group lacks: those count as having exited.
  int taken;
  asm volatile("shfl.sync.idx.b32 %0, %1, %2, %3, 0xffffffff;"
               : "=r"(taken)
               : "r"(value), "r"(lane), "n"((32 - SUBGROUP_SIZE) << 8 | 31));
  return taken;
}
#define SUBGROUP_EXCHANGE(type, value, lane) \
  JOIN(as_, type)(subgroup_exchange_bits(as_int((type)(value)), lane))
#else
#error "SUBGROUP_BODY must be 1 to 4"
#endif

#define SUBGROUP_SLOTS(type, slots, count, items)
#define SUBGROUP_OFFER(slots, values, count)
#define SUBGROUP_TAKE(type, slots, values, index, lane) SUBGROUP_EXCHANGE(type, (values)[index], lane)
#define SUBGROUP_SHUFFLE(type, slots, value, lane) SUBGROUP_EXCHANGE(type, value, lane)

#endif

// ---- Blocks of a buffer, of `type` float, int or half ----
//
// SUBGROUP_READ(type, count, from, values)  values[i] = from[i * SUBGROUP_SIZE + lane]
// SUBGROUP_WRITE(type, count, values, to)   the reverse
//
// `count` is a constant, and `values` a private array (of float for half). Any address is right;
// Intel's block instructions are used where it is a multiple of 16 bytes.
#define SUBGROUP_READ(type, count, from, values) JOIN(subgroup_read_, type)(count, from, values)
#define SUBGROUP_WRITE(type, count, values, to) JOIN(subgroup_write_, type)(count, values, to)

#define SUBGROUP_EACH_ROW UNROLL for (int i = 0; i < count; i++)
#define SUBGROUP_ROW(p) ((p) + i * SUBGROUP_SIZE)

#if SUBGROUP_INTEL
// Four rows to an instruction, then the rest one by one.
#define SUBGROUP_READ_WORDS(word, instruction, decode)                                \
  if ((size_t)from % 16 == 0) {                                                       \
    const __global word *words = (const __global word *)from;                         \
    SUBGROUP_EACH_ROW if (i >= count / 4 * 4) {                                       \
      values[i] = decode(instruction(SUBGROUP_ROW(words)));                           \
    } else if (i % 4 == 0) {                                                          \
      const word##4 four = instruction##4(SUBGROUP_ROW(words));                       \
      values[i] = decode(four.x), values[i + 1] = decode(four.y);                     \
      values[i + 2] = decode(four.z), values[i + 3] = decode(four.w);                 \
    }                                                                                 \
    return;                                                                           \
  }
#define SUBGROUP_WRITE_WORDS(word, instruction, encode)                               \
  if ((size_t)to % 16 == 0 && SUBGROUP_SIZE * sizeof(word) % 16 == 0) {               \
    __global word *words = (__global word *)to;                                       \
    SUBGROUP_EACH_ROW if (i >= count / 4 * 4) {                                       \
      instruction(SUBGROUP_ROW(words), encode(values[i]));                            \
    } else if (i % 4 == 0) {                                                          \
      const word##4 four = {encode(values[i]), encode(values[i + 1]),                 \
                            encode(values[i + 2]), encode(values[i + 3])};            \
      instruction##4(SUBGROUP_ROW(words), four);                                      \
    }                                                                                 \
    return;                                                                           \
  }
#else
#define SUBGROUP_READ_WORDS(word, instruction, decode)
#define SUBGROUP_WRITE_WORDS(word, instruction, encode)
#endif

#define SUBGROUP_DEFINE_BLOCKS(type)                                                     \
  INLINE void subgroup_read_##type(int count, const __global type *from, type *values) { \
    SUBGROUP_READ_WORDS(uint, intel_sub_group_block_read, as_##type)                     \
    SUBGROUP_EACH_ROW values[i] = SUBGROUP_ROW(from)[subgroup_lane()];                   \
  }                                                                                      \
  INLINE void subgroup_write_##type(int count, const type *values, __global type *to) {  \
    SUBGROUP_WRITE_WORDS(uint, intel_sub_group_block_write, as_uint)                     \
    SUBGROUP_EACH_ROW SUBGROUP_ROW(to)[subgroup_lane()] = values[i];                     \
  }
SUBGROUP_DEFINE_BLOCKS(float)
SUBGROUP_DEFINE_BLOCKS(int)

#if SUBGROUP_SHORT_BLOCKS
INLINE float subgroup_from_half(ushort bits) { return vload_half(0, (const half *)&bits); }
INLINE ushort subgroup_to_half(float value) {
  ushort bits;
  vstore_half(value, 0, (half *)&bits);
  return bits;
}
#endif

INLINE void subgroup_read_half(int count, const __global half *from, float *values) {
#if SUBGROUP_SHORT_BLOCKS
  SUBGROUP_READ_WORDS(ushort, intel_sub_group_block_read_us, subgroup_from_half)
#endif
  SUBGROUP_EACH_ROW values[i] = vload_half(i * SUBGROUP_SIZE + subgroup_lane(), from);
}

INLINE void subgroup_write_half(int count, const float *values, __global half *to) {
#if SUBGROUP_SHORT_BLOCKS
  SUBGROUP_WRITE_WORDS(ushort, intel_sub_group_block_write_us, subgroup_to_half)
#endif
  SUBGROUP_EACH_ROW vstore_half(values[i], i * SUBGROUP_SIZE + subgroup_lane(), to);
}

// ---- Blocks of a one-channel float image ----
#ifdef __IMAGE_SUPPORT__

// values[i] = the pixel (x + lane, y + i). The block must lie inside the image: past its edge,
// drivers return anything.
INLINE void subgroup_read_image(int count, __read_only image2d_t image, int x, int y,
                                float *values) {
#if SUBGROUP_INTEL
  SUBGROUP_EACH_ROW if (i >= count / 8 * 8) {
    values[i] = as_float(intel_sub_group_block_read(image, (int2)(4 * x, y + i)));
  } else if (i % 8 == 0) {
    vstore8(as_float8(intel_sub_group_block_read8(image, (int2)(4 * x, y + i))), 0, values + i);
  }
#else
  SUBGROUP_EACH_ROW values[i] = read_imagef(image, (int2)(x + subgroup_lane(), y + i)).x;
#endif
}

#endif
#endif
