// Numbers as the bytes of a kernel argument.
#ifndef TUNED_NUMBERS_HPP
#define TUNED_NUMBERS_HPP

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <string>

#include "value.hpp"

namespace tuned::detail {

// IEEE binary16, rounded to nearest even.
inline std::uint16_t half_bits(double number) {
  const int sign = std::signbit(number) ? 0x8000 : 0;
  const double size = std::fabs(number);
  if (!(size < 65520))
    return static_cast<std::uint16_t>(sign | (std::isnan(size) ? 0x7e00 : 0x7c00));
  const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
  // The leading bit, and a carry from rounding, both add to the exponent's field.
  const int mantissa = static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return static_cast<std::uint16_t>(sign | (((exponent + 14) << 10) + mantissa));
}

template <class T>
std::string bytes_of(T number) {
  return std::string(reinterpret_cast<const char*>(&number), sizeof number);
}

template <class T>
std::string integer_bytes(const Value& value) {
  using Limits = std::numeric_limits<T>;
  const T whole = static_cast<T>(value.integer());
  const bool fits = value.number >= static_cast<double>((Limits::min)()) &&
                    value.number == static_cast<double>(whole);
  return fits ? bytes_of(whole) : std::string();
}

inline std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (std::size_t at = 0; at + 1 < digits.size(); at += 2) {
    const std::string pair(digits.substr(at, 2));
    bytes += static_cast<char>(std::strtol(pair.c_str(), nullptr, 16));
  }
  return bytes;
}

// `dtype` is NumPy's name, or `bytes`. Empty if the type is unknown, or cannot hold the value.
inline std::string encode(const Value& value, std::string_view dtype) {
  if (value.is_text) return dtype == "bytes" ? from_hex(value.text) : std::string();
  if (dtype == "float16") return bytes_of(half_bits(value.number));
  if (dtype == "float32") return bytes_of(static_cast<float>(value.number));
  if (dtype == "float64") return bytes_of(value.number);
  if (dtype == "complex64") return encode(value, "float32") + bytes_of(0.0f);
  if (dtype == "complex128") return encode(value, "float64") + bytes_of(0.0);
  if (dtype == "int8") return integer_bytes<std::int8_t>(value);
  if (dtype == "int16") return integer_bytes<std::int16_t>(value);
  if (dtype == "int32") return integer_bytes<std::int32_t>(value);
  if (dtype == "int64") return integer_bytes<std::int64_t>(value);
  if (dtype == "uint8" || dtype == "bool") return integer_bytes<std::uint8_t>(value);
  if (dtype == "uint16") return integer_bytes<std::uint16_t>(value);
  if (dtype == "uint32") return integer_bytes<std::uint32_t>(value);
  if (dtype == "uint64") return integer_bytes<std::uint64_t>(value);
  return {};
}

}  // namespace tuned::detail

#endif
