// Copies between buffers too large for a cache: the device's bandwidth peak.
//
// WIDTH  4 or 16 words for each work-item
//
// The data is made and checked here, as sending it would take far longer than copying it. Each
// copy adds 1, so the last buffer shows that every copy moved every word.
#include "common.h"

typedef JOIN(uint, WIDTH) words;
// The hint stops a CPU compiler from vectorising across work-items, with gathers.
#define KERNEL __kernel __attribute__((vec_type_hint(words))) void

KERNEL fill(__global words *to) { to[get_global_id(0)] = (words)((uint)get_global_id(0)); }

KERNEL copy(const __global words *from, __global words *to) {
  to[get_global_id(0)] = from[get_global_id(0)] + 1;
}

// `found` starts as zeros. It gets the count of copies, and then 1 if any word is wrong.
KERNEL inspect(const __global words *from, __global uint *found, uint copies) {
  const uint item = get_global_id(0);
  const words value = from[item];
  if (item == 0) found[0] = value.s0;
  if (any(value != (words)(item + copies))) found[1] = 1;
}
