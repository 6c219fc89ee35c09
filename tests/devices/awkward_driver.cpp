// An OpenCL 1.0 driver that only answers queries. One device refuses most of them, one refuses
// those of later versions, and one also those of its own extension.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>

#include <cstring>
#include <string>

namespace {

struct Object {
  cl_icd_dispatch* table;
  std::string name, extensions;
};
cl_icd_dispatch table;
Object platform{&table, "Awkward", "cl_khr_icd"};
Object devices[] = {{&table, "Lost", ""},
                    {&table, "Ancient", ""},
                    {&table, "Evasive", "cl_nv_device_attribute_query"}};

cl_int answer(const void* data, size_t size, void* value, size_t* written) {
  if (value) std::memcpy(value, data, size);
  if (written) *written = size;
  return CL_SUCCESS;
}

cl_int text(const std::string& words, void* value, size_t* written) {
  return answer(words.c_str(), words.size() + 1, value, written);
}

cl_int device_ids(cl_platform_id, cl_device_type, cl_uint room, cl_device_id* ids, cl_uint* count) {
  for (cl_uint at = 0; at < room && at < 3; ++at) ids[at] = cl_device_id(&devices[at]);
  if (count) *count = 3;
  return CL_SUCCESS;
}

cl_int device_info(cl_device_id id, cl_device_info name, size_t room, void* value, size_t* size) {
  const Object& device = *reinterpret_cast<Object*>(id);
  const Object* const owner = &platform;
  const size_t ones[] = {1, 1, 1};
  switch (name) {
    case CL_DEVICE_PLATFORM:
      return answer(&owner, sizeof owner, value, size);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
      return answer(ones, sizeof ones, value, size);
    case CL_DEVICE_EXTENSIONS:
      return text(device.extensions, value, size);
    case CL_DEVICE_NAME:
    case CL_DEVICE_VENDOR:
    case CL_DRIVER_VERSION:
      return text(device.name, value, size);
    case CL_DEVICE_VERSION:
      return text("OpenCL 1.0 ", value, size);
  }
  if (device.name == "Lost") return CL_OUT_OF_RESOURCES;
  const bool is_in_first_version = name >= CL_DEVICE_TYPE && name <= CL_DEVICE_PLATFORM;
  return is_in_first_version ? answer(ones, room, value, size) : CL_INVALID_VALUE;
}

cl_int platform_info(cl_platform_id, cl_platform_info name, size_t, void* value, size_t* size) {
  if (name == CL_PLATFORM_VERSION) return text("OpenCL 1.0 ", value, size);
  return text(name == CL_PLATFORM_EXTENSIONS ? platform.extensions : platform.name, value, size);
}

cl_int platform_ids(cl_uint, cl_platform_id* ids, cl_uint* count) {
  table.clGetPlatformInfo = platform_info;
  table.clGetDeviceIDs = device_ids;
  table.clGetDeviceInfo = device_info;
  if (ids) *ids = cl_platform_id(&platform);
  if (count) *count = 1;
  return CL_SUCCESS;
}

}  // namespace

#include "../support/driver_entry.hpp"
