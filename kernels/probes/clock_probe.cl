// Keeps one work-item busy for a time that grows with `iterations`, so that the tuner can compare
// the device's event clock with the wall clock. Each step needs the last, and none can be folded.
__kernel void spin(__global uint *sink, const int iterations) {
  uint state = 1;
  for (int i = 0; i < iterations; i++) state = (state ^ (state >> 7)) * 2654435761u + i;
  *sink = state;
}
