// A convolution's shape arrives as constants: BATCH, CHANNELS, FILTERS, IN_H, IN_W, OUT_H, OUT_W,
// TAPS_H, TAPS_W, FLIP, and STRIDE, PAD and DILATION, each with _H and _W.
#define TAPS (TAPS_H * TAPS_W)
#define DEPTH (CHANNELS * TAPS)
#define IN_PLANE (IN_H * IN_W)
#define OUT_PLANE (OUT_H * OUT_W)

// How far from the window's corner a tap reads. Flipping the window leaves the weights in order.
#define TAP_DOWN(r) ((FLIP ? TAPS_H - 1 - (int)(r) : (int)(r)) * DILATION_H)
#define TAP_RIGHT(s) ((FLIP ? TAPS_W - 1 - (int)(s) : (int)(s)) * DILATION_W)
