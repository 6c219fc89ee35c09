// Runs the commands on stdin with the plans of the exported header, and then with those of the
// database argv[1], on the device whose key is argv[2]. Each command prints one line.
//   plan N           builds the Nth record's plan      driver V       poses as this NVIDIA driver
//   set NAME NUMBER  binds a number                    null NAME      binds no buffer
//   fill NAME V      binds a new buffer of V, and releases the last one of that name
//   again NAME OLD   binds the buffer that OLD has     resize NAME N  resizes one field
//   run NAME         enqueue_prepared; prints the number of steps and NAME's first element
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstring>
#include <iostream>
#include <string>

static std::string posed_driver;

static cl_int answer(const std::string& text, std::size_t size, void* value, std::size_t* needed) {
  if (needed) *needed = text.size() + 1;
  if (value) std::memcpy(value, text.c_str(), size);
  return CL_SUCCESS;
}

namespace posed {
inline cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, std::size_t size,
                              void* value, std::size_t* needed) {
  if (name == CL_DRIVER_VERSION && !posed_driver.empty())
    return answer(posed_driver, size, value, needed);
  return ::clGetDeviceInfo(device, name, size, value, needed);
}
inline cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, std::size_t size,
                                void* value, std::size_t* needed) {
  if (name == CL_PLATFORM_NAME && !posed_driver.empty())
    return answer("NVIDIA CUDA", size, value, needed);
  return ::clGetPlatformInfo(platform, name, size, value, needed);
}
}  // namespace posed

#define TUNED_CL(function)                                  \
  ([] {                                                     \
    using posed::clGetDeviceInfo, posed::clGetPlatformInfo; \
    return &function;                                       \
  }())

#include <tuned/database.hpp>

#include "../../examples/multiply.hpp"
#include "tuned.hpp"

struct Session {
  cl_device_id device;
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  std::optional<tuned::Executor> executor{};
  std::map<std::string, tuned::Owned<cl_mem>> buffers{};
  tuned::Values shape{};

  static std::string said(const tuned::Status& done) { return done ? "ok" : done.error().message; }

  std::string build(const tuned::Plan& plan) {
    auto built = tuned::Executor::build(context, device, plan);
    if (built) executor = std::move(*built);
    if (built) return "ok";
    const std::vector<cl_program> none(plan.steps.size);  // as a worker, which has binaries
    const auto loaded = tuned::Executor::from_programs(context, device, plan, none);
    return built.error().message + " | " + loaded.error().message;
  }

  std::string obey(const std::string& command, const std::string& name, const std::string& word) {
    const double number = std::atof(word.c_str());
    if (command == "set") return said(executor->bind({{name, number}}));
    if (command == "null") return said(executor->bind({{name, nullptr}}));
    if (command == "again") return said(executor->bind({{name, buffers[word].get()}}));
    if (command == "resize") {
      std::vector<tuned::Value> sizes{{name, number}};
      for (const tuned::Value& value : shape)
        if (!value.is_text) sizes.push_back(value);
      return said(executor->resize(sizes));
    }
    std::vector<float> data(1 << 14, static_cast<float>(number));
    if (command == "fill") {
      std::fill(data.begin() + 4096, data.end(), 3.0f);  // for offsets and strides to reach
      buffers[name].reset();
      buffers[name].reset(
          clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4 * data.size(), data.data(), nullptr));
      return said(executor->bind({{name, buffers[name].get()}}));
    }
    const auto events = executor->enqueue_prepared(queue);
    if (!events) return events.error().message;
    clEnqueueReadBuffer(queue, buffers[name].get(), CL_TRUE, 0, 4, data.data(), 0, nullptr,
                        nullptr);
    return std::to_string(events->size()) + " " + std::to_string(static_cast<int>(data[0]));
  }
};

// The database's plan for the record's shape, with the least size of each range.
static tuned::StoredChoice stored(tuned::Database& database, const tuned::Identity& identity,
                                  const tuned::Record& record) {
  std::vector<tuned::Value> shape(record.shape.begin(), record.shape.end());
  for (tuned::Value& value : shape)
    if (const std::size_t dots = value.text.find(".."); dots != value.text.npos)
      value = {value.name, *tuned::detail::whole_number(value.text.substr(0, dots))};
  return *database.lookup(record.kernel, identity, shape, record.precision);
}

int main(int, char** words) {
  auto database = tuned::Database::open(words[1]);
  std::vector<std::string> lines;
  for (std::string line; std::getline(std::cin, line);) lines.push_back(line);
  for (cl_device_id device : all_devices()) {
    const tuned::Identity identity = tuned::identify(device);
    if (identity.key() != words[2]) continue;
    Session session{device};
    for (const bool is_exported : {true, false})
      for (const std::string& line : lines) {
        std::string command, name, word;
        std::istringstream(line) >> command >> name >> word;
        if (command == "driver") {
          posed_driver = name;
          std::puts("ok");
        } else if (command == "plan") {
          const tuned::Record& record = tuned::records[std::stoul(name)];
          const tuned::StoredChoice choice = stored(*database, identity, record);
          session.shape = record.shape;
          std::puts(session.build(is_exported ? record.plan : *choice.plan).c_str());
        } else {
          std::puts(session.obey(command, name, word).c_str());
        }
      }
    return 0;
  }
  return fail("no device has this key");
}
