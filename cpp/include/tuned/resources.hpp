// The OpenCL objects that a plan needs: programs, kernels, scratch buffers and images.
#ifndef TUNED_RESOURCES_HPP
#define TUNED_RESOURCES_HPP

#include "device.hpp"
#include "plan.hpp"
#include "result.hpp"

namespace tuned::detail {

inline Error launch_error(std::string message, cl_int code = CL_SUCCESS) {
  if (code != CL_SUCCESS) message += " (OpenCL error " + std::to_string(code) + ")";
  return {Error::Kind::launch, std::move(message)};
}

// A library's call cannot run here. An old driver would build a plan with -DPTX_TARGET, and then
// compute wrong results.
inline Status check_runnable(cl_device_id device, const Plan& plan) {
  for (const Step& step : plan.steps)
    if (step.is_call)
      return launch_error("the plan is a call of an installed library, which only tune can run");
  if (std::none_of(plan.steps.begin(), plan.steps.end(), has_ptx_target)) return Done{};
  const Identity identity = identify(device);
  if (!is_too_old_for_ptx_target(identity.implementation, identity.driver)) return Done{};
  return launch_error("the plan needs NVIDIA driver " + std::to_string(ptx_target_driver) +
                      " or later, not " + identity.driver +
                      "; update the driver, or tune again with this one");
}

inline std::string source_text(const Step& step) {
  std::string text;
  for (std::string_view piece : step.source) text += piece;
  return text;
}

inline std::string first_error(std::string_view log) {
  std::string first;
  while (!log.empty()) {
    const std::size_t end = (std::min)(log.find('\n'), log.size() - 1) + 1;
    std::string line = tidy(log.substr(0, end));
    if (line.find("rror") != npos || line.find("ERROR") != npos) return line;
    if (first.empty()) first = line;
    log.remove_prefix(end);
  }
  return first;
}

inline Result<Owned<cl_program>> compile_source(cl_context context, cl_device_id device,
                                                const std::string& source,
                                                const std::string& options) {
  const char* text = source.c_str();
  cl_int code = CL_SUCCESS;
  Owned<cl_program> program(TUNED_CL(clCreateProgramWithSource)(context, 1, &text, nullptr, &code));
  if (!program) return launch_error("cannot create a program", code);
  code = TUNED_CL(clBuildProgram)(program.get(), 1, &device, options.c_str(), nullptr, nullptr);
  if (code == CL_SUCCESS) return Result<Owned<cl_program>>(std::move(program));
  const std::string log = query_text([&](auto... rest) {
    return TUNED_CL(clGetProgramBuildInfo)(program.get(), device, CL_PROGRAM_BUILD_LOG, rest...);
  });
  const std::string line = first_error(log);
  return Error{Error::Kind::build, line.empty() ? "OpenCL error " + std::to_string(code) : line,
               log};
}

// Null where the driver refuses the binary. It must be whole: a corrupt one can crash the driver.
inline Owned<cl_program> load_program(cl_context context, cl_device_id device,
                                      const std::string& binary, const std::string& options) {
  const std::size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  Owned<cl_program> program(
      TUNED_CL(clCreateProgramWithBinary)(context, 1, &device, &size, &bytes, nullptr, nullptr));
  if (program &&
      TUNED_CL(clBuildProgram)(program.get(), 1, &device, options.c_str(), nullptr, nullptr))
    program.reset();
  return program;
}

// Empty where the driver gives none.
inline std::string program_binary(cl_program program, cl_device_id device) {
  const auto ask = [&](cl_program_info name, auto& answers) {
    const std::size_t bytes = answers.size() * sizeof answers[0];
    return TUNED_CL(clGetProgramInfo)(program, name, bytes, answers.data(), nullptr) == CL_SUCCESS;
  };
  std::vector<cl_uint> count(1);
  if (!ask(CL_PROGRAM_NUM_DEVICES, count)) return {};
  std::vector<cl_device_id> devices(count[0]);
  std::vector<std::size_t> sizes(count[0]);
  if (!ask(CL_PROGRAM_DEVICES, devices) || !ask(CL_PROGRAM_BINARY_SIZES, sizes)) return {};
  std::vector<std::string> binaries;
  std::vector<char*> places;
  for (std::size_t size : sizes) binaries.emplace_back(size, '\0');
  for (std::string& binary : binaries) places.push_back(binary.data());
  if (!ask(CL_PROGRAM_BINARIES, places)) return {};
  for (std::size_t at = 0; at < devices.size(); ++at)
    if (devices[at] == device) return binaries[at];
  return {};
}

// OpenCL's compiler cannot target all of an NVIDIA chip. This changes the target, and frees the
// instructions that a source has marked as comments. It is empty if `ptx` is no PTX.
inline std::string edit_ptx(std::string ptx, const std::string& target) {
  const std::string directive = "\n.target ", mark = "//edit ";
  if (ptx.find(directive) == npos) return {};
  const std::size_t old = ptx.find(directive) + directive.size();
  ptx.replace(old, ptx.find_first_of(", \n", old) - old, target);
  for (std::size_t at = 0; (at = ptx.find(mark, at)) != npos;) ptx.erase(at, mark.size());
  return ptx;
}

// With -DPTX_TARGET, it compiles the source, edits the PTX that this gives, and loads that.
inline Result<Owned<cl_program>> build_program(cl_context context, cl_device_id device,
                                               const std::string& source,
                                               const std::string& options) {
  const std::string option = ' ' + std::string(ptx_target_option), words = ' ' + options + ' ';
  if (words.find(option) == npos) return compile_source(context, device, source, options);
  const auto draft = compile_source(context, device, source, options + " -DPTX_EDITED=1");
  if (!draft) return draft.error();
  const std::size_t at = words.find(option) + option.size();
  const std::string ptx =
      edit_ptx(program_binary(draft->get(), device), words.substr(at, words.find(' ', at) - at));
  if (ptx.empty())
    return Error{Error::Kind::build, "PTX_TARGET needs a driver whose binaries are PTX", ""};
  if (Owned<cl_program> program = load_program(context, device, ptx, options))
    return Result<Owned<cl_program>>(std::move(program));
  return Error{Error::Kind::build, "the driver refuses the edited PTX", ""};
}

inline Result<Owned<cl_kernel>> create_kernel(cl_program program, const Step& step) {
  const std::string entry(step.entry);
  Owned<cl_kernel> kernel(TUNED_CL(clCreateKernel)(program, entry.c_str(), nullptr));
  if (!kernel) return launch_error("the source has no kernel named " + entry);
  cl_uint takes = 0;
  TUNED_CL(clGetKernelInfo)(kernel.get(), CL_KERNEL_NUM_ARGS, sizeof takes, &takes, nullptr);
  if (takes != step.args.size)
    return launch_error(entry + " takes " + std::to_string(takes) + " arguments, but is given " +
                        std::to_string(step.args.size));
  return Result<Owned<cl_kernel>>(std::move(kernel));
}

// Some drivers crash on a launch that does not fit. Call it once local arguments are set.
inline Status check_fits(cl_kernel kernel, cl_device_id device, const Step& step) {
  const std::string entry(step.entry);
  const std::size_t axes = step.global_size.size;
  if (axes < 1 || axes > 3 || (step.local_size.size && step.local_size.size != axes))
    return launch_error(entry + " needs one to three global sizes, and as many local ones or none");
  std::size_t items = 1, limit = 0;
  for (std::size_t size : step.local_size) items *= size;
  cl_ulong used = 0;
  const auto ask = [&](cl_kernel_work_group_info name, auto& answer) {
    TUNED_CL(clGetKernelWorkGroupInfo)(kernel, device, name, sizeof answer, &answer, nullptr);
  };
  ask(CL_KERNEL_WORK_GROUP_SIZE, limit);
  ask(CL_KERNEL_LOCAL_MEM_SIZE, used);
  // NVIDIA answers 256 for every kernel, and itself refuses a launch that does not fit.
  if (items > limit && identify(device).implementation != "NVIDIA") {
    Error error = launch_error(entry + " allows work-groups of " + std::to_string(limit) +
                               " items, not " + std::to_string(items));
    error.group_limit = limit;
    return error;
  }
  // NVIDIA counts a few bytes of its own on top of a kernel that fills the memory exactly.
  // It also reports less than the chip has, which a kernel for that very chip may use.
  const auto present = device_value<std::uint64_t>(device, CL_DEVICE_LOCAL_MEM_SIZE);
  if (used > present + 16 && !has_ptx_target(step))
    return launch_error(entry + " needs " + std::to_string(used) +
                        " bytes of local memory; the device has " + std::to_string(present));
  return Done{};
}

// A scratch buffer or an image.
inline Result<Owned<cl_mem>> allocate(cl_context context, const Argument& arg) {
  cl_int code = CL_INVALID_BUFFER_SIZE;
  cl_mem memory = nullptr;
  if (arg.kind == Kind::image) {
    cl_image_format format{};
    format.image_channel_order = arg.channels == 4 ? CL_RGBA : CL_R;
    if (arg.dtype == "float16") format.image_channel_data_type = CL_HALF_FLOAT;
    if (arg.dtype == "float32") format.image_channel_data_type = CL_FLOAT;
    if (arg.dtype == "int32") format.image_channel_data_type = CL_SIGNED_INT32;
    if (arg.dtype == "uint32") format.image_channel_data_type = CL_UNSIGNED_INT32;
    cl_image_desc layout{};
    layout.image_type = CL_MEM_OBJECT_IMAGE2D;
    layout.image_width = arg.width;
    layout.image_height = arg.height;
    memory = TUNED_CL(clCreateImage)(context, CL_MEM_READ_WRITE, &format, &layout, nullptr, &code);
  } else if (const auto bytes = static_cast<std::size_t>(arg.bytes); bytes == arg.bytes) {
    memory =
        TUNED_CL(clCreateBuffer)(context, CL_MEM_READ_WRITE, bytes ? bytes : 1, nullptr, &code);
  }
  if (!memory) return launch_error("cannot allocate " + std::string(arg.name), code);
  return Owned<cl_mem>(memory);
}

}  // namespace tuned::detail

#endif
