// Asks an OpenCL device who it is and what it can do.
#ifndef TUNED_DEVICE_HPP
#define TUNED_DEVICE_HPP

#include <cstdint>

#include "identity.hpp"
#include "opencl.hpp"

namespace tuned {
namespace detail {

inline std::string device_text(cl_device_id device, cl_device_info name) {
  return query_text([&](auto... rest) { return TUNED_CL(clGetDeviceInfo)(device, name, rest...); });
}

// 0 where the device does not answer.
template <class T>
T device_value(cl_device_id device, cl_device_info name) {
  T value{};
  return TUNED_CL(clGetDeviceInfo)(device, name, sizeof value, &value, nullptr) ? T{} : value;
}

inline bool has_extension(cl_device_id device, std::string_view name) {
  const std::string all = " " + device_text(device, CL_DEVICE_EXTENSIONS) + " ";
  return all.find(" " + std::string(name) + " ") != npos;
}

}  // namespace detail

inline Reported report(cl_device_id device) {
  // Not every SDK's headers have these.
  constexpr cl_device_info board_name_amd = 0x4038, major_nv = 0x4000, minor_nv = 0x4001,
                           id_intel = 0x4251;
  const auto text = [&](cl_device_info name) { return detail::device_text(device, name); };
  const auto number = [&](cl_device_info name) {
    return detail::device_value<unsigned>(device, name);
  };
  const auto platform = detail::device_value<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  Reported reported{text(CL_DEVICE_VENDOR),
                    text(CL_DEVICE_NAME),
                    detail::query_text([&](auto... rest) {
                      return TUNED_CL(clGetPlatformInfo)(platform, CL_PLATFORM_NAME, rest...);
                    }),
                    text(CL_DEVICE_OPENCL_C_VERSION) + ";" + text(CL_DEVICE_VERSION),
                    number(CL_DEVICE_MAX_COMPUTE_UNITS),
                    text(CL_DRIVER_VERSION)};
  const auto type = detail::device_value<std::uint64_t>(device, CL_DEVICE_TYPE);
  reported.type = type & CL_DEVICE_TYPE_CPU   ? "cpu"
                  : type & CL_DEVICE_TYPE_GPU ? "gpu"
                                              : "accelerator";
  if (detail::has_extension(device, "cl_amd_device_attribute_query"))
    reported.board_name = text(board_name_amd);
  if (detail::has_extension(device, "cl_nv_device_attribute_query"))
    reported.compute_capability =
        std::to_string(number(major_nv)) + "." + std::to_string(number(minor_nv));
  if (detail::has_extension(device, "cl_intel_device_attribute_query") && reported.type == "cpu")
    reported.cpuid = number(id_intel);
  return reported;
}

inline Identity identify(cl_device_id device) { return identify(report(device)); }

// An OpenCL extension, `images` or `ptx`.
inline bool has_ability(cl_device_id device, std::string_view ability) {
  if (ability == "images") return detail::device_value<unsigned>(device, CL_DEVICE_IMAGE_SUPPORT);
  if (ability == "ptx") return identify(device).implementation == "NVIDIA";
  return detail::has_extension(device, ability);
}

}  // namespace tuned

#endif
