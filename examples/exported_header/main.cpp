// Runs a gemm from a header made by `tune export`: no file is read at run time.
#include "../multiply.hpp"
#include "tuned.hpp"

int main(int count, char** words) {
  if (count != 4) return fail("usage: from_header M N K");
  const Sizes sizes = read_sizes(words + 1);
  const auto lookup = [&](cl_device_id device) {
    return tuned::lookup("gemm", tuned::identify(device),
                         {{"m", sizes.m}, {"n", sizes.n}, {"k", sizes.k}});
  };
  const cl_device_id device = best_device([&](cl_device_id each) { return lookup(each).match; });
  if (device && lookup(device)) return multiply(device, lookup(device), sizes);
  return fail("the header has no gemm of such sizes for any device of this machine");
}
