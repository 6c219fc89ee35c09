// Stands behind a recorded program's source, and calls its kernel. In other work-groups than the
// program's, the launch may be larger than TUNED_X by TUNED_Y items, and one item may do the work of
// TUNED_ACROSS by TUNED_DOWN. tuner/source/rewriting.py defines the macros. Their prefix avoids the
// program's own names.

#undef get_global_id

#if TUNED_ASSUMES && defined(__has_builtin)
#if __has_builtin(__builtin_assume)
#define TUNED_ASSUME __builtin_assume
#endif
#endif
#ifndef TUNED_ASSUME
#define TUNED_ASSUME(fact)
#endif

// Neighbouring work-items keep neighbouring places, so that their accesses still combine.
#define TUNED_COLUMN(i) (tuned_column + (i) % TUNED_ACROSS * (int)TUNED_WIDTH)
#define TUNED_ROW(i) (tuned_row + (i) / TUNED_ACROSS)
#define TUNED_IS_INSIDE(x, y) ((x) < (int)TUNED_X && (y) < (int)TUNED_Y)

__kernel TUNED_ATTRIBUTE void tuned_launch(TUNED_PARAMETERS) {
#if defined(TUNED_ACROSS)
  // Signed numbers cannot wrap around, which lets a compiler see that places are adjacent.
  const int tuned_first = (int)get_group_id(0) * TUNED_ACROSS * (int)TUNED_WIDTH;
  const int tuned_highest = (int)get_group_id(1) * TUNED_DOWN * (int)TUNED_HEIGHT;
  const int tuned_column = tuned_first + (int)get_local_id(0);
  const int tuned_row = tuned_highest + (int)get_local_id(1) * TUNED_DOWN;
  TUNED_ASSUME(tuned_column >= 0);
  TUNED_ASSUME(tuned_row >= 0);
  // With no branch between the calls, the compiler can start all their loads at once.
  if (TUNED_IS_INSIDE(TUNED_COLUMN(TUNED_ACROSS - 1), tuned_row + TUNED_DOWN - 1)) {
#ifdef TUNED_CALL_ALL
    TUNED_CALL_ALL;
#else
#pragma unroll
    for (int tuned_i = 0; tuned_i < TUNED_ACROSS * TUNED_DOWN; tuned_i++)
      TUNED_CALL(TUNED_COLUMN(tuned_i), TUNED_ROW(tuned_i));
#endif
  } else if (TUNED_ACROSS * TUNED_DOWN > 1) {
#pragma unroll 1
    for (int tuned_i = 0; tuned_i < TUNED_ACROSS * TUNED_DOWN; tuned_i++)
      if (TUNED_IS_INSIDE(TUNED_COLUMN(tuned_i), TUNED_ROW(tuned_i)))
        TUNED_CALL(TUNED_COLUMN(tuned_i), TUNED_ROW(tuned_i));
  }
#elif defined(TUNED_IS_WHOLE)
  // This lets the compiler drop the kernel's own tests of its position.
  const size_t tuned_x = get_global_id(0), tuned_y = get_global_id(1);
  TUNED_ASSUME(tuned_x < TUNED_X);
  TUNED_ASSUME(tuned_y < TUNED_Y);
  TUNED_CALL(0, 0);
#elif defined(TUNED_X)
  if (get_global_id(0) < TUNED_X && get_global_id(1) < TUNED_Y) TUNED_CALL(0, 0);
#else
  TUNED_CALL(0, 0);
#endif
}
