// A convolution on Hopper's matrix units whose rows are output pixels, fed (hopper_feeding.h) from
// a patch of the image. A patch is a run of the padded image's pixels, with a line of channels for
// each. It is read once in any layout, and every tap finds its pixels in it.
//
// PATCH_LINES     pixels of a patch
// PITCH, ROWS     of the padded image, whose rows and images share their padding with the next
// LEAD_W, LEAD_H  the padding that comes first
// A_TURNS         TAPS; or TAPS_W, and a patch then has only the rows that one row of taps reads
// X_WIDTH         neighbouring pixels that are loaded at once, or 0 to copy channels by 16 bytes
// BUNDLE          groups that share a line. Their weights are zero in each other's channels.
//
// Before including, define SKIPS_PADDING: 1 if the padding is no term of a sum. Afterwards, define
// `weight_index` and `store_c`.
#include "conv_layout.h"

#define PIXELS (BATCH * OUT_PLANE)
#define BUNDLES CEIL_DIV(GROUPS, BUNDLE)
#define BUNDLE_N (BUNDLE * FILTERS)
#define BUNDLE_TILES CEIL_DIV(BUNDLE_N, TILE_N)
#define BUNDLE_LINES (BUNDLE_N / SECTIONS)
#define TILES_M CEIL_DIV(PIXELS, TILE_M)
#define TILES_N (BUNDLES * BUNDLE_TILES)
#define PRODUCTS 1
#define LINE_DEPTH (BUNDLE * CHANNELS)
#define PASSES TAPS

#define HAS_WINDOW (A_TURNS > TAPS_W)
#define CHUNK (2 * UNIT)
#define CHUNKS (2 * STEPS)
#define PIXEL_RUN (X_WIDTH ? X_WIDTH : 1)
#define FEED_TASKS (X_WIDTH ? PATCH_LINES / PIXEL_RUN : PATCH_LINES * CHUNKS)
#if X_WIDTH
#define FEED_UNROLL 1
#else
#define FEED_UNROLL 4
#endif
#define LINE_SPACING STRIDE_W
#define DECODES 0

typedef struct { const __global storage *x, *w; } Source;
#define SOURCE_ARGUMENTS \
  const __global storage *restrict x, int x_offset, const __global storage *restrict w, int w_offset
#define SOURCE {x + x_offset, w + w_offset}
typedef Output Result;
#define RESULT_ARGUMENTS OUTPUT_ARGUMENTS
#define RESULT OUTPUT(0, 0)
#define ALPHA(result) 1

#include "hopper_product.h"
#include "conv_window_sum.h"

INLINE int bundle_of(Tile tile) { return BUNDLES > 1 ? (uint)tile.across / BUNDLE_TILES : 0; }

// Among the filters of all groups.
INLINE int filter_of(Tile tile, int column) {
  return bundle_of(tile) * BUNDLE_N + (uint)tile.across % BUNDLE_TILES * TILE_N + column;
}

INLINE bool exists(Sizes sizes, Tile tile, int row, int column) {
  const int filter = filter_of(tile, column);
  return (PIXELS % TILE_M == 0 || tile.down * TILE_M + row < PIXELS) &&
         (BUNDLE_N % TILE_N == 0 || filter < (bundle_of(tile) + 1) * BUNDLE_N) &&
         (GROUPS % BUNDLE == 0 || filter < GROUPS * FILTERS);
}

// In the padded image, where a row's window starts.
INLINE uint position_of(Sizes sizes, Tile tile, int row) {
  const uint pixel = min(tile.down * TILE_M + row, PIXELS - 1), line = pixel / OUT_W;
  const uint top = HAS_WINDOW ? line / OUT_H * ROWS + line % OUT_H * STRIDE_H + LEAD_H - PAD_H : line;
  return top * PITCH + pixel % OUT_W * STRIDE_W + LEAD_W - PAD_W;
}

INLINE uint patch_start(Sizes sizes, Tile tile) {
  return position_of(sizes, tile, 0) / PIXEL_RUN * PIXEL_RUN;
}

INLINE uint line_of(Sizes sizes, Tile tile, int row) {
  return position_of(sizes, tile, row) - patch_start(sizes, tile);
}

INLINE int shift_of(Sizes sizes, int side, int round) {
  const uint turn = (uint)round % A_TURNS;
  return side ? 0 : turn / TAPS_W * DILATION_H * PITCH + turn % TAPS_W * DILATION_W;
}

// Where a line's pixel lies in x, or -1 for padding.
INLINE int pixel_index(Sizes sizes, Tile tile, int round, uint line) {
  const uint position = patch_start(sizes, tile) + line, row = position / PITCH, image = row / ROWS;
  const uint tap_row = (uint)round % TAPS / TAPS_W, left = position % PITCH - LEAD_W;
  const uint top =
      HAS_WINDOW ? row % ROWS - LEAD_H : row % ROWS * STRIDE_H + tap_row * DILATION_H - PAD_H;
  const bool is_inside = (image < BATCH) & (top < IN_H) & (left < IN_W);
  return is_inside ? (int)(image * X_IMAGE + (top * IN_W + left) * X_PIXEL_STEP) : -1;
}

// One channel of X_WIDTH pixels.
INLINE uint2 load_pixels(const __global element *from) {
  if (X_WIDTH * PRECISION == 64) return *(const __global uint2 *)from;
  if (X_WIDTH * PRECISION == 32) return (uint2)(*(const __global uint *)from, 0);
  return (uint2)(*(const __global ushort *)from, 0);
}

// Word `at` of one pixel's line.
INLINE uint word_of(const uint2 *channels, int pixel, int at) {
  if (UNIT == 2) return pixel ? channels[at].y : channels[at].x;
  return permute(channels[2 * at].x, channels[2 * at + 1].x, pixel ? 0x7632 : 0x5410);
}

// The rounds run through the window, and then through the channels.
INLINE void feed(Sizes sizes, Source source, Tile tile, int round, uint task, __local uchar *buffer) {
  const int k = LINE_ROUNDS > 1 ? (uint)round / TAPS * ROUND_K : 0;
  const int first = bundle_of(tile) * LINE_DEPTH + k;
  const bool is_full = LINE_DEPTH % (CHUNKS * CHUNK) == 0 && GROUPS % BUNDLE == 0;
  const int count = is_full ? ROUND_K : min(LINE_DEPTH - k, GROUPS * CHANNELS - first);
  const uint line = X_WIDTH ? task * X_WIDTH : task / CHUNKS;
  const int index = pixel_index(sizes, tile, round, line);
  const __global element *from = (const __global element *)source.x + first * X_CHANNEL_STEP;
#if X_WIDTH == 0
  const int chunk = task % CHUNKS;
  const bool is_inside = (index >= 0) & (chunk * CHUNK < count);
  copy_chunk(buffer + LINE_START(line) + 16 * chunk, from + (is_inside ? index + chunk * CHUNK : 0),
             is_inside);
#else
  uint2 channels[CHUNKS * CHUNK];
  UNROLL for (int at = 0; at < CHUNKS * CHUNK; at++) channels[at] = 0;
  if (index >= 0) {
    UNROLL for (int at = 0; at < CHUNKS * CHUNK; at++)
      if (at < count) channels[at] = load_pixels(from + index + (long)at * X_CHANNEL_STEP);
  }
  UNROLL for (int pixel = 0; pixel < X_WIDTH; pixel++)
    UNROLL for (int at = 0; at < 4 * CHUNKS; at += 4)
      *(__local uint4 *)(buffer + LINE_START(line + pixel) + 4 * at) =
          (uint4)(word_of(channels, pixel, at), word_of(channels, pixel, at + 1),
                  word_of(channels, pixel, at + 2), word_of(channels, pixel, at + 3));
#endif
}

// B's lines are [BUNDLES][BUNDLE_LINES][TAPS]. With SECTIONS, each part of one is another filter's.
INLINE uint lines_of(Sizes sizes, int side) { return BUNDLES * BUNDLE_LINES * TAPS; }
INLINE uint k_step_of(Sizes sizes, int side) { return PACKS_ALONG_K ? 1 : TAPS + 1; }

INLINE Unit unit_of_b(Sizes sizes, const __global element *w, uint line, int k) {
  const uint bundle = line / (BUNDLE_LINES * TAPS);
  const uint column =
      line / TAPS % BUNDLE_LINES + (SECTIONS > 1 ? k * SECTIONS / ROUND_K * BUNDLE_LINES : 0);
  const int own = column / FILTERS, group = bundle * BUNDLE + own;
  element values[4] = {0, 0, 0, 0};
  UNROLL for (int e = 0; e < UNIT; e++) {
    const uint channel = k + e - own * CHANNELS;
    const int at = weight_index(group, column % FILTERS, channel % CHANNELS, line % TAPS);
    if (channel < CHANNELS && group < GROUPS && at >= 0) values[e] = w[at];
  }
  return unit_from(values);
}

INLINE Map map_of(Sizes sizes, int side, const __global operand *start) {
  const int line = PACK_B ? PACKED_LINE : CHANNELS;
  const Map map = {start, (int4)(line, TAPS, BUNDLE_LINES, BUNDLES),
                   (int4)(1, line, TAPS * line, BUNDLE_LINES * TAPS * line),
                   (int4)(ROUND_K, 1, SECTION_N, 1), (int4)1};
  return map;
}

INLINE int4 corner_of(Sizes sizes, int side, Tile tile, int round) {
  const uint tap = (uint)round % TAPS;
  return (int4)((uint)round / TAPS * ROUND_STEP(1), FLIP ? TAPS - 1 - tap : tap,
                (uint)tile.across % BUNDLE_TILES * TILE_N, bundle_of(tile));
}

INLINE float direct_sum(Sizes sizes, Source source, Tile tile, int row, int column) {
  return window_sum(sizes, source.x, source.w, tile.down * TILE_M + row, filter_of(tile, column),
                    SKIPS_PADDING);
}

// Strips are for the channels-last results of a plain convolution, whose tiles end with a bundle.
INLINE Map result_map(Sizes sizes, Result output) {
  const Map map = {output.y, (int4)(GROUPS * FILTERS, PIXELS, 1, 1), (int4)(1, Y_PIXEL_STEP, 0, 0),
                   (int4)(STRIP_COLUMNS, 16, 1, 1), (int4)1};
  return map;
}

INLINE int4 result_corner(Sizes sizes, Tile tile, int row) {
  return (int4)(filter_of(tile, 0), tile.down * TILE_M + row, 0, 0);
}
