// Stands before a recorded program's source. Its kernel takes TUNED_PLACE and TUNED_POSITION as
// further parameters, and these macros answer its questions about the launch from them.

#define TUNED_PLACE \
  const uint tuned_width, const uint tuned_height, const uint tuned_left, const uint tuned_top
#define TUNED_POSITION const uint tuned_x, const uint tuned_y

// The source's other kernels must still compile.
__constant uint tuned_width = 0, tuned_height = 0, tuned_left = 0, tuned_top = 0;
__constant uint tuned_x = 0, tuned_y = 0;

size_t tuned_layer(void) { return get_global_id(2); }

#define TUNED_ID(x, y, d) \
  tuned_by_axis(d, (size_t)(x) + tuned_left, (size_t)(y) + tuned_top, tuned_layer(), 0)
#define get_global_id(d) TUNED_ID(tuned_x, tuned_y, d)
#define get_global_size(d) tuned_by_axis(d, tuned_width, tuned_height, get_global_size(2), 1)
#define get_global_offset(d) tuned_by_axis(d, tuned_left, tuned_top, 0, 0)
