// What a program was built from: its source and headers, or its linked parts.
#ifndef LAYER_PROGRAM_HPP
#define LAYER_PROGRAM_HPP

#include "log.hpp"

#include <cctype>
#include <map>
#include <sstream>
#include <tuned/cache.hpp>

namespace layer {

using tuned::detail::npos;
using tuned::detail::sha256;
namespace fs = std::filesystem;

// Empty if it cannot be read.
inline std::string read_file(const fs::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

struct Program {
  std::string hash;         // empty if it is not known what was compiled
  std::string description;  // JSON, for tuner/recording/sources.py
  bool is_old_binary = false;

  static Program unknown(const std::string& why) {
    return {"", JsonText().text("obstacle", why).object()};
  }
  // That of a kernel's definition, and of its records.
  std::string name_of(const std::string& function) const { return function + '_' + tag(); }
  std::string tag() const { return hash.empty() ? "unknown" : hash.substr(0, 8); }
};

// pyopencl appends a random constant whenever it fills its cache.
inline std::string without_salt(const std::string& source) {
  const std::size_t added = source.rfind("\n\n__constant int pyopencl_defeat_cache_");
  return added != npos && source.find(';', added) + 1 == source.size() ? source.substr(0, added)
                                                                       : source;
}

inline std::string source_of(cl_program handle) {
  return without_salt(query_text([&](auto... rest) {
    return TUNED_CL(clGetProgramInfo)(handle, CL_PROGRAM_SOURCE, rest...);
  }));
}

// One source, with each file that it may include, as they are at the time of the build.
class Compilation {
 public:
  // `given` are the headers of clCompileProgram, by their names.
  Compilation(std::string source, std::string options, std::map<std::string, std::string> given)
      : source_(std::move(source)), options_(std::move(options)), given_(std::move(given)) {}

  Program program() {
    find_folders();
    std::string all = options_ + '\0' + with_headers(source_, folders_);
    JsonText folders, headers, given;
    for (const auto& [name, text] : given_)
      all += '\0' + name + '\0' + with_headers(text, folders_), given.text(name, text);
    if (obstacle_) return Program::unknown(obstacle_);
    for (const fs::path& each : folders_) folders.add(layer::quoted(each.string()));
    for (const auto& [path, text] : headers_) headers.text(path.string(), text);
    JsonText whole;
    whole.text("source", source_).text("options", options_).json("folders", folders.list());
    whole.json("headers", headers.object()).json("given", given.object());
    return {sha256(all), whole.object()};
  }

 private:
  const std::string source_, options_;
  const std::map<std::string, std::string> given_;
  std::vector<fs::path> folders_;  // the current one, and then that of each -I
  std::map<fs::path, std::string> headers_;
  const char* obstacle_ = nullptr;

  void find_folders() {
    std::error_code failed;
    folders_ = {fs::current_path(failed)};
    std::vector<std::string> words(1);
    char quote = 0;
    for (const char each : options_)
      if (quote ? each == quote : each == '"' || each == '\'')
        quote = quote ? 0 : each;
      else if (quote || !std::isspace(static_cast<unsigned char>(each)))
        words.back() += each;
      else if (words.back() != "-I")
        words.emplace_back();
    for (const std::string& word : words)
      if (word.rfind("-I", 0) == 0)
        folders_.push_back(folders_[0] / word.substr(2));
      else if (word.rfind("-i", 0) == 0)
        obstacle_ = "an option other than -I brings in headers";
  }

  // The text, and then that of each header that it may include, so that editing one is noticed.
  std::string with_headers(const std::string& text, const std::vector<fs::path>& searched) {
    std::string all = text;
    std::istringstream lines(text.find("include") == npos ? "" : text);
    for (std::string line; std::getline(lines, line);) {
      const std::string name = included_by(line);
      const std::string* in_current = nullptr;
      for (std::size_t at = 0; !name.empty() && at < searched.size(); ++at) {
        std::error_code failed;
        const fs::path path = searched[at] / name;
        if (!fs::is_regular_file(path, failed)) continue;
        const auto [header, is_new] = headers_.try_emplace(path.lexically_normal());
        if (is_new) {
          std::vector<fs::path> nested = folders_;
          nested.push_back(path.parent_path());
          all += with_headers(header->second = read_file(path), nested);
        }
        if (in_current && at < folders_.size() && *in_current != header->second)
          obstacle_ = "the current folder and an -I folder have different headers of one name";
        if (at == 0) in_current = &header->second;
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
    if (line.find_first_not_of("# \t") == word && line.find('#') < word)
      obstacle_ = "a macro names one of its headers";
    return {};
  }
};

inline Program linked(const std::vector<Program>& parts, const std::string& options) {
  std::string hashes;
  JsonText all;
  for (const Program& part : parts) {
    if (part.hash.empty()) return part;
    hashes += part.hash, all.add(part.description);
  }
  return {sha256(hashes + options),
          JsonText().json("parts", all.list()).text("options", options).object()};
}

}  // namespace layer

#endif
