// The OpenCL API as this library calls it, and owners of its objects.
#ifndef TUNED_OPENCL_HPP
#define TUNED_OPENCL_HPP

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifdef __APPLE__
#include <OpenCL/opencl.h>
#else
#include <CL/cl.h>
#endif

#include <memory>
#include <string>
#include <type_traits>

// Every call goes through this. A program that loads OpenCL itself defines it first.
#ifndef TUNED_CL
#define TUNED_CL(function) ::function
#endif

namespace tuned {
namespace detail {

struct Release {
  void operator()(cl_mem memory) const { TUNED_CL(clReleaseMemObject)(memory); }
  void operator()(cl_program program) const { TUNED_CL(clReleaseProgram)(program); }
  void operator()(cl_kernel kernel) const { TUNED_CL(clReleaseKernel)(kernel); }
  void operator()(cl_event event) const { TUNED_CL(clReleaseEvent)(event); }
  void operator()(cl_context context) const { TUNED_CL(clReleaseContext)(context); }
  void operator()(cl_command_queue queue) const { TUNED_CL(clReleaseCommandQueue)(queue); }
};

// `query` is a clGet...Info function with all but its last three arguments filled in.
template <class Query>
std::string query_text(Query query) {
  std::size_t size = 0;
  if (query(std::size_t{0}, nullptr, &size) != CL_SUCCESS) return {};
  std::string text(size, '\0');
  if (query(size, text.data(), nullptr) != CL_SUCCESS) return {};
  return text.substr(0, text.find('\0'));
}

}  // namespace detail

// Releases its object, as in Owned<cl_mem>.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, detail::Release>;

}  // namespace tuned

#endif
