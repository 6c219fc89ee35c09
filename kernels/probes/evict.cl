// Reads a buffer that is larger than the caches, so that they hold nothing else afterwards.
//
// It leaves no line dirty, which the next kernel would pay to write back. Only a new buffer is
// written, since a CPU maps untouched pages to one page of zeros.
//
// RUN  vectors that an item reads, STEP vectors apart
__kernel __attribute__((vec_type_hint(uint4))) void evict(__global uint4 *lines) {
  const uint item = get_global_id(0), first = item / STEP * (STEP * RUN) + item % STEP;
  uint4 differs = 0;
  for (uint i = 0; i < RUN; i++) differs |= lines[first + i * STEP] ^ (first + 1);
  if (any(differs != 0))
    for (uint i = 0; i < RUN; i++) lines[first + i * STEP] = first + 1;
}
