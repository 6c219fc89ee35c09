// Which source a binary came from, so that programs can keep their own caches on.
#ifndef LAYER_BINARIES_HPP
#define LAYER_BINARIES_HPP

#include "program.hpp"

namespace layer {

// The user's cache has a file for each binary that a program has taken from its driver.
inline fs::path origin_file(std::string_view binary) {
  const fs::path folder = tuned::detail::cache_folder("programs");
  return folder.empty() ? folder : folder / fingerprint(binary);
}

inline void remember_origin(const fs::path& file, const Program& program) {
  if (file.empty() || program.hash.empty()) return;
  std::error_code failed;
  fs::create_directories(file.parent_path(), failed);
  write_file(file, program.hash + '\n' + program.description);
  tuned::detail::trim_cache(file.parent_path());
}

inline std::string binary_obstacle() {
  constexpr const char* caches[][2] = {
      {"darktable", "of darktable (the cached_* folders in ~/.cache/darktable, or in --cachedir)"},
      {"/pyopencl/", "of pyopencl (~/.cache/pyopencl)"},
      {"/cv2/", "of OpenCV (~/.cache/opencv)"},
      {"/libopencv_core", "of OpenCV (~/.cache/opencv)"}};
  std::string likely = "in which the program keeps its compiled kernels (often under ~/.cache)";
  for (const auto& [library, cache] : caches)
    if (!loaded_library(library).empty()) {
      likely = cache;
      break;
    }
  return "its binary was built without the tuner; clear the cache " + likely + ", and run again";
}

inline Program unknown_binary() {
  return {"", Program::unknown(binary_obstacle()).description, true};
}

inline Program origin_of(std::string_view binary) {
  const fs::path file = origin_file(binary);
  const std::string content = read_file(file);
  if (content.find('\n') != 64) return unknown_binary();
  std::error_code failed;
  fs::last_write_time(file, fs::file_time_type::clock::now(), failed);
  return {content.substr(0, 64), content.substr(65)};
}

// pyopencl keeps the source beside each binary, and passes the same options for both. So its cache
// needs no clearing. It is empty if the binary is not there.
inline std::string source_kept_by_pyopencl(std::string_view binary) {
  const char *cache = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
  if (!(cache || home) || loaded_library("/pyopencl/").empty()) return {};
  const fs::path root = (cache && *cache ? fs::path(cache) : fs::path(home ?: "") / ".cache");
  std::error_code failed, absent;
  for (fs::recursive_directory_iterator each(root / "pyopencl", failed), end;
       !failed && each != end; each.increment(failed))
    if (const fs::path& file = each->path(); file.filename() == "binary" &&
                                             each->file_size(absent) == binary.size() &&
                                             read_file(file) == binary)
      return without_salt(read_file(file.parent_path() / "source.cl"));
  return {};
}

}  // namespace layer

#endif
