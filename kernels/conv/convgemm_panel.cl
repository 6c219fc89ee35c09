// Convolution by panels (panel_product.h), for CPUs: M is a group's filters, N runs along a plane of
// conv_planes.h, and K is the channels and taps. Images and groups run along axis 1.
//
// POINTWISE  1 if each output reads just its own pixel, so that the image serves as the planes
#include "conv_layout.h"
#include "register_block.h"

#define SIZE_M FILTERS
#define SIZE_N SPAN
#define SIZE_K DEPTH
#define A_LINE_STEP DEPTH
#define A_K_STEP 1
#if POINTWISE
#define Pixel storage
#else
#define Pixel real
#endif
typedef struct { const __global storage *a; const __global Pixel *planes; Output output; } Operands;

#include "conv_planes.h"
#include "panel_product.h"

INLINE void copy_tap(Sizes sizes, const __global real *channel, uint tap, real *to) {
  channel += tap_shift(sizes, tap / TAPS_W, tap % TAPS_W);
  UNROLL for (int j = 0; j < VECTORS; j++) JOIN(vstore, VWND)(JOIN(vload, VWND)(j, channel), j, to);
}

INLINE void fill_panel(Sizes sizes, const Operands *operands, int n, int k, int depth,
                       real panel[PANEL_K][COLUMNS]) {
#if POINTWISE
  for (int at = 0; at < depth; at++)
    copy_step(operands->planes + (k + at) * IN_PLANE + n, SPAN - n, panel[at]);
#elif PANEL_K % TAPS
  for (int at = 0; at < depth; at++)
    copy_tap(sizes, operands->planes + (k + at) / TAPS * (PHASES * PLANE) + n, (k + at) % TAPS, panel[at]);
#else
  // With constant shifts, the loop is short enough for many loads to be on their way.
  const __global real *from = operands->planes + k / TAPS * (PHASES * PLANE) + n;
  for (int at = 0; at < depth; at += TAPS, from += PHASES * PLANE)
    UNROLL for (int tap = 0; tap < TAPS; tap++) copy_tap(sizes, from, tap, panel[at + tap]);
#endif
}

INLINE void store_block(Sizes sizes, const Operands *operands, int m, int n, int rows,
                        real block[ROWS][COLUMNS]) {
  store_span(sizes, operands->output, m, n, rows, block);
}

PANEL_KERNEL convgemm_panel(const __global Pixel *restrict planes, int planes_offset,
                            const __global storage *restrict w, int w_offset,
                            OUTPUT_ARGUMENTS SIZES_ARGUMENT) {
  const int image = get_global_id(1), filter = image % GROUPS * FILTERS;
  const Operands operands = {w + w_offset + filter * DEPTH,
                             planes + planes_offset + image * (CHANNELS * PHASES * PLANE),
                             OUTPUT(filter, image * FILTERS * OUT_PLANE)};
  panel_product(sizes, &operands);
}
