// For each size on stdin: the C header's options, and the nanoseconds of a lookup in both headers.
#include <chrono>
#include <iostream>

#include "product.h"
#include "tuned.hpp"

template <class Lookup>
static double nanoseconds(Lookup lookup) {
  constexpr int calls = 200000;
  const auto started = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) [[maybe_unused]]
    const void* volatile kept = lookup();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - started)
             .count() /
         calls;
}

int main() {
  const tuned::Device& own = tuned::devices[0];
  const tuned::Identity here{std::string(own.vendor),
                             std::string(own.name),
                             std::string(own.architecture),
                             std::string(own.implementation),
                             own.compute_units,
                             "",
                             std::string(own.type)};
  const product_device device{here.name.c_str(), here.vendor.c_str(), here.implementation.c_str(),
                              nullptr,           here.type.c_str(),   here.compute_units};
  for (long long sizes[2]; std::cin >> sizes[0] >> sizes[1];) {
    const volatile long long m = sizes[0], n = sizes[1];
    const auto in_c = [&] { return product_lookup(&device, m, n, nullptr); };
    const auto in_cpp = [&] {
      return tuned::lookup("product", here, {{"m", +m}, {"n", +n}}).record;
    };
    std::cout << nanoseconds(in_c) << ' ' << nanoseconds(in_cpp) << ' ' << in_c()->options << '\n';
  }
}
