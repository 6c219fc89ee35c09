// Everything needed to run one configuration: the counterpart of tuner/definition/plan.py.
#ifndef TUNED_PLAN_HPP
#define TUNED_PLAN_HPP

#include "sizing.hpp"

namespace tuned {

inline constexpr int plan_version = 2;

enum class Kind { buffer, scalar, constant, scratch, image, local };

struct Argument {
  Kind kind = Kind::buffer;
  std::string_view name;                            // all but constant and local
  std::string_view dtype;                           // scalar, constant, image: NumPy's name
  unsigned long long bytes = 0;                     // scratch, local
  std::size_t width = 0, height = 0, channels = 0;  // image
  Values values;                                    // constant
};

struct Step {
  Span<std::string_view> source;  // in pieces, as MSVC limits a literal's length
  std::string_view entry, options;
  Span<std::size_t> global_size, local_size;  // with no local size, the driver chooses
  Span<Argument> args;
  bool once = false;  // it only fills scratch memory from weights that the caller holds constant
  bool is_call = false;  // of an installed library: it has no source, and only the tuner runs it
};

// What a stored plan says of its definition.
struct Meta {
  bool has_label = false;              // it comes from a source or a recording
  bool has_arguments = false;          // it is one launch, which takes arg0, arg1 and so on
  Span<std::string_view> arguments{};  // their declared names, if those are known
  bool is_recorded = false;
  Values element_bytes{};                        // of the arrays that lack the precision's type
  Span<std::string_view> always_aligned{};       // arrays that must start at 16 bytes in any shape
  Span<std::string_view> minor_fields{};
  bool is_usually_cold = false;
};

struct Plan {
  Span<Step> steps;
  Span<std::string_view> needs;    // OpenCL extensions, `images` and `ptx`
  const Sizing* sizing = nullptr;  // for a plan that takes its sizes at launch
  Span<Field> fields{};
  Values shape{};  // the record's, whose fields that are no range are compiled in
  std::string_view precision{}, kernel{};
  Meta meta{};
};

namespace detail {

inline constexpr std::string_view ptx_target_option = "-DPTX_TARGET=";
// NVIDIA's older drivers accept Hopper's tensor maps, but read their strides in other units.
inline constexpr int ptx_target_driver = 555;

constexpr bool has_ptx_target(const Step& step) {
  return step.options.find(ptx_target_option) != step.options.npos;
}

// False for an empty `driver`: the executor asks the real device.
constexpr bool is_too_old_for_ptx_target(std::string_view implementation, std::string_view driver) {
  const auto major = whole_number(driver.substr(0, driver.find_first_not_of("0123456789")));
  return implementation == "NVIDIA" && major && *major < ptx_target_driver;
}

}  // namespace detail
}  // namespace tuned

#endif
