// In MNN's style: the host defines FLOAT and OPERATOR, and only the launch can be tuned.
__kernel void combine(__global const FLOAT *x, __global const FLOAT *y, __global FLOAT *z,
                      const int4 shape) {
  const int i = get_global_id(0);
  if (i >= shape.x * shape.y * shape.z * shape.w) return;
  const FLOAT left = x[i], right = y[i];
  z[i] = OPERATOR;
}
