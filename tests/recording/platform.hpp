// Finds the device on which the tests run.
#include <CL/cl.h>

#include <cstring>

inline cl_device_id device_of(const char* platform_name) {
  cl_platform_id platforms[16];
  cl_uint found = 0;
  clGetPlatformIDs(16, platforms, &found);
  cl_device_id device = nullptr;
  for (cl_uint i = 0; i < found && !device; i++) {
    char name[200] = "";
    clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, nullptr);
    if (!std::strcmp(name, platform_name))
      clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  }
  return device;
}
