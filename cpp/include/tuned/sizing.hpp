// How a plan's numbers follow from a shape: the counterpart of tuner/definition/sizes.py.
#ifndef TUNED_SIZING_HPP
#define TUNED_SIZING_HPP

#include <optional>

#include "shape.hpp"

namespace tuned {

// One number of a step: `index` in its global size or in a constant's values, or a scratch buffer's
// bytes. `argument` is -1 for the global size.
struct Formula {
  std::size_t step = 0;
  int argument = -1;
  std::size_t index = 0;
  std::string_view expression;
};

struct Sizing {
  Span<Formula> formulas;
  Span<std::string_view> conditions;  // a shape that the plan can take makes none of them 0
  bool is_applied = false;            // whether the steps' numbers are those of the caller's shape
};

namespace detail {

inline constexpr long long largest_size = 1LL << 62;

constexpr std::optional<long long> whole_number(std::string_view text) {
  const bool is_negative = !text.empty() && text[0] == '-';
  text.remove_prefix(is_negative);
  if (text.empty() || text.size() > 18) return {};
  long long number = 0;
  for (char digit : text) {
    if (digit < '0' || digit > '9') return {};
    number = 10 * number + (digit - '0');
  }
  return is_negative ? -number : number;
}

// Division rounds down, as Python's does.
constexpr std::optional<long long> apply(long long a, char symbol, long long b) {
  if (symbol == '+') return a + b;
  if (symbol == '-') return a - b;
  if (symbol == '<') return a < b;
  if (symbol == '=') return a == b;
  if (symbol == '*') {
    if (a && (b < 0 ? -b : b) > largest_size / (a < 0 ? -a : a)) return {};
    return a * b;
  }
  if (!b) return {};
  const long long quotient = a / b - (a % b != 0 && (a < 0) != (b < 0));
  return symbol == '/' ? quotient : a - quotient * b;
}

constexpr std::optional<long long> operand(std::string_view word, Values shape,
                                           Span<Field> fields) {
  if (const auto number = whole_number(word)) return number;
  if (const std::size_t at = fields.index(word); at < fields.size)
    return value_of(fields[at], shape).integer();
  const std::size_t at = position(shape, word);
  if (at == shape.size || shape[at].is_text) return {};
  return shape[at].integer();
}

// An expression is postfix text, such as "m 31 + 32 /". It has no value if it is damaged, reads a
// field that the shape lacks, divides by zero or overflows. `fields` supplies the defaults.
constexpr std::optional<long long> evaluate(std::string_view expression, Values shape,
                                            Span<Field> fields = {}) {
  constexpr std::size_t room = 64;
  long long stack[room] = {};
  std::size_t depth = 0;
  while (!expression.empty()) {
    const std::string_view word = take_word(expression, ' ');
    const bool is_symbol = word.size() == 1 && word.find_first_of("+-*/%<=") == 0;
    if (is_symbol ? depth < 2 : depth == room) return {};
    depth -= 2 * is_symbol;
    const auto value =
        is_symbol ? apply(stack[depth], word[0], stack[depth + 1]) : operand(word, shape, fields);
    if (!value || *value >= largest_size || *value <= -largest_size) return {};
    stack[depth++] = *value;
  }
  if (depth != 1) return {};
  return stack[0];
}

// Whether the number that a formula gives is there. `Steps` is a span of Step.
template <class Steps>
constexpr bool has_number(const Steps& steps, const Formula& formula) {
  if (formula.step >= steps.size) return false;
  const auto& step = steps[formula.step];
  if (formula.argument < 0) return formula.index < step.global_size.size;
  if (static_cast<std::size_t>(formula.argument) >= step.args.size) return false;
  const auto& arg = step.args[static_cast<std::size_t>(formula.argument)];
  using Kind = decltype(arg.kind);
  return arg.kind == Kind::scratch ||
         (arg.kind == Kind::constant && formula.index < arg.values.size);
}

constexpr bool admits(const Sizing& sizing, Span<Field> fields, Values shape) {
  for (std::string_view condition : sizing.conditions)
    if (!evaluate(condition, shape, fields).value_or(0)) return false;
  return true;
}

constexpr bool is_range(const Field& field, const Value& stored) {
  return !field.choices.size && stored.text.find("..") != stored.text.npos;
}

// Whether a field's stored value, which may be a range such as "1..512", holds the wanted one.
constexpr bool holds(const Field& field, const Value& stored, const Value& wanted) {
  if (!is_range(field, stored)) return same_value(stored, wanted);
  const std::size_t dots = stored.text.find("..");
  return wanted.integer() >= whole_number(stored.text.substr(0, dots)).value_or(largest_size) &&
         wanted.integer() <= whole_number(stored.text.substr(dots + 2)).value_or(0);
}

}  // namespace detail
}  // namespace tuned

#endif
