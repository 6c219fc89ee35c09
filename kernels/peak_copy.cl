// A plain copy, one vector for each work-item: the device's bandwidth peak.

__kernel void copy4(const __global uint4 *from, __global uint4 *to) {
  to[get_global_id(0)] = from[get_global_id(0)];
}

__kernel void copy16(const __global uint16 *from, __global uint16 *to) {
  to[get_global_id(0)] = from[get_global_id(0)];
}
