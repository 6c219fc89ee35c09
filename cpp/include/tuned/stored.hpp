// Makes plans, fields and values from their stored JSON.
#ifndef TUNED_STORED_HPP
#define TUNED_STORED_HPP

#include <algorithm>
#include <iterator>
#include <map>
#include <memory>

#include "json.hpp"
#include "result.hpp"
#include "selector.hpp"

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

inline Device read_device(const Json& row) {
  return {row["vendor"].text,
          row["name"].text,
          row["architecture"].text,
          row["implementation"].text,
          static_cast<unsigned>(row["compute_units"].number.integer()),
          row["type"].text};
}

// A selector's tree, or none if it is damaged. Its candidates are `like` that record, and
// `problems` gets the id of the problem that each comes from.
inline std::optional<Span<Node>> read_tree(const Json& json, Record like, Span<Field> fields,
                                           std::map<const Record*, long long>& problems,
                                           Arena& arena) {
  const Span<Record> candidates = arena.each<Record>(json["candidates"], [&](const Json& each) {
    like.params = read_values(each["params"], arena), like.variant = each["variant"].text;
    like.shape = read_values(each["shape"], arena);
    like.resolved = !each["is_winner"].number.integer();
    like.has_ptx_target = each["has_ptx_target"].number.integer() != 0;
    return like;
  });
  const std::vector<Json>&ids = json["problems"].items, &nodes = json["tree"].items;
  bool is_sound = ids.size() == candidates.size && !nodes.empty();
  for (std::size_t at = 0; is_sound && at < ids.size(); ++at)
    problems[&candidates[at]] = ids[at].number.integer();
  const auto index = [&](const Json& item, std::size_t least, std::size_t end) {
    const auto number = static_cast<std::size_t>(item.number.integer());
    is_sound &= number >= least && number < end;
    return is_sound ? number : 0;
  };
  const Span<Node> tree = arena.each<Node>(json["tree"], [&](const Json& node) {
    const auto candidate = [&](const Json& at) {
      return candidates.first + index(at, 0, ids.size());
    };
    if (node.type == Json::Type::array && !node.items.empty())
      return Node{0, 0, 0, 0, arena.each<const Record*>(node, candidate)};
    const std::size_t field = fields.index(node["field"].text);
    const auto next = static_cast<std::size_t>(&node - nodes.data()) + 1;
    is_sound &= field < fields.size || node["field"].text == "*";
    return Node{field, node["at"].number.integer(), index(node["below"], next, nodes.size()),
                index(node["above"], next, nodes.size())};
  });
  return is_sound ? std::optional(tree) : std::nullopt;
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
