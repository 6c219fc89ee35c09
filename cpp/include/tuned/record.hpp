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
};

struct Choice {
  Match match = Match::none;
  const Record* record = nullptr;
  const Plan* plan = nullptr;  // only where it can run the shape that was asked for

  constexpr explicit operator bool() const { return match != Match::none; }
};

namespace detail {

// An empty `driver` is not compared.
constexpr Choice for_own_shape(const Record& record, std::string_view driver) {
  const bool moved_on = record.match == Match::exact && !driver.empty() && driver != record.driver;
  return {moved_on ? Match::stale : record.match, &record,
          record.plan.steps.size ? &record.plan : nullptr};
}

constexpr Choice for_other_shape(const Record& record) { return {Match::unchecked, &record}; }

// The largest shape's winner only stands in for a shared one.
constexpr Choice for_device(const Record& record, std::string_view driver) {
  const Match match = for_own_shape(record, driver).match;
  const bool is_shared = record.variant.substr(0, 6) == "shared";
  return {match == Match::exact && !is_shared ? Match::nearest : match, &record};
}

}  // namespace detail
}  // namespace tuned

#endif
