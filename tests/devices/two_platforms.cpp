// A driver with two platforms of one name, which only answers queries. The variable GPUS lists
// their devices as PLATFORM:NAME:BUS, with a bus of 0 for a device that tells none.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

namespace {

struct Object {
  cl_icd_dispatch* table;
  int platform;
  char name[16];
  cl_uint bus;
};
cl_icd_dispatch table;
Object platforms[] = {{&table, 0, "", 0}, {&table, 1, "", 0}};
std::vector<Object> devices;

cl_int answer(const void* data, size_t size, void* value, size_t* written) {
  if (value) std::memcpy(value, data, size);
  if (written) *written = size;
  return CL_SUCCESS;
}

cl_int text(const char* words, void* value, size_t* written) {
  return answer(words, std::strlen(words) + 1, value, written);
}

cl_int device_ids(cl_platform_id id, cl_device_type, cl_uint room, cl_device_id* ids,
                  cl_uint* count) {
  cl_uint found = 0;
  for (Object& device : devices) {
    if (device.platform != reinterpret_cast<Object*>(id)->platform) continue;
    if (found < room) ids[found] = cl_device_id(&device);
    ++found;
  }
  if (count) *count = found;
  return found ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

cl_int device_info(cl_device_id id, cl_device_info name, size_t room, void* value, size_t* size) {
  const Object& device = *reinterpret_cast<Object*>(id);
  const Object* const owner = &platforms[device.platform];
  const size_t ones[] = {1, 1, 1};
  const cl_uint address[] = {0, device.bus, 0, 0};
  switch (name) {
    case CL_DEVICE_PLATFORM:
      return answer(&owner, sizeof owner, value, size);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
      return answer(ones, sizeof ones, value, size);
    case 0x410F:
      return answer(address, sizeof address, value, size);
    case CL_DEVICE_EXTENSIONS:
      return text(device.bus ? "cl_khr_pci_bus_info" : "", value, size);
    case CL_DEVICE_NAME:
      return text(device.name, value, size);
    case CL_DEVICE_VENDOR:
    case CL_DRIVER_VERSION:
    case CL_DEVICE_VERSION:
    case CL_DEVICE_OPENCL_C_VERSION:
      return text("OpenCL 1.0 ", value, size);
  }
  return answer(ones, value ? room : sizeof(cl_uint), value, size);
}

cl_int platform_info(cl_platform_id, cl_platform_info name, size_t, void* value, size_t* size) {
  if (name == CL_PLATFORM_VERSION) return text("OpenCL 1.0 ", value, size);
  return text(name == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd" : "Twofold", value, size);
}

cl_int platform_ids(cl_uint room, cl_platform_id* ids, cl_uint* count) {
  table.clGetPlatformInfo = platform_info;
  table.clGetDeviceIDs = device_ids;
  table.clGetDeviceInfo = device_info;
  std::istringstream listing(devices.empty() ? std::getenv("GPUS") : "");
  for (std::string word; listing >> word;) {
    Object device{&table, 0, "", 0};
    std::sscanf(word.c_str(), "%d:%15[^:]:%u", &device.platform, device.name, &device.bus);
    devices.push_back(device);
  }
  for (cl_uint at = 0; at < room && at < 2; ++at) ids[at] = cl_platform_id(&platforms[at]);
  if (count) *count = 2;
  return CL_SUCCESS;
}

}  // namespace

#include "../support/driver_entry.hpp"
