// A stored winner, and a lookup's answer.
#ifndef TUNED_RECORD_HPP
#define TUNED_RECORD_HPP

#include "plan.hpp"

namespace tuned {

// The first five are those of Python's lookup.
enum class Match { exact, stale, nearest, similar_device, default_, unchecked, none };

constexpr std::string_view to_string(Match match) {
  constexpr std::string_view names[] = {"exact",   "stale",     "nearest", "similar_device",
                                        "default", "unchecked", "none"};
  return names[static_cast<int>(match)];
}

struct Device {
  std::string_view vendor, name, architecture, implementation;
  unsigned compute_units = 0;
  std::string_view type = "gpu";
};

struct Record {
  std::string_view kernel, precision, variant;
  const Device* device = nullptr;
  std::string_view driver;
  Values shape, params;
  double time_ms = 0;
  unsigned long long flops = 0, bytes = 0;
  bool stale = false;     // when exported: a good first guess, but the kernel or driver had changed
  bool resolved = false;  // not tuned here, but chosen by `tune export --shapes`; it has no time
  Match match = Match::exact;
  Plan plan;                    // for `shape` alone; no steps in a header exported without plans
  bool has_ptx_target = false;  // lookups pass it over on a driver that is too old for its plan
  std::string_view created_at;
  Span<std::string_view> conditions;  // for a part of a range: those of its plan's sizing
};

struct Choice {
  Match match = Match::none;
  const Record* record = nullptr;
  const Plan* plan = nullptr;  // only where it can run the shape that was asked for

  constexpr explicit operator bool() const { return match != Match::none; }
};

}  // namespace tuned

#endif
