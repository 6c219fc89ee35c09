// Follows programs through the calls that make, build and release them.
#ifndef LAYER_PROGRAM_HOOKS_HPP
#define LAYER_PROGRAM_HOOKS_HPP

#include "state.hpp"

namespace layer {

inline std::shared_ptr<const Built> built_of(cl_program handle) {
  auto found = state().programs.find(handle);
  if (found) return found;
  return std::make_shared<Built>(Built{Program::unknown("it was not built from OpenCL C")});
}

inline cl_program create_from_source(cl_context context, cl_uint count, const char** texts,
                                     const std::size_t* lengths, cl_int* code) {
  const cl_program made = TUNED_CL(clCreateProgramWithSource)(context, count, texts, lengths, code);
  state().programs.add(made, std::make_shared<Built>(Built{Program::unknown("it was not built")}));
  return made;
}

inline cl_program create_from_binary(cl_context context, cl_uint count, const cl_device_id* devices,
                                     const std::size_t* lengths, const unsigned char** binaries,
                                     cl_int* status, cl_int* code) {
  const cl_program made =
      TUNED_CL(clCreateProgramWithBinary)(context, count, devices, lengths, binaries, status, code);
  if (!made) return made;
  Program origin;
  for (cl_uint at = 0; at < count; ++at) {
    const Program its = origin_of({reinterpret_cast<const char*>(binaries[at]), lengths[at]});
    origin = at && its.hash != origin.hash ? unknown_binary() : its;
  }
  Built built{origin, origin};
  if (origin.is_old_binary && count == 1) {
    const std::string_view binary(reinterpret_cast<const char*>(binaries[0]), lengths[0]);
    built.kept_source = source_kept_by_pyopencl(binary), built.origin_file = origin_file(binary);
  }
  state().programs.add(made, std::make_shared<Built>(std::move(built)));
  return made;
}

inline cl_int program_info(cl_program handle, cl_program_info what, std::size_t room, void* value,
                           std::size_t* size) {
  const auto query = TUNED_CL(clGetProgramInfo);
  const cl_int code = query(handle, what, room, value, size);
  if (what != CL_PROGRAM_BINARIES || !value || code != CL_SUCCESS) return code;
  std::vector<std::size_t> sizes(ASK(cl_uint, clGetProgramInfo, handle, CL_PROGRAM_NUM_DEVICES));
  query(handle, CL_PROGRAM_BINARY_SIZES, sizes.size() * sizeof sizes[0], sizes.data(), nullptr);
  for (std::size_t at = 0; at < std::min(sizes.size(), room / sizeof value); ++at)
    if (const char* binary = static_cast<char**>(value)[at]; binary && sizes[at])
      remember_origin(origin_file({binary, sizes[at]}), built_of(handle)->program);
  return code;
}

inline std::vector<cl_device_id> devices_of(cl_program handle, cl_uint count,
                                            const cl_device_id* given) {
  if (given) return {given, given + count};
  std::vector<cl_device_id> all(ASK(cl_uint, clGetProgramInfo, handle, CL_PROGRAM_NUM_DEVICES));
  TUNED_CL(clGetProgramInfo)(handle, CL_PROGRAM_DEVICES, all.size() * sizeof all[0], all.data(),
                             nullptr);
  return all;
}

// This is where winners are loaded: beside the program's own build, and never in a launch.
inline std::shared_ptr<Built> with_winners(Built built, cl_program handle, cl_uint count,
                                           const cl_device_id* devices) {
  if (!state().is_recording && !built.program.hash.empty())
    built.replacements = {winners().of(built.program),
                          ASK(cl_context, clGetProgramInfo, handle, CL_PROGRAM_CONTEXT),
                          devices_of(handle, count, devices)};
  return std::make_shared<Built>(std::move(built));
}

// What compiling the program with these options gives.
inline Built compiled(cl_program handle, cl_uint count, const char* options,
                      std::map<std::string, std::string> headers = {}) {
  const auto before = state().programs.find(handle);
  if (!before) return *built_of(handle);
  if (!before->kept_source.empty()) {
    const Program origin = Compilation(before->kept_source, options ?: "", {}).program();
    return remember_origin(before->origin_file, origin), Built{origin, origin};
  }
  if (const auto& origin = before->origin) {
    // Some drivers apply such options to a binary too.
    const bool is_changed = options && std::strstr(options, "-cl-") && !origin->hash.empty() &&
                            origin->description.find(layer::quoted(options)) == npos;
    return {is_changed ? Program::unknown("its binary was built with other options") : *origin,
            origin};
  }
  const Program now = Compilation(source_of(handle), options ?: "", std::move(headers)).program();
  const bool is_partial =
      count && count < ASK(cl_uint, clGetProgramInfo, handle, CL_PROGRAM_NUM_DEVICES);
  if (is_partial && !before->program.hash.empty() && before->program.hash != now.hash)
    return {Program::unknown("it was built with other options for each device")};
  return {now};
}

// A refused build leaves the earlier one, or none.
inline cl_int unless_refused(cl_program handle, cl_int code) {
  if (code != CL_SUCCESS) {
    const Built refused{Program::unknown("the driver refused a build"), built_of(handle)->origin};
    state().programs.replace(handle, std::make_shared<Built>(refused));
  }
  return code;
}

using Notify = void(CL_CALLBACK*)(cl_program, void*);

// The layer's part comes first, as `notify` may create kernels before the driver's call returns.
inline cl_int build_program(cl_program handle, cl_uint count, const cl_device_id* devices,
                            const char* options, Notify notify, void* data) {
  if (state().programs.find(handle))
    state().programs.replace(
        handle, with_winners(compiled(handle, count, options), handle, count, devices));
  return unless_refused(handle,
                        TUNED_CL(clBuildProgram)(handle, count, devices, options, notify, data));
}

inline cl_int compile_program(cl_program handle, cl_uint count, const cl_device_id* devices,
                              const char* options, cl_uint header_count, const cl_program* headers,
                              const char** names, Notify notify, void* data) {
  std::map<std::string, std::string> given;
  for (cl_uint at = 0; headers && names && at < header_count; ++at)
    if (names[at] && state().programs.find(headers[at]))
      given.try_emplace(names[at], source_of(headers[at]));
  state().programs.replace(handle,
                           std::make_shared<Built>(compiled(handle, count, options, given)));
  return unless_refused(
      handle, TUNED_CL(clCompileProgram)(handle, count, devices, options, header_count, headers,
                                         names, notify, data));
}

inline cl_program link_program(cl_context context, cl_uint count, const cl_device_id* devices,
                               const char* options, cl_uint part_count, const cl_program* handles,
                               Notify notify, void* data, cl_int* code) {
  const cl_program made = TUNED_CL(clLinkProgram)(context, count, devices, options, part_count,
                                                  handles, notify, data, code);
  // `notify` may have retained or released it already, and then its references cannot be counted.
  if (!made || notify) return made;
  std::vector<Program> parts;
  for (cl_uint at = 0; at < part_count; ++at) parts.push_back(built_of(handles[at])->program);
  const Program whole = linked(parts, options ?: "");
  state().programs.add(made, with_winners({whole, whole}, made, count, devices));
  return made;
}

inline cl_int retain_program(cl_program handle) {
  return state().programs.count(handle, 1), TUNED_CL(clRetainProgram)(handle);
}

inline cl_int release_program(cl_program handle) {
  return state().programs.count(handle, -1), TUNED_CL(clReleaseProgram)(handle);
}

}  // namespace layer

#endif
