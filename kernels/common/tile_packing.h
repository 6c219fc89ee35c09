// Copies an operand of tile_product.h to [PADDED_K][padded], with zeros past its edges. It then
// loads as aligned vectors with no tests. Each work-group has a 32 x 32 block, which it reads along
// K or else across the lines, whichever is contiguous.
#define PACK_MEMORY(name) __local real name[32 * 33]

INLINE void pack_block(Sizes sizes, const __global storage *from, __global storage *to,
                       __local real *block, uint lines, uint padded, uint line_step, uint k_step) {
  const uint lane = get_local_id(0) % 32, warp = get_local_id(0) / 32, group = get_group_id(0);
  const uint first_line = group % CEIL_DIV(padded, 32) * 32;
  const uint first_k = group / CEIL_DIV(padded, 32) * 32;
  UNROLL for (uint i = 0; i < 32; i += ITEMS / 32) {
    const uint across = k_step == 1 ? i + warp : lane, down = k_step == 1 ? lane : i + warp;
    const uint line = first_line + across, k = first_k + down;
    block[down * 33 + across] =
        line < lines && k < SIZE_K ? LOAD(from + (line * line_step + k * k_step)) : 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (uint i = 0; i < 32; i += ITEMS / 32) {
    const uint line = first_line + lane, k = first_k + i + warp;
    if (line < padded && k < PADDED_K) STORE(block[(i + warp) * 33 + lane], to + k * padded + line);
  }
}
