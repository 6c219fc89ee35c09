// What lies below the layer: the next layer or the loader, and SQLite.
//
// A preloaded library's dependencies would take the place of the program's own copies. So this one
// links to neither, and finds their functions when it first needs them.
#ifndef LAYER_BELOW_HPP
#define LAYER_BELOW_HPP

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_layer.h>
#include <dlfcn.h>
#include <link.h>
#include <sqlite3.h>

#include <atomic>
#include <cstddef>
#include <cstring>
#include <string>

namespace layer {

// Set once a loader has taken this library as a layer.
inline std::atomic<const cl_icd_dispatch*> next_layer;

// Keeps the library that holds this address loaded, although the program may close it.
inline void pin_library(const void* address) {
  Dl_info library;
  if (dladdr(address, &library)) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

// The path of the first loaded library that has `part` in it; empty if there is none.
inline std::string loaded_library(const char* part) {
  std::pair<const char*, std::string> search{part, ""};
  const auto look = [](dl_phdr_info* library, std::size_t, void* given) {
    auto& [wanted, path] = *static_cast<decltype(search)*>(given);
    if (std::strstr(library->dlpi_name, wanted)) path = library->dlpi_name;
    return int{!path.empty()};
  };
  dl_iterate_phdr(look, &search);
  return search.second;
}

// A loader that came with a Python module is not in the global scope, and may have another name.
inline void* loader_function(const char* name) {
  if (void* found = dlsym(RTLD_NEXT, name)) return found;
  const std::string path = loaded_library("/libOpenCL");
  void* loader = dlopen(path.empty() ? "libOpenCL.so.1" : path.c_str(), RTLD_LAZY);
  return loader ? dlsym(loader, name) : nullptr;
}

template <class Function, std::size_t place>
Function from_loader(const char* name) {
  static const auto function = reinterpret_cast<Function>(loader_function(name));
  return function;
}

inline void* sqlite() {
  static void* const library = dlopen("libsqlite3.so.0", RTLD_LAZY);
  return library;
}

}  // namespace layer

#define FROM_LOADER(function) \
  layer::from_loader<decltype(&::function), offsetof(cl_icd_dispatch, function)>(#function)
#define TUNED_CL(function) \
  (layer::next_layer ? layer::next_layer.load()->function : FROM_LOADER(function))
#define TUNED_SQLITE(function)                                   \
  ([]() -> auto& {                                               \
    static const auto found = dlsym(layer::sqlite(), #function); \
    return *reinterpret_cast<decltype(::function)*>(found);      \
  }())

#include <tuned/opencl.hpp>

namespace layer {

using tuned::Owned;
using tuned::detail::query_text;

template <class T, class Query, class Object>
T ask(Query query, Object object, cl_uint name) {
  T answer{};
  query(object, name, sizeof answer, &answer, nullptr);
  return answer;
}

}  // namespace layer

#define ASK(type, query, object, name) layer::ask<type>(TUNED_CL(query), object, name)

#endif
