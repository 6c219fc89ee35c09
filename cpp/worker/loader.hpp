// Finds OpenCL at run time. Include it before any header of the runtime.
#ifndef WORKER_LOADER_HPP
#define WORKER_LOADER_HPP

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <dlfcn.h>
#endif

#include <cstdlib>
#include <string>
#include <vector>

namespace worker {

// Ends a request; `status` is the verdict that the tuner records.
struct Failure {
  std::string message;
  const char* status = "launch_error";
  std::size_t group_limit = 0;  // as in tuned::Error
};

#ifdef _WIN32
inline void* open_library(const std::string& path) { return LoadLibraryA(path.c_str()); }
inline void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}
#else
inline void* open_library(const std::string& path) { return dlopen(path.c_str(), RTLD_NOW); }
inline void* find_symbol(void* library, const char* name) { return dlsym(library, name); }
#endif

inline std::vector<std::string> library_paths() {
  if (const char* given = std::getenv("TUNER_OPENCL"); given && *given) return {given};
  std::vector<std::string> paths{"libOpenCL.so.1", "libOpenCL.so", "OpenCL.dll",
                                 "/System/Library/Frameworks/OpenCL.framework/OpenCL"};
  // Android has no loader, and some vendors keep OpenCL inside their graphics driver.
  for (const char* name : {"libOpenCL.so", "egl/libGLES_mali.so", "libmali.so", "libPVROCL.so"})
    for (const std::string root : {"/vendor", "/system/vendor", "/system"})
      paths.push_back(root + (sizeof(void*) == 8 ? "/lib64/" : "/lib/") + name);
  return paths;
}

inline void* opencl_function(const char* name) {
  static void* const library = [] {
    for (const std::string& path : library_paths())
      if (void* opened = open_library(path); opened && find_symbol(opened, "clGetPlatformIDs"))
        return opened;
    throw Failure{"it finds no OpenCL library; set TUNER_OPENCL there to the library's path"};
  }();
  if (void* function = find_symbol(library, name)) return function;
  throw Failure{std::string("its OpenCL library lacks ") + name + "; it needs OpenCL 1.2"};
}

}  // namespace worker

#define TUNED_CL(function)                                                           \
  ([] {                                                                              \
    static const auto found =                                                        \
        reinterpret_cast<decltype(&::function)>(worker::opencl_function(#function)); \
    return found;                                                                    \
  }())

#define TUNED_NO_BINARY_CACHE  // the tuner keeps the binaries
#include <tuned/executor.hpp>

namespace worker {

using tuned::Owned;

inline void require(cl_int code, const char* call) {
  if (code != CL_SUCCESS)
    throw Failure{tuned::detail::launch_error(std::string(call) + " failed", code).message};
}

template <class T>
T unwrap(tuned::Result<T> result) {
  if (result) return std::move(*result);
  const tuned::Error& error = result.error();
  if (error.kind != tuned::Error::Kind::build)
    throw Failure{error.message, "launch_error", error.group_limit};
  throw Failure{error.log.empty() ? error.message : error.log.substr(0, 32000), "build_error"};
}

// For the functions that return an object, and their error code through a last argument.
template <class Create, class... Args>
auto create(const char* call, Create function, Args... args) {
  cl_int code = CL_SUCCESS;
  const auto handle = function(args..., &code);
  require(code, call);
  return Owned<std::remove_const_t<decltype(handle)>>(handle);
}

}  // namespace worker

#define CL_CALL(function, ...) worker::require(TUNED_CL(function)(__VA_ARGS__), #function)
#define CL_CREATE(function, ...) worker::create(#function, TUNED_CL(function), __VA_ARGS__)

#endif
