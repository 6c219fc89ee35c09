// SHA-256 (FIPS 180-4), by which stored sources are named.
#ifndef TUNED_SHA256_HPP
#define TUNED_SHA256_HPP

#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace tuned::detail {

// In hexadecimal.
inline std::string sha256(std::string_view text) {
  using Word = std::uint32_t;
  // The standard's constants are the fractions of the first primes' square and cube roots.
  static const auto roots = [] {
    std::pair<std::array<Word, 8>, std::array<Word, 64>> both{};
    const auto fraction = [](double root) { return Word(std::ldexp(root - std::floor(root), 32)); };
    for (unsigned number = 2, found = 0; found < 64; ++number) {
      unsigned divisor = 2;
      while (number % divisor) ++divisor;
      if (divisor < number) continue;
      if (found < 8) both.first[found] = fraction(std::sqrt(double(number)));
      both.second[found++] = fraction(std::cbrt(double(number)));
    }
    return both;
  }();
  std::array<Word, 8> state = roots.first;
  const std::array<Word, 64>& constants = roots.second;

  std::string data(text);
  data += char(0x80);
  data.append((120 - data.size() % 64) % 64, '\0');
  for (int shift = 56; shift >= 0; shift -= 8)
    data += char(std::uint64_t{text.size()} * 8 >> shift);

  const auto turn = [](Word word, int by) { return word >> by | word << (32 - by); };
  for (std::size_t block = 0; block < data.size(); block += 64) {
    std::array<Word, 64> words{};
    const auto byte = [&](std::size_t at) {
      return Word(static_cast<unsigned char>(data[block + at]));
    };
    for (std::size_t at = 0; at < 64; at += 4)
      words[at / 4] = byte(at) << 24 | byte(at + 1) << 16 | byte(at + 2) << 8 | byte(at + 3);
    for (std::size_t at = 16; at < 64; ++at) {
      const Word early = words[at - 15], late = words[at - 2];
      words[at] = words[at - 16] + (turn(early, 7) ^ turn(early, 18) ^ early >> 3) + words[at - 7] +
                  (turn(late, 17) ^ turn(late, 19) ^ late >> 10);
    }
    std::array<Word, 8> next = state;
    for (std::size_t at = 0; at < 64; ++at) {
      const auto [a, b, c, d, e, f, g, h] = next;
      const Word first = h + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + ((e & f) ^ (~e & g)) +
                         constants[at] + words[at];
      const Word second = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      next = {first + second, a, b, c, d + first, e, f, g};
    }
    for (std::size_t at = 0; at < 8; ++at) state[at] += next[at];
  }

  std::string digits;
  for (const Word word : state)
    for (int shift = 28; shift >= 0; shift -= 4) digits += "0123456789abcdef"[word >> shift & 15];
  return digits;
}

}  // namespace tuned::detail

#endif
