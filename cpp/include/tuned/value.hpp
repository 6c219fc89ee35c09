// Views of constant data, which a constexpr table and a database row can both provide.
#ifndef TUNED_VALUE_HPP
#define TUNED_VALUE_HPP

#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tuned {

// An exported header carries a copy of these types; raise this when one of them changes.
inline constexpr int types_version = 5;

// Owns nothing: one made from a braced list lasts only for the call that it is passed to.
template <class Item>
struct Span {
  const Item* first = nullptr;
  std::size_t size = 0;

  constexpr Span() = default;
  constexpr Span(const Item* items, std::size_t count) : first(items), size(count) {}
  constexpr Span(std::initializer_list<Item> items) : Span(items.begin(), items.size()) {}
  Span(const std::vector<Item>& items) : Span(items.data(), items.size()) {}

  constexpr const Item* begin() const { return first; }
  constexpr const Item* end() const { return first + size; }
  constexpr const Item& operator[](std::size_t at) const { return first[at]; }
  constexpr std::size_t index(std::string_view name) const {  // `size` if there is none
    std::size_t at = 0;
    while (at < size && first[at].name != name) ++at;
    return at;
  }
  constexpr const Item* find(std::string_view name) const {
    const std::size_t at = index(name);
    return at < size ? first + at : nullptr;
  }
};

// A shape field, a parameter or a constant: a number, or else `text`.
class Value {
 public:
  std::string_view name;
  double number = 0;
  std::string_view text;
  bool is_text = false;

  constexpr Value() = default;
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  constexpr Value(std::string_view key, Number value)
      : name(key), number(static_cast<double>(value)) {
    if (std::is_integral_v<Number> || (number > -9e18 && number < 9e18))
      whole_ = static_cast<long long>(value);
  }
  constexpr Value(std::string_view key, std::string_view value)
      : name(key), text(value), is_text(true) {}

  // Keeps all 64 bits of an integer, which `number` cannot.
  constexpr long long integer() const { return whole_; }

 private:
  long long whole_ = 0;
};

using Values = Span<Value>;

namespace detail {

constexpr char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }

constexpr bool same_word(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  for (std::size_t at = 0; at < a.size(); ++at)
    if (a[at] != b[at] && lower(a[at]) != lower(b[at])) return false;
  return true;
}

constexpr bool contains(Span<std::string_view> words, std::string_view wanted) {
  for (std::string_view word : words)
    if (word == wanted) return true;
  return false;
}

// Removes the first word and its separator from `text`.
constexpr std::string_view take_word(std::string_view& text, char separator) {
  const std::string_view word = text.substr(0, text.find(separator));
  text.remove_prefix(word.size() < text.size() ? word.size() + 1 : word.size());
  return word;
}

}  // namespace detail
}  // namespace tuned

#endif
