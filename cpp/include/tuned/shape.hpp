// A kernel's shape fields, and how the values that a caller gives fill them.
#ifndef TUNED_SHAPE_HPP
#define TUNED_SHAPE_HPP

#include "value.hpp"

namespace tuned {

struct Field {
  std::string_view name, group;
  bool required = false;
  Value fallback;
  long long minimum = 1;
  Values choices;
};

namespace detail {

constexpr bool same_value(const Value& a, const Value& b) {
  return a.is_text == b.is_text && same_word(a.text, b.text) && a.integer() == b.integer();
}

constexpr std::size_t position(Values given, std::string_view name) {
  std::size_t at = 0;
  while (at < given.size && !same_word(given[at].name, name)) ++at;
  return at;
}

// A field is given by its name, else by its group's (`pad` for `pad_h`).
constexpr std::size_t position(Values given, const Field& field) {
  const std::size_t at = position(given, field.name);
  return at < given.size || field.group.empty() ? at : position(given, field.group);
}

constexpr Value value_of(const Field& field, Values given) {
  const std::size_t at = position(given, field);
  return at < given.size ? given[at] : field.fallback;
}

constexpr bool gives(const Field& field, std::string_view name) {
  return !name.empty() && (same_word(field.name, name) || same_word(field.group, name));
}

constexpr bool names_field(Span<Field> fields, std::string_view name) {
  for (const Field& field : fields)
    if (gives(field, name)) return true;
  return false;
}

constexpr bool allows(const Field& field, const Value& value) {
  if (value.number != static_cast<double>(value.integer())) return false;
  for (const Value& choice : field.choices)
    if (same_value(choice, value)) return true;
  return !field.choices.size && !value.is_text && value.integer() >= field.minimum &&
         value.integer() <= 2147483647;
}

// `what` is empty for a good shape.
struct ShapeFault {
  std::string_view what, field;
};

constexpr ShapeFault check_shape(Span<Field> fields, Values given) {
  for (std::size_t at = 0; at < given.size; ++at) {
    const std::string_view name = given[at].name;
    if (!names_field(fields, name)) return {"the shape has an unknown field", name};
    if (position(given, name) != at) return {"the shape gives a field twice", name};
  }
  for (const Field& field : fields) {
    const std::size_t at = position(given, field);
    if (at == given.size && field.required) return {"the shape lacks a field", field.name};
    if (at < given.size && !allows(field, given[at]))
      return {"the shape has a value that its field does not take", field.name};
  }
  return {};
}

// A stored shape with a field that the kernel has since lost or now requires matches nothing.
constexpr bool same_shape(Span<Field> fields, Values stored, Values given) {
  for (const Field& field : fields)
    if (!same_value(value_of(field, stored), value_of(field, given))) return false;
  return check_shape(fields, stored).what.empty();
}

}  // namespace detail
}  // namespace tuned

#endif
