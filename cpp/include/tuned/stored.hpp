// Makes plans, fields and values from their stored JSON.
#ifndef TUNED_STORED_HPP
#define TUNED_STORED_HPP

#include <algorithm>
#include <iterator>
#include <memory>

#include "json.hpp"
#include "plan.hpp"
#include "result.hpp"
#include "sizing.hpp"

namespace tuned::detail {

// Keeps what views point to. Nothing in it ever moves, and copies share it.
class Arena {
 public:
  template <class T>
  const T& keep(T value) {
    auto kept = std::make_shared<T>(std::move(value));
    owned_.push_back(kept);
    return *kept;
  }

  template <class Item, class Convert>
  Span<Item> each(const Json& json, Convert convert) {
    std::vector<Item> items;
    for (const Json& item : json.items) items.push_back(convert(item));
    return Span<Item>(keep(std::move(items)));
  }

 private:
  std::vector<std::shared_ptr<const void>> owned_;
};

// Here and below, the result points into both `json` and `arena`.
inline Values read_values(const Json& json, Arena& arena) {
  return arena.each<Value>(json, [](const Json& item) { return item.value(); });
}

inline Span<Field> read_fields(const Json& json, Arena& arena) {
  return arena.each<Field>(json, [&](const Json& field) {
    return Field{field["name"].text,
                 field["group"].text,
                 field["default"].type == Json::Type::null,
                 field["default"].value(),
                 field["minimum"].number.integer(),
                 read_values(field["choices"], arena)};
  });
}

inline Span<std::string_view> read_texts(const Json& json, Arena& arena) {
  return arena.each<std::string_view>(json,
                                      [](const Json& item) { return std::string_view(item.text); });
}

inline Meta read_meta(const Json& json, Arena& arena) {
  const auto has = [&](std::string_view name) { return json[name].type != Json::Type::null; };
  return {has("label"),
          has("arguments"),
          read_texts(json["arguments"], arena),
          has("recorded"),
          read_values(json["element_bytes"], arena),
          read_texts(json["always_aligned"], arena),
          read_texts(json["minor_fields"], arena),
          json["cache"].text == "cold"};
}

// `source_of` takes a source's hash, and returns its text as a Result<std::string>.
template <class SourceOf>
Result<Plan> read_plan(const Json& json, Arena& arena, SourceOf source_of) {
  if (json["version"].number.integer() > plan_version)
    return Error{Error::Kind::input,
                 "this plan was written by a newer opencl-tuner; upgrade the C++ headers"};
  std::optional<Error> fault;
  const auto size = [](const Json& item) {
    return static_cast<std::size_t>(item.number.integer());
  };
  const auto argument = [&](const Json& arg) {
    constexpr std::string_view kinds[] = {"buffer",  "scalar", "constant",
                                          "scratch", "image",  "local"};
    const auto kind = std::find(std::begin(kinds), std::end(kinds), arg["kind"].text);
    if (kind == std::end(kinds))
      fault = Error{Error::Kind::input, "the plan has an argument of an unknown kind"};
    return Argument{static_cast<Kind>(kind - kinds),
                    arg["name"].text,
                    arg["dtype"].text,
                    static_cast<unsigned long long>(arg["bytes"].number.integer()),
                    size(arg["width"]),
                    size(arg["height"]),
                    size(arg["channels"]),
                    read_values(arg["values"], arena)};
  };
  const auto steps = arena.each<Step>(json["steps"], [&](const Json& step) {
    Result<std::string> source = source_of(step["source"].text);
    if (!source) {
      fault = source.error();
      return Step{};
    }
    std::string options;
    for (const Json& option : step["options"].items)
      options.append(!options.empty(), ' ').append(option.text);
    return Step{{&arena.keep(std::string_view(arena.keep(std::move(*source)))), 1},
                step["entry"].text,
                arena.keep(std::move(options)),
                arena.each<std::size_t>(step["global_size"], size),
                arena.each<std::size_t>(step["local_size"], size),
                arena.each<Argument>(step["args"], argument),
                step["once"].number.integer() != 0,
                step["call"].type != Json::Type::null};
  });
  if (fault) return *fault;
  if (!steps.size) return Error{Error::Kind::input, "the plan has no steps"};
  Plan plan{steps, read_texts(json["needs"], arena)};
  plan.meta = read_meta(json["meta"], arena);
  return plan;
}

inline Sizing read_sizing(const Json& json, Arena& arena) {
  const auto formula = [](const Json& item) {
    return Formula{static_cast<std::size_t>(item["step"].number.integer()),
                   static_cast<int>(item["argument"].number.integer()),
                   static_cast<std::size_t>(item["index"].number.integer()),
                   item["expression"].text};
  };
  return {arena.each<Formula>(json["formulas"], formula), read_texts(json["conditions"], arena),
          true};
}

// The plan with the numbers of `shape`, or none if its formulas are damaged.
inline std::optional<Plan> sized_plan(Plan plan, const Sizing& sizing, Values shape, Arena& arena) {
  const auto changed = [&](auto items, std::size_t at, auto change) {
    std::vector copy(items.begin(), items.end());
    change(copy[at]);
    return decltype(items)(arena.keep(std::move(copy)));
  };
  for (const Formula& formula : sizing.formulas) {
    const std::optional<long long> number = evaluate(formula.expression, shape, plan.fields);
    if (!number || !has_number(plan.steps, formula)) return {};
    const auto put = [&](Argument& arg) {
      if (arg.kind == Kind::scratch)
        arg.bytes = static_cast<unsigned long long>(*number);
      else
        arg.values = changed(arg.values, formula.index, [&](Value& old) { old = {"", *number}; });
    };
    plan.steps = changed(plan.steps, formula.step, [&](Step& step) {
      if (formula.argument >= 0)
        step.args = changed(step.args, static_cast<std::size_t>(formula.argument), put);
      else
        step.global_size = changed(step.global_size, formula.index, [&](std::size_t& old) {
          old = static_cast<std::size_t>(*number);
        });
    });
  }
  plan.sizing = &arena.keep(sizing);
  return plan;
}

}  // namespace tuned::detail

#endif
