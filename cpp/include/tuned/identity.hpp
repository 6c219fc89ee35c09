// Turns what a driver reports into the identity that the tuner stores a device under.
// The counterpart of tuner/devices/identity.py; it needs no OpenCL.
#ifndef TUNED_IDENTITY_HPP
#define TUNED_IDENTITY_HPP

#include <algorithm>
#include <cstdio>
#include <string>
#include <utility>

#include "value.hpp"

namespace tuned {

// A driver's own words. The board, the capability and the CPUID come from vendor extensions.
struct Reported {
  std::string vendor{}, name{}, platform{};
  std::string versions{};  // CL_DEVICE_OPENCL_C_VERSION, ";" and CL_DEVICE_VERSION
  unsigned compute_units = 0;
  std::string driver{};
  std::string board_name{}, compute_capability{};
  unsigned cpuid = 0;
  std::string type = "gpu";  // or cpu, or accelerator
};

struct Identity {
  std::string vendor{}, name{}, architecture{}, implementation{};
  unsigned compute_units = 0;
  std::string driver{};  // no part of the key: an update makes records stale, and loses none
  std::string type = "gpu";

  std::string key() const {
    std::string joined;
    for (const std::string* part : {&vendor, &name, &architecture, &implementation}) {
      for (char c : *part) joined.append(c == '\\' || c == '|', '\\').push_back(c);
      joined += '|';
    }
    return joined + std::to_string(compute_units);
  }
};

namespace detail {

inline constexpr std::size_t npos = std::string_view::npos;
using Alias = std::pair<std::string_view, std::string_view>;

inline constexpr Alias vendors[] = {
    {"nvidia", "NVIDIA"},     {"intel", "Intel"}, {"advanced micro", "AMD"},     {"amd", "AMD"},
    {"qualcomm", "Qualcomm"}, {"apple", "Apple"}, {"imagination", "Imagination"}};
inline constexpr Alias implementations[] = {{"portable computing language", "PoCL"},
                                            {"nvidia", "NVIDIA"},
                                            {"intel", "Intel"},
                                            {"amd accelerated", "AMD"},
                                            {"qualcomm", "Qualcomm"},
                                            {"arm platform", "ARM"}};
inline constexpr Alias amd_code_names[] = {{"Hawaii", "gfx701"}, {"Tonga", "gfx802"},
                                           {"Fiji", "gfx803"},   {"Ellesmere", "gfx803"},
                                           {"Baffin", "gfx803"}, {"Vega", "gfx900"}};

inline bool starts(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_hex(char c) { return is_digit(c) || (c >= 'a' && c <= 'f'); }
inline bool is_word(char c) {
  return is_digit(c) || c == '_' || (lower(c) >= 'a' && lower(c) <= 'z');
}

// Where the run of such characters that begins at `at` ends.
template <class Test>
std::size_t run_end(std::string_view text, std::size_t at, Test test) {
  while (at < text.size() && test(text[at])) ++at;
  return at;
}

inline std::string tidy(std::string_view text) {
  std::string tidied;
  for (char c : text.substr(0, text.find('\0'))) {
    if (c != ' ' && (c < '\t' || c > '\r'))
      tidied += c;
    else if (!tidied.empty() && tidied.back() != ' ')
      tidied += ' ';
  }
  if (!tidied.empty() && tidied.back() == ' ') tidied.pop_back();
  return tidied;
}

template <std::size_t count>
std::string short_name(const std::string& text, const Alias (&aliases)[count]) {
  std::string lowered = text;
  std::transform(lowered.begin(), lowered.end(), lowered.begin(), lower);
  for (const Alias& alias : aliases)
    if (lowered.find(alias.first) != npos) return std::string(alias.second);
  return tidy(text);
}

// The length of the part that starts `text` and that a driver update may change, or 0.
inline std::size_t unstable_length(std::string_view text) {
  if (const std::size_t end = text.find_first_of("()", 1); text[0] == '(' && end != npos) {
    const std::string_view inside = text.substr(0, end);  // Mesa's version list
    if (text[end] == ')' && (inside.find("LLVM") != npos || inside.find("DRM") != npos))
      return end + 1;
  }
  if (starts(text, "[0x")) {  // Intel's PCI id
    const std::size_t end = run_end(text, 3, [](char c) { return is_hex(lower(c)); });
    if (end > 3 && text.substr(end, 1) == "]") return end + 1;
  }
  for (std::string_view setting : {":sramecc+", ":sramecc-", ":xnack+", ":xnack-"})
    if (starts(text, setting)) return setting.size();
  if (starts(text, " r")) {  // Mali's revision
    const std::size_t p = run_end(text, 2, is_digit), end = run_end(text, p + 1, is_digit);
    if (p > 2 && end > p + 1 && text[p] == 'p' && run_end(text, end, is_word) == end) return end;
  }
  return 0;
}

inline std::string stable_name(std::string_view reported) {
  const std::string tidied = tidy(reported);
  std::string_view name = tidied;
  // PoCL puts its driver, and its LLVM's name for the CPU, in front.
  if (starts(name, "pthread-") || starts(name, "cpu-") || starts(name, "basic-")) {
    const auto is_small = [](char c) { return is_word(c) && lower(c) == c; };
    for (std::size_t end; (end = run_end(name, 0, is_small)) && name.substr(end, 1) == "-";)
      name.remove_prefix(end + 1);
  }
  std::string stable;
  while (!name.empty()) {
    const std::size_t unstable = unstable_length(name);
    if (!unstable) stable += name[0];
    name.remove_prefix(unstable ? unstable : 1);
  }
  stable = tidy(stable);
  for (const Alias& alias : amd_code_names)
    if (stable == alias.first) return std::string(alias.second);
  return stable;
}

inline std::string adreno_name(std::string_view text) {
  for (; !text.empty(); text.remove_prefix(1))
    for (std::string_view mark : {"Adreno(TM) ", "Adreno (TM) "}) {
      if (!starts(text, mark)) continue;
      std::string_view model = text.substr(mark.size());
      model = model.substr(0, run_end(model, 0, [](char c) { return is_word(c) || c == '-'; }));
      if (model.find_first_of("0123456789X") == 0) return "Adreno " + std::string(model);
    }
  return {};
}

inline std::string chip_name(const std::string& name) {
  if (const std::size_t end = run_end(name, 3, is_hex); starts(name, "gfx") && end > 3)
    return name.substr(0, end);
  if (const std::size_t end = run_end(name, 5, is_word); starts(name, "Mali-") && end > 5)
    return name.substr(0, end);
  return {};
}

}  // namespace detail

inline Identity identify(const Reported& reported) {
  std::string name = detail::stable_name(reported.name), architecture;
  if (!reported.compute_capability.empty()) {
    architecture = "SM" + reported.compute_capability;
  } else if (reported.cpuid) {
    char text[32];
    std::snprintf(text, sizeof text, "CPUID %x", reported.cpuid);
    architecture = text;
  } else if (auto adreno = detail::adreno_name(name + ";" + reported.versions); !adreno.empty()) {
    name = architecture = adreno;
  } else {
    architecture = detail::chip_name(name);
  }
  const std::string board = detail::tidy(reported.board_name);
  return {detail::short_name(reported.vendor, detail::vendors),
          board.empty() ? name : board,
          architecture,
          detail::short_name(reported.platform, detail::implementations),
          reported.compute_units,
          detail::tidy(reported.driver),
          reported.type};
}

}  // namespace tuned

#endif
