// Ranks configurations for a shape or a device that has no record: the counterpart of
// tuner/selection/selector.py and tuner/runtime/borrowing.py.
#ifndef TUNED_SELECTOR_HPP
#define TUNED_SELECTOR_HPP

#include "record.hpp"

namespace tuned::detail {

// What the devices of a selector have in common, the closest first.
enum class Kinship { device, model, architecture, vendor, class_ };

constexpr bool are_kin(const Device& a, const Device& b, Kinship kinship) {
  if (kinship == Kinship::device && a.compute_units != b.compute_units) return false;
  if (kinship <= Kinship::model && (a.name != b.name || a.implementation != b.implementation))
    return false;
  if (kinship <= Kinship::architecture && a.architecture != b.architecture) return false;
  if (kinship == Kinship::architecture) return !a.architecture.empty() && a.type == b.type;
  return (kinship == Kinship::class_ || a.vendor == b.vendor) &&
         (kinship == Kinship::device || a.type == b.type);
}

// A shape whose field is `at` or less goes on at the node `below`. A leaf has candidates instead.
struct Node {
  std::size_t field = 0;  // one past the last is the shape's volume
  long long at = 0;
  std::size_t below = 0, above = 0;
  Span<const Record*> ranked{};  // a runner-up is marked `resolved`
};

// What a definition says of where its configurations are right.
struct Claims {
  bool any_shape = false, any_device = false;
  bool has_plain_rules = false;  // no rule reads the shape or the device
};

struct Selector {
  std::string_view precision;
  Kinship kinship = Kinship::device;
  bool is_shared = false;
  const Device* device = nullptr;  // one of those that it was fitted on
  Claims claims{};
  Span<Node> tree{};
};

// A mode counts as its place among the choices.
constexpr long long number_of(const Field& field, const Value& value) {
  for (std::size_t at = 0; at < field.choices.size; ++at)
    if (same_value(field.choices[at], value)) return static_cast<long long>(at);
  return value.integer();
}

// A caller's shape, with the value of each field found once.
class Filled {
 public:
  constexpr Filled(Span<Field> fields, Values given) : fields_(fields), given_(given) {
    for (std::size_t at = 0; at < given.size; ++at)
      for (std::size_t field = 0; field < fields.size; ++field)
        if (gives(fields[field], given[at].name)) mask_ |= bit(field);
  }

  constexpr Values given() const { return given_; }
  constexpr Value operator[](std::size_t field) const {
    return mask_ & bit(field) ? value_of(fields_[field], given_) : fields_[field].fallback;
  }

  // The product of the required sizes.
  constexpr double volume() const {
    double product = 1;
    for (std::size_t at = 0; at < fields_.size; ++at)
      if (fields_[at].required && !fields_[at].choices.size) product *= (*this)[at].number;
    return product;
  }

  // In how many of the `minor` fields a stored shape differs. None if it differs in another.
  constexpr std::optional<int> differences(Values stored, Span<std::string_view> minor = {}) const {
    for (const Value& value : stored) {  // most stored shapes fail here, on their first size
      const std::size_t at = position(given_, value.name);
      if (at < given_.size && !value.is_text && value.integer() != given_[at].integer() &&
          fields_.index(value.name) < fields_.size && !contains(minor, value.name))
        return {};
    }
    const Filled theirs(fields_, stored);
    int count = 0;
    for (std::size_t at = 0; at < fields_.size; ++at) {
      if (!((mask_ | theirs.mask_) & bit(at)) || holds(fields_[at], theirs[at], (*this)[at]))
        continue;
      if (!contains(minor, fields_[at].name)) return {};
      ++count;
    }
    for (const Value& value : stored)
      if (!names_field(fields_, value.name)) return {};  // the kernel has since lost it
    return count;
  }

 private:
  Span<Field> fields_;
  Values given_;
  unsigned long long mask_ = 0;  // of the fields that may be given

  static constexpr unsigned long long bit(std::size_t field) { return 1ULL << field % 64; }
};

struct Selection {
  Span<Selector> selectors;  // of one kernel, by kinship
  Span<Field> fields;
  const Device& device;
  std::string_view precision, driver;
  bool will_check = false;  // the caller checks results, so no claim is needed

  // Passes each candidate to `take`, the best first, until that returns true. It also says
  // whether the record's plan runs the shape. Without `has_shape`, it ranks settings.
  template <class Take>
  constexpr bool offer(const Filled& shape, bool has_shape, Take take) const {
    for (std::size_t first = 0, end = 0; first < selectors.size; first = end) {
      while (end < selectors.size && selectors[end].kinship == selectors[first].kinship) ++end;
      for (const bool is_shared : {!has_shape, has_shape})
        for (std::size_t at = first; at < end; ++at)
          if (selectors[at].is_shared == is_shared && serves(selectors[at]) &&
              offer_leaf(selectors[at], shape, has_shape, take))
            return true;
    }
    return false;
  }

 private:
  constexpr bool serves(const Selector& selector) const {
    return (will_check || selector.claims.any_device || selector.kinship == Kinship::device) &&
           are_kin(device, *selector.device, selector.kinship) && selector.precision == precision;
  }

  constexpr Span<const Record*> leaf(Span<Node> tree, const Filled& shape, bool has_shape) const {
    std::size_t at = 0;
    while (!tree[at].ranked.size) {
      const std::size_t field = tree[at].field;
      const bool is_volume = field == fields.size;
      const bool is_largest = !has_shape && (is_volume || fields[field].required);
      const bool is_below =
          !is_largest && (is_volume ? shape.volume() <= static_cast<double>(tree[at].at)
                                    : number_of(fields[field], shape[field]) <= tree[at].at);
      at = is_below ? tree[at].below : tree[at].above;
    }
    return tree[at].ranked;
  }

  template <class Take>
  constexpr bool offer_leaf(const Selector& selector, const Filled& shape, bool has_shape,
                            Take& take) const {
    const Span<const Record*> ranked = leaf(selector.tree, shape, has_shape);
    const bool is_here = selector.kinship == Kinship::device;
    const Match match = is_here ? Match::nearest : Match::similar_device;
    const auto runs = [&](const Record& record) {
      return !record.has_ptx_target || !is_too_old_for_ptx_target(device.implementation, driver);
    };
    for (const Record* record : ranked)
      if (has_shape && runs(*record) && shape.differences(record->shape) &&
          admits({{}, record->conditions}, fields, shape.given()) && take(*record, match, true))
        return true;
    if (has_shape && !selector.claims.any_shape && !will_check) return false;
    const bool is_sure =
        !has_shape || (selector.claims.any_shape && selector.claims.has_plain_rules);
    for (const Record* record : ranked)
      if (!record->resolved && runs(*record) &&
          take(*record, is_sure ? match : Match::unchecked, false))
        return true;
    return false;
  }
};

}  // namespace tuned::detail

#endif
