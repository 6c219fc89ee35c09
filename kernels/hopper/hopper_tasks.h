// Which tiles, or parts of their sums, each resident work-group of hopper_tiling.h takes.
//
// SPLIT  parts of every tile's sum, which hopper_reduce then adds
// SHARE  above 1, the tiles of a last, part-filled wave are spread evenly over the WORKERS
//        (stream-K), at most this many to a tile. The one that ends a sum adds the others' parts.
#define BAND 16
// Sums are cut only where both sides start a new copy.
#define CUT_ROUNDS (A_TURNS * B_TURNS)
#define CUTS (ROUNDS / CUT_ROUNDS)

// Tiles run down bands of rows, so that those in progress share their lines in the cache.
INLINE Tile tile_at(Sizes sizes, uint index, uint first_cut, uint end_cut) {
  const uint within = PRODUCTS > 1 ? index % (TILES_M * TILES_N) : index;
  const uint band = within / (BAND * TILES_N), at = within % (BAND * TILES_N);
  const uint height = min((uint)BAND, TILES_M - band * BAND);
  const Tile tile = {TILES_N == 1 ? within : band * BAND + at % height, TILES_N == 1 ? 0 : at / height,
                     PRODUCTS > 1 ? index / (TILES_M * TILES_N) : 0, first_cut * CUT_ROUNDS,
                     end_cut * CUT_ROUNDS, 0};
  return tile;
}

#if SHARE == 1
INLINE uint end_of_tasks(Sizes sizes) { return TILES * SPLIT; }

INLINE Tile find_tile(Sizes sizes, uint task) {
  const uint part = task % SPLIT;
  return tile_at(sizes, task / SPLIT, CUTS * part / SPLIT, CUTS * (part + 1) / SPLIT);
}
#else
#define WHOLE_TILES ((uint)TILES / WORKERS * WORKERS)
#define SHARED_TILES ((uint)TILES % WORKERS)
#define SHARERS min((uint)WORKERS, SHARED_TILES * min((uint)SHARE, (uint)CUTS))

// A work-group's stretch of the shared sums, and where its last tile starts within it.
typedef struct { uint begin, last, end; } Stretch;

INLINE Stretch stretch_of(Sizes sizes, uint worker) {
  const uint cuts = SHARED_TILES * CUTS, sharers = max(SHARERS, 1u);
  const uint begin = worker * cuts / sharers, end = (worker + 1) * cuts / sharers;
  const Stretch stretch = {begin, max(begin, (end - 1) / CUTS * CUTS), end};
  return stretch;
}

INLINE uint end_of_tasks(Sizes sizes) {
  const Stretch own = stretch_of(sizes, get_group_id(0));
  return WHOLE_TILES + (get_group_id(0) >= SHARERS ? 0 : own.begin < own.last ? 2 : 1) * WORKERS;
}

// A work-group first does the part that another will wait for. It waits only for those before it,
// which have started even if the device cannot hold them all at once.
INLINE Tile find_tile(Sizes sizes, uint task) {
  if (task < WHOLE_TILES) return tile_at(sizes, task, 0, CUTS);
  const uint worker = task % WORKERS;
  const Stretch own = stretch_of(sizes, worker);
  const bool is_first = task < WHOLE_TILES + WORKERS;
  const uint begin = is_first ? own.last : own.begin, end = is_first ? own.end : own.last;
  const uint start = begin / CUTS * CUTS;
  Tile tile = tile_at(sizes, WHOLE_TILES + begin / CUTS, begin - start, end - start);
  tile.helpers = worker - ((start + 1) * SHARERS - 1) / max(SHARED_TILES * CUTS, 1u);
  return tile;
}

// The task of the work-group that comes this many before this one.
INLINE uint helping_task(Sizes sizes, uint back) { return WHOLE_TILES + get_group_id(0) - back; }
#endif

#define EACH_TASK(task) \
  for (uint task = get_group_id(0); task < end_of_tasks(sizes); task += get_num_groups(0))
#define ONLY_HELPS(tile) (SHARE > 1 && (tile).end_round < ROUNDS)
