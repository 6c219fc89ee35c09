// The kernels of C = A B on Hopper's matrix units. hopper_tiling.h explains the parameters.
//
// PTX_EDITED is 1 only where the builder will also edit the PTX. Any other gets the plain body.
#include "hopper_tiling.h"
#include "hopper_packing.h"

// Either gives the type `Memory`, PRODUCT_MEMORY and `run_tasks`.
#if PTX_EDITED
#include "hopper_pipeline.h"
#else
#include "hopper_plain.h"
#endif

// `scratch` has 384 bytes for each work-group, and 128 to spare. If the work-group's size were
// declared, NVIDIA's assembler would ignore the plan's limit on registers.
__kernel
void hopper_product(SOURCE_ARGUMENTS, const __global operand *b, int b_offset,
                    __global uint *scratch, __global float *partial,
                    RESULT_ARGUMENTS SIZES_ARGUMENT) {
  PRODUCT_MEMORY(memory);
  if (get_group_id(0) >= end_of_tasks(sizes)) return;
  const Source source = SOURCE;
#if FEEDERS
  const Map maps[2] = {{0}, map_of(sizes, 1, b + b_offset)};
#else
  const Map maps[2] = {map_of(sizes, 0, source), map_of(sizes, 1, b + b_offset)};
#endif
  const Result result = RESULT;
  run_tasks(sizes, source, maps, scratch, result, partial, &memory);
}

#if SPLIT > 1
// It adds the parts in a fixed order, so results repeat exactly.
PACK_KERNEL hopper_reduce(const __global float *restrict partial, RESULT_ARGUMENTS SIZES_ARGUMENT) {
  const uint first = get_global_id(0) * C_WIDTH, size = TILE_M * TILE_N;
  const uint task = first / size * SPLIT, at = first % size;
  if (task >= TILES * SPLIT) return;
  VECTOR(C_WIDTH) sums = 0;
  UNROLL for (int part = 0; part < SPLIT; part++)
    sums += *(const __global VECTOR(C_WIDTH) *)(partial + ((task + part) * size + at));
  const Result result = RESULT;
  store_c(sizes, result, find_tile(sizes, task), at / TILE_N, at % TILE_N, sums);
}
#endif
