// The few configurations that are worth timing on a device.
#ifndef TUNED_CANDIDATES_HPP
#define TUNED_CANDIDATES_HPP

#include <memory>
#include <string>

#include "identity.hpp"
#include "record.hpp"

namespace tuned {

struct Candidates {
  std::vector<Choice> ranked{};  // the most promising first
  Choice reference{};            // the default configuration, if it is known
  std::string kernel{}, precision{};
  std::vector<Value> shape{};  // its text points into `storage`
  Identity device{};
  std::vector<std::shared_ptr<const void>> storage{};

  auto begin() const { return ranked.begin(); }
  auto end() const { return ranked.end(); }
  std::size_t size() const { return ranked.size(); }
  bool empty() const { return ranked.empty(); }
  const Choice& operator[](std::size_t at) const { return ranked[at]; }
};

namespace detail {

inline bool same_params(Values one, Values other) {
  for (const Value& value : one) {
    const Value* twin = other.find(value.name);
    if (!twin || twin->text != value.text || twin->number != value.number) return false;
  }
  return one.size == other.size;
}

inline Candidates no_candidates(std::string_view kernel, const Identity& device, Values shape,
                                std::string_view precision) {
  Candidates found{{}, {}, std::string(kernel), std::string(precision), {}, device};
  const auto kept = [&](std::string_view text) -> std::string_view {
    const auto copy = std::make_shared<std::string>(text);
    found.storage.push_back(copy);
    return *copy;
  };
  for (Value value : shape) {
    value.name = kept(value.name), value.text = kept(value.text);
    found.shape.push_back(value);
  }
  return found;
}

// Leaves out a configuration that is there already. True once there are `count`.
inline bool add_candidate(Candidates& found, const Choice& choice, std::size_t count) {
  for (const Choice& each : found)
    if (same_params(each.record->params, choice.record->params)) return found.size() >= count;
  if (found.size() < count) found.ranked.push_back(choice);
  return found.size() >= count;
}

inline Device view_of(const Identity& device) {
  return {device.vendor,         device.name,          device.architecture,
          device.implementation, device.compute_units, device.type};
}

}  // namespace detail
}  // namespace tuned

#endif
