// Which record answers a lookup: the counterpart of tuner/runtime/matching.py.
// The exported header and the database reader both choose with it.
#ifndef TUNED_RANKING_HPP
#define TUNED_RANKING_HPP

#include <tuple>

#include "selector.hpp"

namespace tuned::detail {

// What a lookup needs to know of a kernel's definition.
struct Kernel {
  std::string_view name;
  Span<Field> fields;
  Span<std::string_view> minor_fields{};  // they hardly change the winner
  bool is_usually_cold = false;
  bool has_label = false;  // from a source or a recording, so its outputs set its precision
  Span<Selector> selectors{};
};

struct Wanted {
  Kernel kernel;
  Device device;
  std::string_view precision;  // empty for the usual one
  std::string_view driver;     // empty for any
};

struct Variant {
  bool is_shared = false;
  bool is_range = false;
  bool is_cold = false;
  bool competes = true;  // false for another objective, and for a word of a later release
};

constexpr Variant variant_of(const Record& record) {
  Variant variant;
  for (std::string_view rest = record.variant; !rest.empty();) {
    const std::string_view word = take_word(rest, ',');
    if (word == "shared")
      variant.is_shared = true;
    else if (word == "range")
      variant.is_range = true;
    else if (word == "cold")
      variant.is_cold = true;
    else if (word != "portable" && word.substr(0, word.find('=')) != "max_error")
      variant.competes = false;
  }
  return variant;
}

// A record that was timed with the other kind of cache only stands in.
constexpr bool has_other_cache(const Record& record, const Kernel& kernel) {
  return variant_of(record).is_cold != kernel.is_usually_cold;
}

constexpr bool is_stale(const Record& record, std::string_view driver) {
  if (record.match != Match::exact) return record.match == Match::stale;
  return !driver.empty() && driver != record.driver;
}

// `records` are those of the wanted kernel and device. They are named by their index, and none by
// `records.size`, because sanitizers keep pointer tests from being constexpr.
class Ranking {
  // The first record of the lowest rank. One with no rank cannot answer.
  // Clang needs it defined before its constexpr callers.
  template <class RankOf>
  constexpr std::size_t best(RankOf rank_of) const {
    std::size_t found = records_.size;
    for (std::size_t at = 0; at < records_.size; ++at) {
      const auto rank = rank_of(records_[at]);
      if (!rank || !is_wanted(records_[at]) || !variant_of(records_[at]).competes) continue;
      if (found == records_.size || *rank < *rank_of(records_[found])) found = at;
    }
    return found;
  }

 public:
  constexpr Ranking(Span<Record> records, const Wanted& wanted)
      : records_(records), wanted_(wanted) {
    if (wanted_.precision.empty()) wanted_.precision = usual_precision();
  }

  struct Answer {
    const Record* record = nullptr;
    Match match = Match::none;
    bool has_plan = false;  // whether the record's plan can run the shape that was asked for
  };

  constexpr std::string_view precision() const { return wanted_.precision; }

  // Passes each answer to `take`, the best first, until that returns true. With no `shape`, they
  // are settings for the whole device. A caller that `will_check` them needs no claim to borrow.
  template <class Take>
  constexpr void offer(const std::optional<Values>& shape, bool will_check, Take take) const {
    const Filled filled(wanted_.kernel.fields, shape.value_or(Values()));
    const bool has_shape = shape || !wanted_.kernel.fields.size;
    if (const Answer own = has_shape ? tuned(filled) : Answer(); own.match != Match::none)
      if (take(own)) return;
    const auto own_setting = [&](Match match) {
      const std::size_t at = best_for_device();
      if (at == records_.size) return false;
      if (match != Match::unchecked && variant_of(records_[at]).is_shared) match = Match::exact;
      if (match != Match::unchecked && is_stale(records_[at], wanted_.driver)) match = Match::stale;
      return static_cast<bool>(take(Answer{&records_[at], match, false}));
    };
    if (!shape && own_setting(Match::nearest)) return;
    const Selection selection{wanted_.kernel.selectors, wanted_.kernel.fields, wanted_.device,
                              wanted_.precision,        wanted_.driver,        will_check};
    const auto lend = [&](const Record& record, Match match, bool has_plan) {
      return take(Answer{&record, match, has_plan});
    };
    if (!selection.offer(filled, has_shape, lend) && shape) own_setting(Match::unchecked);
  }

  constexpr Answer lookup(const std::optional<Values>& shape) const {
    Answer first;
    offer(shape, false, [&](const Answer& answer) { return first = answer, true; });
    return first;
  }

  constexpr std::size_t find(Values shape, std::string_view variant) const {
    for (std::size_t at = 0; at < records_.size; ++at)
      if (is_wanted(records_[at]) && records_[at].variant == variant &&
          same_shape(wanted_.kernel.fields, records_[at].shape, shape))
        return at;
    return records_.size;
  }

 private:
  // Sorts what is newer first.
  struct Recency {
    std::string_view created_at;
    constexpr bool operator<(const Recency& other) const { return created_at > other.created_at; }
  };
  using ShapeRank = std::tuple<bool, bool, int, bool, bool, double, std::size_t, Recency>;
  using DeviceRank = std::tuple<bool, bool, double, double, double, std::string_view>;

  Span<Record> records_;
  Wanted wanted_;

  constexpr bool is_wanted(const Record& record) const {
    if (record.precision != wanted_.precision) return false;
    return !record.has_ptx_target ||
           !is_too_old_for_ptx_target(wanted_.device.implementation, wanted_.driver);
  }

  // fp32, unless a labelled kernel has no such record: then that of its newest.
  constexpr std::string_view usual_precision() const {
    std::string_view precision = "fp32", newest;
    if (!wanted_.kernel.has_label) return precision;
    for (const Selector& selector : records_.size ? Span<Selector>() : wanted_.kernel.selectors)
      if ((precision = selector.precision) == "fp32") break;
    for (const Record& record : records_) {
      if (record.precision == "fp32") return record.precision;
      if (record.created_at <= newest) continue;
      precision = record.precision;
      newest = record.created_at;
    }
    return precision;
  }

  constexpr Answer tuned(const Filled& shape) const {
    const std::size_t at = best([&](const Record& each) { return rank_for_shape(each, shape); });
    if (at == records_.size) return {};
    const Record& record = records_[at];
    if (wanted_.kernel.minor_fields.size && !shape.differences(record.shape))
      return {&record, Match::nearest, false};
    if (!record.resolved && has_other_cache(record, wanted_.kernel))
      return {&record, Match::nearest, true};
    return {&record, is_stale(record, wanted_.driver) ? Match::stale : record.match, true};
  }

  constexpr std::optional<ShapeRank> rank_for_shape(const Record& record,
                                                    const Filled& shape) const {
    const Kernel& kernel = wanted_.kernel;
    const std::optional<int> differences = shape.differences(record.shape, kernel.minor_fields);
    if (!differences || (record.resolved && *differences)) return {};
    const Variant variant = variant_of(record);
    if (variant.is_shared || !admits({{}, record.conditions}, kernel.fields, shape.given()))
      return {};
    const bool is_other_cache = has_other_cache(record, kernel);
    const bool has_same_fields = *differences == 0;
    // Only the times of this very shape compare. The rest go by fewest constraints, then by age.
    const bool is_timed_here = has_same_fields && !variant.is_range;
    return ShapeRank{!record.resolved,
                     is_other_cache,
                     *differences,
                     has_same_fields && !is_other_cache && is_stale(record, wanted_.driver),
                     !is_timed_here,
                     is_timed_here ? record.time_ms : 0,
                     is_timed_here ? 0 : record.variant.size(),
                     Recency{is_timed_here ? std::string_view() : record.created_at}};
  }

  // A shared record, else the one with the most work, or else the largest sizes.
  constexpr std::size_t best_for_device() const {
    return best([&](const Record& record) -> std::optional<DeviceRank> {
      const Variant variant = variant_of(record);
      if (variant.is_range || record.resolved) return {};
      const double flops = variant.is_shared ? 0 : static_cast<double>(record.flops);
      const double bytes = variant.is_shared ? 0 : static_cast<double>(record.bytes);
      double volume = record.flops || record.bytes || variant.is_shared ? 0 : 1;
      for (const Value& size : record.shape) volume *= size.number > 1 ? size.number : 1;
      const bool is_other_cache = has_other_cache(record, wanted_.kernel);
      return DeviceRank{!variant.is_shared, is_other_cache, -flops, -bytes, -volume,
                        record.variant};
    });
  }
};

constexpr Choice choice_of(const Ranking::Answer& answer) {
  if (answer.match == Match::none) return {};
  const Record& record = *answer.record;
  const bool has_plan = answer.has_plan && record.plan.steps.size;
  return {answer.match, &record, has_plan ? &record.plan : nullptr};
}

}  // namespace tuned::detail

#endif
