// In CLBlast's style: it needs types.opencl first, and has a default for its parameter.
R"(
#ifndef FLIP_WPT
#define FLIP_WPT 1
#endif

__kernel void Flip(const int n, __global const real *x, __global real *y) {
  const int first = get_global_id(0) * FLIP_WPT;
  for (int i = first; i < min(first + FLIP_WPT, n); i++) y[n - 1 - i] = x[i];
}
)"
