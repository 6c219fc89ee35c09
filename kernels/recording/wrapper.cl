// Stands behind a recorded program's source, and calls its kernel for TUNED_X by TUNED_Y items.
// tuner/source/rewriting.py defines the macros. Their prefix avoids the program's own names.

#undef get_global_id

#if TUNED_TELLS_RANGE && defined(__has_builtin)
#if __has_builtin(__builtin_assume)
#define TUNED_ASSUME __builtin_assume
#endif
#endif
#ifndef TUNED_ASSUME
#define TUNED_ASSUME(fact)
#endif

#define TUNED_IS_INSIDE(x, y) (TUNED_EXACT || ((x) < TUNED_X && (y) < TUNED_Y))
#define TUNED_CALL_INSIDE          \
  TUNED_ASSUME(tuned_x < TUNED_X); \
  TUNED_ASSUME(tuned_y < TUNED_Y); \
  TUNED_CALL

__kernel TUNED_ATTRIBUTE void tuned_launch(TUNED_PARAMETERS) {
#ifdef TUNED_ACROSS
  // Neighbouring work-items keep neighbouring places, so that their accesses still combine.
  const uint tuned_step = TUNED_WIDTH, tuned_column = get_local_id(0), tuned_row = get_local_id(1);
  const uint tuned_left = (uint)get_group_id(0) * TUNED_ACROSS * tuned_step + tuned_column;
  const uint tuned_top = ((uint)get_group_id(1) * TUNED_HEIGHT + tuned_row) * TUNED_DOWN;
  // With no branch between the calls, the compiler can start all their loads at once.
  if (TUNED_IS_INSIDE(tuned_left + (TUNED_ACROSS - 1) * tuned_step, tuned_top + TUNED_DOWN - 1)) {
#pragma unroll
    for (uint tuned_i = 0; tuned_i < TUNED_ACROSS * TUNED_DOWN; tuned_i++) {
      const uint tuned_x = tuned_left + tuned_i % TUNED_ACROSS * tuned_step;
      const uint tuned_y = tuned_top + tuned_i / TUNED_ACROSS;
      TUNED_CALL_INSIDE;
    }
  } else if (TUNED_ACROSS * TUNED_DOWN > 1) {
#pragma unroll 1
    for (uint tuned_i = 0; tuned_i < TUNED_ACROSS * TUNED_DOWN; tuned_i++) {
      const uint tuned_x = tuned_left + tuned_i % TUNED_ACROSS * tuned_step;
      const uint tuned_y = tuned_top + tuned_i / TUNED_ACROSS;
      if (TUNED_IS_INSIDE(tuned_x, tuned_y)) TUNED_CALL;
    }
  }
#else
  const size_t tuned_x = get_global_id(0), tuned_y = get_global_id(1);
  if (TUNED_IS_INSIDE(tuned_x, tuned_y)) {
    TUNED_CALL_INSIDE;
  }
#endif
}
