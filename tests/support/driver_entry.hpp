// The one function that a loader looks for in a driver. Include it after platform_info and
// platform_ids.
#pragma once

#include <cstring>

void* clGetExtensionFunctionAddress(const char* name) {
  if (!std::strcmp(name, "clGetPlatformInfo")) return reinterpret_cast<void*>(platform_info);
  return std::strcmp(name, "clIcdGetPlatformIDsKHR") ? nullptr
                                                     : reinterpret_cast<void*>(platform_ids);
}
