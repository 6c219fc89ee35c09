// A shape as the database's `problems.shape` spells it.
#ifndef TUNED_SHAPE_KEY_HPP
#define TUNED_SHAPE_KEY_HPP

#include <cstdio>
#include <map>
#include <string>

#include "shape.hpp"

namespace tuned::detail {

// As Python's json module writes UTF-8 text: in ASCII alone.
inline std::string json_text(std::string_view text) {
  constexpr std::string_view meanings = "\"\\\b\f\n\r\t", escapes = "\"\\bfnrt";
  std::string json = "\"";
  const auto add_unit = [&](unsigned unit) {
    char digits[16];
    std::snprintf(digits, sizeof digits, "\\u%04x", unit);
    json += digits;
  };
  for (std::size_t at = 0; at < text.size();) {
    const char lead = text[at++];
    unsigned code = static_cast<unsigned char>(lead);
    int more = (code >= 0xc0) + (code >= 0xe0) + (code >= 0xf0);
    if (more) code &= 0x3fu >> more;
    for (; more && at < text.size(); --more)
      code = code << 6 | (static_cast<unsigned char>(text[at++]) & 0x3fu);
    if (const std::size_t known = meanings.find(lead); known < meanings.size()) {
      json += {'\\', escapes[known]};
    } else if (code >= 0x20 && code < 0x7f) {
      json += lead;
    } else {
      if (code >= 0x10000) add_unit(0xd800 + ((code - 0x10000) >> 10));
      add_unit(code >= 0x10000 ? 0xdc00 + (code & 0x3ff) : code);
    }
  }
  return json + '"';
}

// Sorted names, no defaults, and a group's name where all its fields are equal.
inline std::string shape_key(Span<Field> fields, Values given) {
  std::map<std::string_view, Value> shortest;
  for (const Field& field : fields) {
    Value value = value_of(field, given);
    if (!field.required && same_value(value, field.fallback)) continue;
    for (const Value& choice : field.choices)
      if (same_value(choice, value)) value = choice;  // for its letter case
    bool together = !field.group.empty();
    for (const Field& other : fields)
      if (other.group == field.group && !same_value(value_of(other, given), value))
        together = false;
    shortest[together ? field.group : field.name] = value;
  }
  std::string key = "{";
  for (const auto& [name, value] : shortest) {
    key.append(key.size() > 1, ',').append(json_text(name)).append(":");
    key += value.is_text ? json_text(value.text) : std::to_string(value.integer());
  }
  return key + "}";
}

}  // namespace tuned::detail

#endif
