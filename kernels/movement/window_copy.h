// What the GPU forms of im2col and col2im share: both walk the flattened planes that they write.
// Launch: dimension 0 along a plane, dimension 1 over the planes.
//
// COPY_DIMX, COPY_DIMY  the work-group, along a plane and across planes
// COPY_WPT              vectors that an item writes in a plane, COPY_DIMX vectors apart
// COPY_VW               elements in one store; it divides the plane
#include "common.h"
#include "conv_geometry.h"

#define COPY_KERNEL __kernel GROUP_SIZE(COPY_DIMX, COPY_DIMY, 1)

// Larger windows stay loops, so that building stays quick.
#if TAPS * COPY_WPT * COPY_VW <= 200
#define EACH_TAP UNROLL
#else
#define EACH_TAP NO_UNROLL
#endif

INLINE uint place_in_plane(int turn) {
  return (((uint)get_group_id(0) * COPY_WPT + turn) * COPY_DIMX + (uint)get_local_id(0)) * COPY_VW;
}

// The row and column of one lane of the vector at `place`. Where vectors never span two rows,
// the compiler gets to see that neighbouring taps read the same pixels.
INLINE uint row_of(uint place, int lane, uint width) {
  return (width % COPY_VW ? place + lane : place) / width;
}
INLINE uint column_of(uint place, int lane, uint width) {
  return width % COPY_VW ? (place + lane) % width : place % width + lane;
}
