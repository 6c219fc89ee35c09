// A transposed convolution as a plain one, of which each filter is one phase of the stride of one
// true filter. Its output pixel (i, j) then holds UP_H x UP_W true outputs. conv_layout.h's names
// describe the plain convolution. The true one has:
//
// UP_H, UP_W                    its stride
// TRUE_TAPS, TRUE_DILATION      its window, each with _H and _W
// TRUE_H, TRUE_W                its output's size
// CUT_H, CUT_W                  the outputs of the first pixel that its padding cuts off
//
// Its weights are w[c][k / GROUPS][r][s], or w[c][r][s][k / GROUPS] if the channels come last.
#define PHASES (UP_H * UP_W)
#define TRUE_FILTERS (FILTERS / PHASES)
#define TRUE_TAPS (TRUE_TAPS_H * TRUE_TAPS_W)

// The filters are [TRUE_FILTERS / FILTER_RUN][UP_H][UP_W][FILTER_RUN]. The including file defines
// FILTER_RUN, so that what is stored together lies together.
typedef struct { uint filter, down, right; } Phase;

INLINE Phase phase_of(uint filter) {
  const uint phase = filter / FILTER_RUN % PHASES;
  const Phase found = {filter / (FILTER_RUN * PHASES) * FILTER_RUN + filter % FILTER_RUN,
                       phase / UP_W, phase % UP_W};
  return found;
}

// A phase may lack some taps.
INLINE int weight_index(int group, int filter, int channel, int tap) {
  const Phase phase = phase_of(filter);
  const uint down = (TAPS_H - 1 - (uint)tap / TAPS_W) * DILATION_H * UP_H + phase.down;
  const uint right = (TAPS_W - 1 - (uint)tap % TAPS_W) * DILATION_W * UP_W + phase.right;
  const uint r = down / TRUE_DILATION_H, s = right / TRUE_DILATION_W, at = r * TRUE_TAPS_W + s;
  if (down % TRUE_DILATION_H || right % TRUE_DILATION_W || r >= TRUE_TAPS_H || s >= TRUE_TAPS_W)
    return -1;
  return (group * CHANNELS + channel) * (TRUE_FILTERS * TRUE_TAPS) +
         (CHANNELS_LAST ? at * TRUE_FILTERS + phase.filter : phase.filter * TRUE_TAPS + at);
}

// Where a result lies in y, or -1 if it is cut off. The filter counts through all groups.
INLINE int output_index(Sizes sizes, uint pixel, Phase phase) {
  const uint image = pixel / OUT_PLANE, within = pixel % OUT_PLANE;
  const uint top = within / OUT_W * UP_H - CUT_H + phase.down;
  const uint left = within % OUT_W * UP_W - CUT_W + phase.right;
  const uint filters = GROUPS * TRUE_FILTERS;
  const uint index = CHANNELS_LAST
                         ? ((image * TRUE_H + top) * TRUE_W + left) * filters + phase.filter
                         : ((image * filters + phase.filter) * TRUE_H + top) * TRUE_W + left;
  return ((top < TRUE_H) & (left < TRUE_W)) ? (int)index : -1;
}
