// Numbers as the bytes of a kernel argument.
#ifndef TUNED_NUMBERS_HPP
#define TUNED_NUMBERS_HPP

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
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

template <class T, class Convert>
std::vector<double> numbers_in(const std::string& bytes, Convert convert) {
  std::vector<T> elements(bytes.size() / sizeof(T));
  std::memcpy(elements.data(), bytes.data(), elements.size() * sizeof(T));
  std::vector<double> numbers;
  for (T each : elements) numbers.push_back(static_cast<double>(convert(each)));
  return numbers;
}

// Of a 16-bit format with this many bits after the point.
inline double short_float(int bits, int digits) {
  const int most = (1 << (15 - digits)) - 1, exponent = bits >> digits & most;
  const int mantissa = bits & ((1 << digits) - 1), sign = bits >> 15 ? -1 : 1;
  if (exponent == most) return mantissa ? NAN : sign * HUGE_VAL;
  if (!exponent) return sign * std::ldexp(mantissa, 1 - most / 2 - digits);
  return sign * std::ldexp(mantissa + (1 << digits), exponent - most / 2 - digits);
}

// The elements of a buffer. Empty if the type is unknown.
inline std::vector<double> decode(const std::string& bytes, std::string_view dtype) {
  const auto same = [](auto each) { return each; };
  const auto of_16_bits = [&](int bits) { return short_float(bits, dtype == "float16" ? 10 : 7); };
  if (dtype == "float16" || dtype == "bfloat16")
    return numbers_in<std::uint16_t>(bytes, of_16_bits);
  if (dtype == "float32" || dtype == "complex64") return numbers_in<float>(bytes, same);
  if (dtype == "float64" || dtype == "complex128") return numbers_in<double>(bytes, same);
  if (dtype == "int8") return numbers_in<std::int8_t>(bytes, same);
  if (dtype == "int16") return numbers_in<std::int16_t>(bytes, same);
  if (dtype == "int32") return numbers_in<std::int32_t>(bytes, same);
  if (dtype == "uint8") return numbers_in<std::uint8_t>(bytes, same);
  if (dtype == "uint16") return numbers_in<std::uint16_t>(bytes, same);
  // Halves of 64 bits, which a double would round.
  if (dtype == "uint32" || dtype == "int64" || dtype == "uint64")
    return numbers_in<std::uint32_t>(bytes, same);
  return {};
}

}  // namespace tuned::detail

#endif
