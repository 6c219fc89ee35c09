// How the warps of work-groups that share a tile (hopper_tasks.h) pass their sums on.
//
// Each warp of each work-group has a place in `partial`, and a flag after all those. Whoever reads
// a flag clears it, and no other memory is likely to hold its 64 bits, so no launch has to.
#define WARP_VECTORS (32 * BLOCKS * SUMS / 4)
#define SENT 0x9e3779b97f4a7c15ul

INLINE uint place_of(uint back) {
  return (get_group_id(0) - back) * (4 * TEAMS) + get_local_id(0) / 32;
}

INLINE __global float4 *sums_of(__global float *partial, uint back) {
  return (__global float4 *)partial + (place_of(back) * WARP_VECTORS + get_local_id(0) % 32);
}

INLINE __global ulong *flag_of(__global float *partial, uint back) {
  return (__global ulong *)(partial + WORKERS * TILE_M * TILE_N) + place_of(back);
}

#define EACH_VECTOR \
  UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int i = 0; i < SUMS; i += 4)

INLINE void send_sums(float sums[BLOCKS][SUMS], __global float *partial) {
  __global float4 *to = sums_of(partial, 0);
  EACH_VECTOR to[8 * (block * SUMS + i)] = pack4(sums[block] + i);
  sync_warp();
  if (IS_FIRST_LANE) release_flag(flag_of(partial, 0), SENT);
}

// In a fixed order, so that results repeat exactly.
INLINE void add_sent_sums(float sums[BLOCKS][SUMS], __global float *partial, uint helpers) {
  const uint lane = get_local_id(0) % 32;
  if (lane < helpers) {
    while (acquire_flag(flag_of(partial, lane + 1)) != SENT) {}
    *flag_of(partial, lane + 1) = 0;
  }
  sync_warp();
  NO_UNROLL for (uint back = 1; back <= helpers; back++) {
    const __global float4 *from = sums_of(partial, back);
    EACH_VECTOR unpack4(pack4(sums[block] + i) + from[8 * (block * SUMS + i)], sums[block] + i);
  }
}
