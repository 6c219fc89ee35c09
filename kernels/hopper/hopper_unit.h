// Hopper's copy engine, barriers and matrix instruction, in PTX. Local memory goes by its address.
//
// OpenCL's compiler has no way to target sm_90a, which some of these need. They are written as
// comments, and whoever builds the plan changes the target and removes the marks.
//
// The plan defines the text of the matrix instruction's operands, since macros cannot count:
// SUM_OPERANDS(sums), SUM_SLOTS for the sums, A and B, and the slot after those, KEEP_SLOT.
#define EDITED "//edit "
#define QUOTE(x) #x
#define TEXT(x) QUOTE(x)
#define ASM __asm__ volatile

#if UNIT == 2
#define OPERAND_TYPES "k8.f32.tf32.tf32"
#define TRANSPOSES ""
#else
#if FORMAT_IS(fp16)
#define OPERAND_TYPES "k16.f32.f16.f16"
#else
#define OPERAND_TYPES "k16.f32.bf16.bf16"
#endif
#if FEEDERS
#define TRANSPOSES ", 0"
#else
#define TRANSPOSES ", " TEXT(A_ACROSS) ", " TEXT(B_ACROSS)
#endif
#endif

#if TEAM_REGISTERS
#define SET_REGISTERS(change, count) \
  ASM(EDITED "setmaxnreg." #change ".sync.aligned.u32 " TEXT(count) ";" ::: "memory")
#else
#define SET_REGISTERS(change, count)
#endif

INLINE void sync_warp(void) { ASM("bar.warp.sync -1;" ::: "memory"); }

INLINE void sync_teams(void) { ASM("bar.sync 1, %0;" ::"n"(128 * TEAMS) : "memory"); }

INLINE bool any_of_warp(bool holds) {
  uint found;
  ASM("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.any.pred p, p, -1; selp.u32 %0, 1, 0, p; }"
      : "=r"(found) : "r"((uint)holds));
  return found;
}

// What the warp wrote before the one call, any other work-group sees after the other.
INLINE void release_flag(__global ulong *flag, ulong value) {
  ASM("st.release.gpu.global.u64 [%0], %1;" ::"l"(flag), "l"(value) : "memory");
}

INLINE ulong acquire_flag(const __global ulong *flag) {
  ulong value;
  ASM("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  return value;
}

INLINE void open_barrier(uint barrier, uint count) {
  ASM("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(count) : "memory");
}

// The copy engine and the matrix units see what an item wrote to local memory only after this.
INLINE void show_writes(void) { ASM("fence.proxy.async.shared::cta;" ::: "memory"); }

// These two have no branch that the compiler could move. The assembler overlaps products only
// where their code stands in the order in which it runs.
INLINE void arrive_if(bool holds, uint barrier) {
  ASM("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }"
      ::"r"(barrier), "r"((uint)holds) : "memory");
}

// Returns when the barrier has left the phase of this parity.
INLINE void await(uint barrier, uint parity) {
  ASM("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra AGAIN; }"
      ::"r"(barrier), "r"(parity) : "memory");
}

#define IS_FIRST_LANE (get_local_id(0) % 32 == 0)

// The barrier's phase also waits for the chunks that this item has started to copy.
INLINE void expect_chunks(uint barrier) {
  ASM("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

INLINE void expect_bytes(uint barrier, uint bytes) {
  ASM("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
      : "memory");
}

#define SET_FIELD(field, bits, operands, ...)                                          \
  ASM(EDITED "tensormap.replace.tile." field ".shared::cta.b1024." bits " [%0], " operands \
      ";" ::"r"(draft), __VA_ARGS__ : "memory")
#define SET_AXIS(axis)                                                                 \
  SET_FIELD("global_dim", "b32", #axis ", %1", "r"(map.extents.s##axis));              \
  SET_FIELD("box_dim", "b32", #axis ", %1", "r"(map.box.s##axis * map.skips.s##axis)); \
  SET_FIELD("element_stride", "b32", #axis ", %1", "r"(map.skips.s##axis))
#define SET_PITCH(index, pitch) \
  SET_FIELD("global_stride", "b64", #index ", %1", "l"((ulong)(pitch) * element_bytes))

// Into 128 bytes of zeros. Boxes arrive with the swizzle of 128 bytes that the matrix units read.
INLINE void write_map(uint draft, Map map, uint element_bytes, bool rounds_to_tf32) {
  SET_FIELD("global_address", "b64", "%1", "l"(map.start));
  SET_FIELD("rank", "b32", "%1", "r"(3));
  if (rounds_to_tf32) SET_FIELD("elemtype", "b32", "11", "r"(0));
  else if (element_bytes == 4) SET_FIELD("elemtype", "b32", "2", "r"(0));
  else SET_FIELD("elemtype", "b32", "1", "r"(0));
  SET_FIELD("swizzle_mode", "b32", "3", "r"(0));
  SET_AXIS(0);
  SET_AXIS(1);
  SET_AXIS(2);
  SET_AXIS(3);
  SET_PITCH(0, map.pitches.y);
  SET_PITCH(1, map.pitches.z);
  SET_PITCH(2, map.pitches.w);
}

// The copy engine reads maps from global memory only. A whole warp calls this. The assembler does
// not wait for the copy, so without the fence another warp could use the map before it arrives.
INLINE void publish_map(const __global uint *map, uint draft) {
  ASM(EDITED "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu"
             ".sync.aligned [%0], [%1], 128;" ::"l"(map), "r"(draft) : "memory");
  ASM("fence.acq_rel.gpu;" ::: "memory");
}

// Nor does it wait until the engine has forgotten an older map at this address.
INLINE void acquire_map(const __global uint *map) {
  ASM(EDITED "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map) : "memory");
  ASM("cp.async.bulk.commit_group;\ncp.async.bulk.wait_group.read 0;" ::: "memory");
}

INLINE void copy_box(uint to, const __global uint *map, int4 corner, uint barrier) {
  ASM("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to), "l"(map), "r"(corner.x), "r"(corner.y),
      "r"(corner.z), "r"(corner.w), "r"(barrier) : "memory");
}

INLINE void store_box(uint from, const __global uint *map, int4 corner) {
  ASM("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];\n"
      "cp.async.bulk.commit_group;" ::"l"(map), "r"(corner.x), "r"(corner.y), "r"(corner.z),
      "r"(corner.w), "r"(from) : "memory");
}

// Returns when no more than `pending` of this item's boxes have yet to leave local memory.
#define AWAIT_STORES(pending) ASM("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory")

INLINE void put_pair(__local uchar *to, float2 values) {
  if (PRECISION == 16) *(__local uint *)to = to_pair(values);
  else *(__local float2 *)to = values;
}

// One of a round's four steps of K. Eight rows of 128 bytes lie together, and so do a box's 64.
INLINE ulong describe(uint lines, int step, bool is_across) {
  const uint start = (lines >> 4 & 0x3fff) + step * (is_across ? 2048 / 16 : 32 / 16);
  return upsample(1u << 30 | 1024 / 16, start | (is_across ? 8192 / 16 : 1) << 16);
}

// One step of 16 rows, as the units take it from registers. Item i points to half i / 16 of row
// i % 16.
INLINE uint4 load_rows(uint from) {
  uint x, y, z, w;
  ASM("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(from) : "memory");
  return (uint4)(x, y, z, w);
}

#if FEEDERS
typedef uint4 Rows;
#define ROWS_OPERANDS(a) "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w)
#else
typedef ulong Rows;
#define ROWS_OPERANDS(a) "l"(a)
#endif

// A team starts 64 x SECTION_N sums. Unless `keep`, they start from zero.
INLINE void start_product(float *sums, Rows a, ulong b, uint keep) {
  ASM("{ .reg .pred p; setp.ne.b32 p, " KEEP_SLOT ", 0;\n" EDITED
      "wgmma.mma_async.sync.aligned.m64n" TEXT(SECTION_N) OPERAND_TYPES " " SUM_SLOTS
      ", p, 1, 1" TRANSPOSES ";\n}"
      : SUM_OPERANDS(sums) : ROWS_OPERANDS(a), "l"(b), "r"(keep));
}

#define BEGIN_PRODUCTS() ASM(EDITED "wgmma.fence.sync.aligned;" ::: "memory")
#define END_PRODUCTS() ASM(EDITED "wgmma.commit_group.sync.aligned;" ::: "memory")
#define AWAIT_PRODUCTS(pending) \
  ASM(EDITED "wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory")

// Keeps the compiler from reading the sums before the wait for them.
INLINE void pin(float *sums) {
  UNROLL for (int at = 0; at < TILE_N / 2; at += SECTION_N / 2)
    ASM("" : SUM_OPERANDS((sums + at))::"memory");
}
