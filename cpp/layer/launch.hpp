// What the layer knows of a program's launch, and what makes two launches the same.
#ifndef LAYER_LAUNCH_HPP
#define LAYER_LAUNCH_HPP

#include "below.hpp"

#include <array>
#include <cctype>
#include <map>
#include <sstream>
#include <tuned/executor.hpp>

namespace layer {

using tuned::detail::npos;
using tuned::detail::query_text;
using tuned::detail::sha256;
namespace fs = std::filesystem;

template <class T, class Query, class Object>
T ask(Query query, Object object, cl_uint name) {
  T answer{};
  query(object, name, sizeof answer, &answer, nullptr);
  return answer;
}
#define ASK(type, query, object, name) layer::ask<type>(TUNED_CL(query), object, name)

// As the program built it. `source` is empty if it came from a binary.
struct Program {
  std::string source, options, hash = "linked";
  std::vector<fs::path> folders;            // the current one, and then that of each -I
  std::map<fs::path, std::string> headers;  // each file that it may include, as it was then
  bool hides_a_header = false;              // behind a macro, so that an edit would go unseen

  Program(cl_program handle, const char* given) : options(given ? given : "") {
    if (!handle) return;
    source = query_text([&](auto... rest) {
      return TUNED_CL(clGetProgramInfo)(handle, CL_PROGRAM_SOURCE, rest...);
    });
    find_folders();
    hash = sha256(options + '\0' + with_headers(source, folders));
  }

 private:
  void find_folders() {
    std::error_code failed;
    folders = {fs::current_path(failed)};
    std::vector<std::string> words(1);
    char quote = 0;
    for (const char each : options)
      if (quote ? each == quote : each == '"' || each == '\'')
        quote = quote ? 0 : each;
      else if (quote || !std::isspace(static_cast<unsigned char>(each)))
        words.back() += each;
      else if (words.back() != "-I")
        words.emplace_back();
    for (const std::string& word : words)
      if (word.rfind("-I", 0) == 0) folders.push_back(folders[0] / word.substr(2));
  }

  // The text, and then that of each header that it may include, so that editing one is noticed.
  std::string with_headers(const std::string& text, const std::vector<fs::path>& searched) {
    std::string all = text;
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      const std::string name = included_by(line);
      for (std::size_t at = 0; !name.empty() && at < searched.size(); ++at) {
        std::error_code failed;
        const fs::path path = searched[at] / name, plain = path.lexically_normal();
        if (!fs::is_regular_file(path, failed) || headers.count(plain)) continue;
        std::ifstream file(path, std::ios::binary);
        std::vector<fs::path> nested = folders;
        nested.push_back(path.parent_path());
        all += with_headers(headers[plain] = {std::istreambuf_iterator<char>(file), {}}, nested);
      }
    }
    return all;
  }

  std::string included_by(const std::string& line) {
    const std::size_t word = line.find("include");
    const std::size_t at = word == npos ? npos : line.find_first_not_of(" \t", word + 7);
    if (at == npos) return {};
    if (line[at] == '"' || line[at] == '<')
      return line.substr(at + 1, line.find_first_of("\">", at + 1) - at - 1);
    hides_a_header |= line.find_first_not_of("# \t") == word && line.find('#') < word;
    return {};
  }
};

// The letters stand in recordings and in stored plans.
enum Kind : char {
  buffer = 'b',
  image = 'i',
  sampler = 's',
  local = 'l',
  real = 'f',
  value = 'v',
  other = '?'
};
struct Parameter {
  Kind kind;
  std::string name;
};

struct Argument {
  bool is_set = false;  // by clSetKernelArg; shared virtual memory comes another way
  std::size_t size = 0;
  std::string bytes;  // none for local memory or a null pointer

  template <class T>
  T as() const {
    T read{};
    if (bytes.size() == sizeof read) std::memcpy(&read, bytes.data(), sizeof read);
    return read;
  }
};

struct Launch {
  cl_command_queue queue;
  cl_kernel kernel;
  cl_uint axes;
  const std::size_t *offset, *size, *group;
  cl_uint waits;
  const cl_event* wait_for;
  cl_event* event;

  cl_int pass_on(cl_event* into) const {
    return TUNED_CL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, size, group, waits,
                                            wait_for, into);
  }
  std::size_t items(cl_uint axis) const { return axis < axes ? size[axis] : 1; }
};

struct ImageLayout {
  cl_image_format format;
  std::array<std::size_t, 3> region;  // the depth of a 2-D image is 0

  explicit ImageLayout(cl_mem memory)
      : format(ASK(cl_image_format, clGetImageInfo, memory, CL_IMAGE_FORMAT)),
        region{ASK(std::size_t, clGetImageInfo, memory, CL_IMAGE_WIDTH),
               ASK(std::size_t, clGetImageInfo, memory, CL_IMAGE_HEIGHT),
               ASK(std::size_t, clGetImageInfo, memory, CL_IMAGE_DEPTH)} {}
};

inline std::array<cl_uint, 3> sampler_modes(cl_sampler handle) {
  return {ASK(cl_uint, clGetSamplerInfo, handle, CL_SAMPLER_NORMALIZED_COORDS),
          ASK(cl_uint, clGetSamplerInfo, handle, CL_SAMPLER_ADDRESSING_MODE),
          ASK(cl_uint, clGetSamplerInfo, handle, CL_SAMPLER_FILTER_MODE)};
}

// The first argument that passes the same memory object as the one at `index`.
inline std::size_t first_use(const std::vector<Parameter>& parameters,
                             const std::vector<Argument>& args, std::size_t index) {
  std::size_t first = 0;
  while (parameters[first].kind != parameters[index].kind || args[first].bytes != args[index].bytes)
    ++first;
  return first;
}

// Appends all that must match for a winner to apply. The data does not count, and neither do
// floating-point scalars, which stay arguments. It gives the reason if no winner ever could apply.
inline const char* add_key(std::string& key, const Launch& launch,
                           const std::vector<Parameter>& parameters,
                           const std::vector<Argument>& args) {
  struct Extent {
    cl_mem handle, root;
    std::size_t begin, end;
  };
  static thread_local std::vector<Extent> extents;
  const auto add = [&](auto each) { key.append(reinterpret_cast<char*>(&each), sizeof each); };
  if (launch.axes < 1 || launch.axes > 3 || !launch.size) return "its sizes are invalid";
  for (cl_uint axis = 0; axis < launch.axes; ++axis) {
    const std::size_t group = launch.group ? launch.group[axis] : 0;
    if (!launch.size[axis] || launch.size[axis] >> 31) return "it has no items, or over 2^31";
    if (group && launch.size[axis] % group) return "its last work-group is not whole";
    add(std::array{launch.size[axis], group, launch.offset ? launch.offset[axis] : 0});
  }
  extents.clear();
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    const Kind kind = parameters[index].kind;
    if (kind == other) return "it takes a pipe, a queue, or an image that is not 2-D or 3-D";
    if (index >= args.size() || !args[index].is_set) return "it takes shared virtual memory";
    const Argument& arg = args[index];
    if (kind == local) add(arg.size);
    if (kind == value) key += arg.bytes;
    if (kind == sampler) add(sampler_modes(arg.as<cl_sampler>()));
    if (kind != buffer && kind != image) continue;
    const cl_mem memory = arg.as<cl_mem>();
    add(memory ? first_use(parameters, args, index) : npos);
    if (!memory) continue;
    if (kind == image) add(ImageLayout(memory));
    Extent own{memory, memory, 0, npos};
    if (const auto root = ASK(cl_mem, clGetMemObjectInfo, memory, CL_MEM_ASSOCIATED_MEMOBJECT)) {
      if (kind == image) return "it takes an image that shares a buffer's memory";
      own = {memory, root, ASK(std::size_t, clGetMemObjectInfo, memory, CL_MEM_OFFSET), 0};
      own.end = own.begin + ASK(std::size_t, clGetMemObjectInfo, memory, CL_MEM_SIZE);
    }
    for (const Extent& each : extents)
      if (each.handle != memory && each.root == own.root && each.begin < own.end &&
          own.begin < each.end)
        return "it takes sub-buffers that overlap";
    extents.push_back(own);
  }
  return nullptr;
}

// One kernel function of one program.
struct Entry {
  std::shared_ptr<const Program> program;
  std::string function, name;  // `name` is that of its definition and its records
  std::vector<Parameter> parameters;

  Entry(std::shared_ptr<const Program> from, const std::string& own)
      : program(std::move(from)), function(own), name(own + '_' + program->hash.substr(0, 8)) {}
  virtual ~Entry() = default;

  virtual cl_int enqueue(const Launch& launch, const std::vector<Argument>& args) = 0;

  std::string digest(const std::string& key) const { return sha256(program->hash + key); }
  // The shape field that tells launches of equal sizes apart.
  static long long number(const std::string& digest) {
    return std::stoll(digest.substr(0, 7), nullptr, 16);
  }
};

}  // namespace layer

#endif
