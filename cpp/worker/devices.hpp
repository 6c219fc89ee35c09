// The usable devices, and what their drivers say: the fields of tuner/devices/identity.py.
#ifndef WORKER_DEVICES_HPP
#define WORKER_DEVICES_HPP

#include <map>
#include <set>

#include "frames.hpp"
#include "loader.hpp"

namespace worker {

using tuned::detail::device_text;
using tuned::detail::device_value;

inline std::string platform_text(cl_platform_id platform, cl_platform_info name) {
  return tuned::detail::query_text(
      [&](auto... rest) { return TUNED_CL(clGetPlatformInfo)(platform, name, rest...); });
}

// `query` takes a count, an array and a place for the count. OpenCL reports "none" as an error.
template <class Handle, class Query>
std::vector<Handle> listed(Query query) {
  cl_uint count = 0;
  if (query(0u, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Handle> handles(count);
  if (query(count, handles.data(), nullptr) != CL_SUCCESS) return {};
  return handles;
}

template <class T>
std::string json_numbers(cl_device_id device, cl_device_info name) {
  std::size_t bytes = 0;
  if (TUNED_CL(clGetDeviceInfo)(device, name, 0, nullptr, &bytes) != CL_SUCCESS) return "[]";
  std::vector<T> values(bytes / sizeof(T));
  std::vector<std::string> items;
  if (TUNED_CL(clGetDeviceInfo)(device, name, bytes, values.data(), nullptr) == CL_SUCCESS)
    for (const T value : values) items.push_back(json_number(value));
  return json_array(items);
}

// What stays the same if a driver is registered twice. The platform's words alone do not tell,
// since Intel's driver has a platform for each kind of GPU. tuner/devices/discovery.py agrees.
inline std::string marks_of(cl_platform_id platform, cl_device_id device) {
  constexpr cl_device_info pci_bus_info = 0x410F, uuid = 0x106A;
  std::string marks;
  for (const auto name : {CL_PLATFORM_NAME, CL_PLATFORM_VENDOR, CL_PLATFORM_VERSION})
    marks += platform_text(platform, static_cast<cl_platform_info>(name)) + '\n';
  marks += device_text(device, CL_DEVICE_NAME) + '\n';
  marks += json_numbers<unsigned>(device, CL_DEVICE_MAX_COMPUTE_UNITS);
  if (tuned::has_ability(device, "cl_khr_pci_bus_info"))
    marks += json_numbers<unsigned>(device, pci_bus_info);
  if (tuned::has_ability(device, "cl_khr_device_uuid"))
    marks += json_numbers<unsigned>(device, uuid);
  return marks;
}

inline std::vector<cl_device_id> usable_devices() {
  std::vector<cl_device_id> usable;
  std::set<std::pair<std::string, int>> seen;
  for (cl_platform_id platform : listed<cl_platform_id>(TUNED_CL(clGetPlatformIDs))) {
    const auto query = [&](auto... rest) {
      return TUNED_CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, rest...);
    };
    std::map<std::string, int> alike;
    for (cl_device_id device : listed<cl_device_id>(query)) {
      if (!device_value<unsigned>(device, CL_DEVICE_AVAILABLE) ||
          !device_value<unsigned>(device, CL_DEVICE_COMPILER_AVAILABLE))
        continue;
      const std::string marks = marks_of(platform, device);
      if (seen.emplace(marks, ++alike[marks]).second) usable.push_back(device);
    }
  }
  return usable;
}

inline std::string subgroup_sizes(cl_device_id device) {
  constexpr cl_device_info sizes_intel = 0x4108, warp_size_nv = 0x4003, wavefront_amd = 0x4043;
  const auto has = [&](const char* name) { return tuned::has_ability(device, name); };
  if (has("cl_intel_required_subgroup_size")) return json_numbers<std::size_t>(device, sizes_intel);
  if (has("cl_nv_device_attribute_query")) return json_numbers<unsigned>(device, warp_size_nv);
  if (has("cl_amd_device_attribute_query")) return json_numbers<unsigned>(device, wavefront_amd);
  return "[]";
}

inline std::string facts(cl_device_id device) {
  const auto text = [&](cl_device_info name) { return json_text(device_text(device, name)); };
  const auto u32 = [&](auto name) { return json_number(device_value<unsigned>(device, name)); };
  const auto u64 = [&](auto name) {
    return json_number(device_value<std::uint64_t>(device, name));
  };
  const auto size = [&](auto name) { return json_number(device_value<std::size_t>(device, name)); };
  const auto platform = device_value<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  const tuned::Reported reported = tuned::report(device);
  return json_object({
      {"vendor", json_text(reported.vendor)},
      {"name", json_text(reported.name)},
      {"version", text(CL_DEVICE_VERSION)},
      {"opencl_c_version", text(CL_DEVICE_OPENCL_C_VERSION)},
      {"driver_version", json_text(reported.driver)},
      {"extensions", text(CL_DEVICE_EXTENSIONS)},
      {"type", u64(CL_DEVICE_TYPE)},
      {"host_unified_memory", u32(CL_DEVICE_HOST_UNIFIED_MEMORY)},
      {"max_compute_units", u32(CL_DEVICE_MAX_COMPUTE_UNITS)},
      {"max_clock_frequency", u32(CL_DEVICE_MAX_CLOCK_FREQUENCY)},
      {"max_work_group_size", size(CL_DEVICE_MAX_WORK_GROUP_SIZE)},
      {"max_work_item_sizes", json_numbers<std::size_t>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES)},
      {"local_mem_size", u64(CL_DEVICE_LOCAL_MEM_SIZE)},
      {"global_mem_size", u64(CL_DEVICE_GLOBAL_MEM_SIZE)},
      {"max_mem_alloc_size", u64(CL_DEVICE_MAX_MEM_ALLOC_SIZE)},
      {"native_vector_width_float", u32(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT)},
      {"image_support", u32(CL_DEVICE_IMAGE_SUPPORT)},
      {"image2d_max_width", size(CL_DEVICE_IMAGE2D_MAX_WIDTH)},
      {"image2d_max_height", size(CL_DEVICE_IMAGE2D_MAX_HEIGHT)},
      {"platform_name", json_text(reported.platform)},
      {"platform_vendor", json_text(platform_text(platform, CL_PLATFORM_VENDOR))},
      {"platform_version", json_text(platform_text(platform, CL_PLATFORM_VERSION))},
      {"board_name", json_text(reported.board_name)},
      {"compute_capability", json_text(reported.compute_capability)},
      {"cpuid", json_number(reported.cpuid)},
      {"subgroup_sizes", subgroup_sizes(device)},
  });
}

}  // namespace worker

#endif
