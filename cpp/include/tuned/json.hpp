// A reader of the JSON that Python writes. What is absent reads as null, 0 or empty.
#ifndef TUNED_JSON_HPP
#define TUNED_JSON_HPP

#include <charconv>
#include <limits>
#include <locale>
#include <optional>
#include <sstream>
#include <string>

#include "value.hpp"

namespace tuned::detail {

struct Json {
  enum class Type { null, number, text, array, object };  // true and false are 1 and 0

  Type type = Type::null;
  std::string name{};  // of an object's member
  Value number{};
  std::string text{};
  std::vector<Json> items{};

  const Json& operator[](std::string_view member) const {
    static const Json absent;
    const Json* found = Span<Json>(items).find(member);
    return found ? *found : absent;
  }
  // It points into this object.
  Value value() const {
    Value named = type == Type::text ? Value(name, text) : number;
    named.name = name;
    return named;
  }
};

class JsonReader {
 public:
  static std::optional<Json> parse(std::string_view text) {
    JsonReader reader(text);
    Json json;
    if (!reader.read(json, 0) || !reader.skip_space().empty()) return std::nullopt;
    return json;
  }

 private:
  static constexpr int max_depth = 32;
  std::string_view rest_;

  explicit JsonReader(std::string_view text) : rest_(text) {}

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view skip_space() {
    take(rest_.find_first_not_of(" \t\r\n"));
    return rest_;
  }

  bool eat(std::string_view word) {
    return skip_space().substr(0, word.size()) == word && !take(word.size()).empty();
  }

  bool read(Json& json, int depth) {
    if (eat("null")) return true;
    if (eat("\"")) {
      json.type = Json::Type::text;
      return read_text(json.text);
    }
    const bool is_object = eat("{");
    if (!is_object && !eat("[")) {
      json.type = Json::Type::number;
      return read_number(json.number);
    }
    json.type = is_object ? Json::Type::object : Json::Type::array;
    const std::string_view close = is_object ? "}" : "]";
    if (eat(close)) return true;
    do {
      Json& item = json.items.emplace_back();
      if (is_object && !(eat("\"") && read_text(item.name) && eat(":"))) return false;
      if (depth == max_depth || !read(item, depth + 1)) return false;
    } while (eat(","));
    return eat(close);
  }

  template <class Integer>
  static bool read_integer(std::string_view digits, Integer& integer, int base = 10) {
    const char* end = digits.data() + digits.size();
    const auto outcome = std::from_chars(digits.data(), end, integer, base);
    return outcome.ec == std::errc() && outcome.ptr == end;
  }

  bool read_number(Value& number) {
    using Limits = std::numeric_limits<double>;
    for (const Value& word :
         {Value("true", 1), Value("false", 0), Value("NaN", Limits::quiet_NaN()),
          Value("Infinity", Limits::infinity()), Value("-Infinity", -Limits::infinity())})
      if (eat(word.name)) {
        number = word;
        return true;
      }
    const std::string_view digits = take(rest_.find_first_not_of("+-.0123456789eE"));
    if (long long whole = 0; read_integer(digits, whole)) {
      number = Value("", whole);
    } else if (unsigned long long large = 0; read_integer(digits, large)) {
      number = Value("", large);
    } else {
      // strtod follows the program's locale, and not every library has from_chars for doubles.
      std::istringstream stream{std::string(digits)};
      stream.imbue(std::locale::classic());
      double real = 0;
      if (!(stream >> real) || !stream.eof()) return false;
      number = Value("", real);
    }
    return true;
  }

  bool read_text(std::string& text) {
    constexpr std::string_view escapes = "\"\\/bfnrt", meanings = "\"\\/\b\f\n\r\t";
    for (;;) {
      text += take(rest_.find_first_of("\"\\"));
      if (const std::string_view mark = take(1); mark != "\\") return mark == "\"";
      const std::string_view escape = take(1);
      if (escape == "u") {
        if (!read_code_point(text)) return false;
      } else if (const std::size_t at = escapes.find_first_of(escape); at < escapes.size()) {
        text += meanings[at];
      } else {
        return false;
      }
    }
  }

  bool read_code_point(std::string& text) {
    unsigned code = 0, low = 0;
    if (!read_integer(take(4), code, 16)) return false;
    if (code >> 10 == 0x36) {  // the first of a surrogate pair
      if (take(2) != "\\u" || !read_integer(take(4), low, 16) || low >> 10 != 0x37) return false;
      code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
    }
    constexpr unsigned leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    text += static_cast<char>(leads[more] | code >> 6 * more);
    while (more--) text += static_cast<char>(0x80 | (code >> 6 * more & 0x3f));
    return true;
  }
};

}  // namespace tuned::detail

#endif
