// Everything needed to run one configuration: the counterpart of tuner/definition/plan.py.
#ifndef TUNED_PLAN_HPP
#define TUNED_PLAN_HPP

#include "sizing.hpp"

namespace tuned {

inline constexpr int plan_version = 2;

enum class Kind { buffer, scalar, constant, scratch, image, local };

struct Argument {
  Kind kind = Kind::buffer;
  std::string_view name;                            // all but constant and local
  std::string_view dtype;                           // scalar, constant, image: NumPy's name
  unsigned long long bytes = 0;                     // scratch, local
  std::size_t width = 0, height = 0, channels = 0;  // image
  Values values;                                    // constant
};

struct Step {
  Span<std::string_view> source;  // in pieces, as MSVC limits a literal's length
  std::string_view entry, options;
  Span<std::size_t> global_size, local_size;  // with no local size, the driver chooses
  Span<Argument> args;
  bool once = false;  // it only fills scratch memory from weights that the caller holds constant
};
// Exported headers carry a copy of this file, and the copy in an older one has no Step::once.
#define TUNED_STEP_HAS_ONCE

struct Plan {
  Span<Step> steps;
  Span<std::string_view> needs;  // OpenCL extensions, `images` and `ptx`
  const Sizing* sizing = nullptr;  // for a plan that takes its sizes at launch
};
#define TUNED_PLAN_HAS_SIZING

}  // namespace tuned

#endif
