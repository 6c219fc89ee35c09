// Saves each distinct launch, with its memory before and after, for tuner/recording/definitions.py.
//
// In the folder that TUNER_RECORD names, each piece of data is a file that is named by its hash.
// A process appends one line of JSON to PID.log for each launch that it saves, and for each time.
#ifndef LAYER_RECORDER_HPP
#define LAYER_RECORDER_HPP

#include <fcntl.h>
#include <unistd.h>

#include <mutex>
#include <set>

#include "launch.hpp"

namespace layer {

// While there are any, waiting for a launch could wait for ever.
inline std::atomic<int> open_user_events;

class Recorder : public Entry {
 public:
  Recorder(std::shared_ptr<const Program> from, const std::string& own, std::string folder)
      : Entry(std::move(from), own), folder_(std::move(folder)) {}

  // TUNER_RECORD_KERNELS lists the wanted functions between commas.
  static bool wants(const std::string& function) {
    const char* wanted = std::getenv("TUNER_RECORD_KERNELS");
    return !wanted || std::strstr(wanted, (',' + function + ',').c_str());
  }

  cl_int enqueue(const Launch& launch, const std::vector<Argument>& args) override {
    std::unique_lock lock(mutex_);
    std::string key;
    const char* obstacle = learn_parameters(launch);
    if (!obstacle) obstacle = add_key(key, launch, parameters, args);
    const bool is_new = !obstacle && !saved_.count(key);
    if (is_new && saved_.size() >= most_launches) obstacle = "it has over 16 distinct launches";
    if (is_new && open_user_events) obstacle = "it was launched while a user event was open";
    const std::string id = obstacle ? "" : digest(key);
    std::vector<std::string> before;
    if (is_new && !obstacle) obstacle = save_memory(launch, args, before);
    if (!is_new || obstacle) lock.unlock();

    cl_event event = nullptr;
    if (const cl_int code = launch.pass_on(&event); code != CL_SUCCESS) return code;
    if (std::vector<std::string> after; lock && !(obstacle = save_memory(launch, args, after))) {
      saved_.insert(key);
      log(folder_, described(launch, args, id, before, after));
    }
    const auto* timed = new Timed{folder_, "{\"name\":\"" + name + "\",\"launch\":\"" + id +
                                               "\",\"obstacle\":\"" + (obstacle ? obstacle : "")};
    if (launch.event) TUNED_CL(clRetainEvent)(*launch.event = event);
    // The callback releases it, since some runtimes give no times for an event that nobody holds.
    TUNED_CL(clSetEventCallback)(event, CL_COMPLETE, log_time, const_cast<Timed*>(timed));
    return CL_SUCCESS;
  }

 private:
  static constexpr std::size_t most_launches = 16;
  static inline std::atomic<unsigned long long> written_;
  struct Timed {
    std::string folder, start;
  };

  const std::string folder_;
  std::mutex mutex_;
  std::optional<const char*> unknown_;  // why the parameters are, once that has been tried
  std::vector<std::string> declarations_;
  std::set<std::string> saved_;

  static void log(const std::string& folder, const std::string& line) {
    const std::string path = folder + '/' + std::to_string(getpid()) + ".log", whole = line + '\n';
    const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) return;
    [[maybe_unused]] const auto count = write(file, whole.data(), whole.size());
    close(file);
  }

  static void CL_CALLBACK log_time(cl_event event, cl_int, void* data) {
    const std::unique_ptr<Timed> timed(static_cast<Timed*>(data));
    const cl_ulong start =
        ASK(cl_ulong, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START);
    const cl_ulong end = ASK(cl_ulong, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END);
    log(timed->folder, timed->start + "\",\"ns\":" + std::to_string(end - start) + '}');
    TUNED_CL(clReleaseEvent)(event);
  }

  // Only a program that was built for the purpose tells its parameters, so this builds a copy.
  const char* learn_parameters(const Launch& launch) {
    if (unknown_) return *unknown_;
    if (program->source.empty()) return *(unknown_ = "it was not built from source in one step");
    if (program->hides_a_header) return *(unknown_ = "a macro names one of its headers");
    unknown_ = "the driver does not name its parameters";
    const auto copy = tuned::detail::compile_source(
        ASK(cl_context, clGetCommandQueueInfo, launch.queue, CL_QUEUE_CONTEXT),
        ASK(cl_device_id, clGetCommandQueueInfo, launch.queue, CL_QUEUE_DEVICE), program->source,
        program->options + " -cl-kernel-arg-info");
    if (!copy) return *unknown_;
    const tuned::Owned<cl_kernel> kernel(
        TUNED_CL(clCreateKernel)(copy->get(), function.c_str(), nullptr));
    if (!kernel) return *unknown_;
    const cl_uint count = ASK(cl_uint, clGetKernelInfo, kernel.get(), CL_KERNEL_NUM_ARGS);
    for (cl_uint index = 0; index < count; ++index)
      if (!learn_parameter(kernel.get(), index)) return *unknown_;
    return *(unknown_ = nullptr);
  }

  bool learn_parameter(cl_kernel kernel, cl_uint index) {
    const auto query = [&](int, auto... rest) {
      return TUNED_CL(clGetKernelArgInfo)(kernel, index, rest...);
    };
    const auto text = [&](cl_uint what) {
      return query_text([&](auto... rest) { return query(0, what, rest...); });
    };
    const std::string own = text(CL_KERNEL_ARG_NAME), type = text(CL_KERNEL_ARG_TYPE_NAME);
    const auto space = ask<cl_uint>(query, 0, CL_KERNEL_ARG_ADDRESS_QUALIFIER);
    const auto access = ask<cl_uint>(query, 0, CL_KERNEL_ARG_ACCESS_QUALIFIER);
    const auto marks = ask<cl_bitfield>(query, 0, CL_KERNEL_ARG_TYPE_QUALIFIER);
    Kind kind = type == "float" || type == "double" ? real : type == "sampler_t" ? sampler : value;
    std::string declared = type;
    if (marks & CL_KERNEL_ARG_TYPE_PIPE || type == "queue_t") {
      kind = other;
    } else if (access != CL_KERNEL_ARG_ACCESS_NONE && type.find("image") != npos) {
      declared = type.substr(type.find("image"));
      kind = declared == "image2d_t" || declared == "image3d_t" ? image : other;
      declared.insert(0, access == CL_KERNEL_ARG_ACCESS_READ_ONLY    ? "__read_only "
                         : access == CL_KERNEL_ARG_ACCESS_WRITE_ONLY ? "__write_only "
                                                                     : "__read_write ");
    } else if (space != CL_KERNEL_ARG_ADDRESS_PRIVATE) {
      kind = space == CL_KERNEL_ARG_ADDRESS_LOCAL ? local : buffer;
      if (marks & CL_KERNEL_ARG_TYPE_CONST) declared.insert(0, "const ");
      if (marks & CL_KERNEL_ARG_TYPE_RESTRICT) declared += " restrict";
      declared.insert(0, kind == local                             ? "__local "
                         : space == CL_KERNEL_ARG_ADDRESS_CONSTANT ? "__constant "
                                                                   : "__global ");
    }
    parameters.push_back({kind, own});
    declarations_.push_back(declared);
    return !own.empty();
  }

  // Its name; none if it cannot be written.
  std::string saved(const std::string& data) const {
    const std::string hash = sha256(data).substr(0, 32), path = folder_ + '/' + hash;
    const std::string partial = path + '.' + std::to_string(gettid());
    if (access(path.c_str(), F_OK) == 0) return hash;
    written_ += data.size();
    std::ofstream file(partial, std::ios::binary);
    file << data, file.close();
    if (file && std::rename(partial.c_str(), path.c_str()) == 0) return hash;
    std::remove(partial.c_str());
    return {};
  }

  // One name for each argument, which is empty unless it is a memory object.
  const char* save_memory(const Launch& launch, const std::vector<Argument>& args,
                          std::vector<std::string>& names) const {
    const char* limit = std::getenv("TUNER_RECORD_BYTES");
    if (TUNED_CL(clFinish)(launch.queue) != CL_SUCCESS) return "its queue failed";
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      const Kind kind = parameters[index].kind;
      const cl_mem memory = kind == buffer || kind == image ? args[index].as<cl_mem>() : nullptr;
      names.emplace_back();
      if (!memory) continue;
      const std::size_t size = ASK(std::size_t, clGetMemObjectInfo, memory, CL_MEM_SIZE);
      if (limit && written_ + size > std::strtoull(limit, nullptr, 10))
        return "the recording is full; raise --max-mb";
      const std::optional<std::string> data = content(launch, memory, kind, size);
      if (!data) return "its memory cannot be read";
      if ((names.back() = saved(*data)).empty()) return "its data cannot be written";
    }
    return nullptr;
  }

  // By way of a copy, since a program may have forbidden the host to read its own object.
  static std::optional<std::string> content(const Launch& launch, cl_mem memory, Kind kind,
                                            std::size_t size) {
    std::array<std::size_t, 3> origin{}, region{};
    if (kind == image) {
      region = ImageLayout(memory).region, region[2] += !region[2];
      size = region[0] * region[1] * region[2] *
             ASK(std::size_t, clGetImageInfo, memory, CL_IMAGE_ELEMENT_SIZE);
    }
    const auto context = ASK(cl_context, clGetMemObjectInfo, memory, CL_MEM_CONTEXT);
    const tuned::Owned<cl_mem> copy(TUNED_CL(clCreateBuffer)(context, 0, size, nullptr, nullptr));
    cl_event copied = nullptr;
    const cl_int code =
        kind == image ? TUNED_CL(clEnqueueCopyImageToBuffer)(launch.queue, memory, copy.get(),
                                                             origin.data(), region.data(), 0,
                                                             launch.waits, launch.wait_for, &copied)
                      : TUNED_CL(clEnqueueCopyBuffer)(launch.queue, memory, copy.get(), 0, 0, size,
                                                      launch.waits, launch.wait_for, &copied);
    const tuned::Owned<cl_event> owner(copied);
    std::string data(size, '\0');
    if (code != CL_SUCCESS || TUNED_CL(clEnqueueReadBuffer)(launch.queue, copy.get(), CL_TRUE, 0,
                                                            size, data.data(), 1, &copied, nullptr))
      return {};
    return data;
  }

  template <class Number>
  static std::string list(const Number* numbers, std::size_t count) {
    if (!numbers) return "null";
    std::string text;
    for (std::size_t at = 0; at < count; ++at)
      text += (at ? "," : "") + std::to_string(numbers[at]);
    return '[' + text + ']';
  }

  // Texts that could need escaping are saved as files. In a list, each item ends with a zero byte.
  std::string described(const Launch& launch, const std::vector<Argument>& args,
                        const std::string& id, const std::vector<std::string>& before,
                        const std::vector<std::string>& after) const {
    const auto device = ASK(cl_device_id, clGetCommandQueueInfo, launch.queue, CL_QUEUE_DEVICE);
    std::string folders, headers;
    for (const fs::path& each : program->folders) folders += each.string() + '\0';
    for (const auto& [path, text] : program->headers) headers += saved(text) + path.string() + '\0';
    std::ostringstream json;
    json.imbue(std::locale::classic());
    json << R"({"name":")" << name << R"(","entry":")" << function << R"(","launch":")" << id
         << R"(","source":")" << saved(program->source) << R"(","options":")"
         << saved(program->options) << R"(","folders":")" << saved(folders) << R"(","headers":")"
         << saved(headers) << R"(","device":")" << saved(tuned::identify(device).key())
         << R"(","size":)"
         << list(launch.size, launch.axes) << R"(,"group":)" << list(launch.group, launch.axes)
         << R"(,"offset":)" << list(launch.offset, launch.axes) << R"(,"args":[)";
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      const auto& [kind, own] = parameters[index];
      const Argument& arg = args[index];
      json << (index ? "," : "") << R"({"kind":")" << char{kind} << R"(","name":")" << own
           << R"(","type":")" << declarations_[index] << '"';
      if (kind == local) json << R"(,"size":)" << arg.size;
      if (kind == value || kind == real)
        json << R"(,"value":)"
             << list(reinterpret_cast<const unsigned char*>(arg.bytes.data()), arg.size);
      if (kind == sampler)
        json << R"(,"value":)" << list(sampler_modes(arg.as<cl_sampler>()).data(), 3);
      if (!before[index].empty())
        json << R"(,"array":")" << parameters[first_use(parameters, args, index)].name
             << R"(","before":")" << before[index] << R"(","after":")" << after[index] << '"';
      if (kind == image && !before[index].empty()) {
        const auto [format, region] = ImageLayout(arg.as<cl_mem>());
        json << R"(,"region":)" << list(region.data(), 2 + !!region[2]) << R"(,"format":[)"
             << format.image_channel_order << ',' << format.image_channel_data_type << ']';
      }
      json << '}';
    }
    return json.str() + "]}";
  }
};

}  // namespace layer

#endif
