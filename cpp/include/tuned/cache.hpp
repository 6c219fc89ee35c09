// Keeps compiled programs on disk, in the files that tuner/runtime/binaries.py uses too.
//
// A file is a checksum and a binary. The cache is only ever a short cut: what cannot be read,
// trusted or written is compiled instead.
#ifndef TUNED_CACHE_HPP
#define TUNED_CACHE_HPP

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <tuple>

#include "resources.hpp"
#include "sha256.hpp"

namespace tuned::detail {

namespace fs = std::filesystem;
inline constexpr std::uintmax_t cache_bytes = 256 << 20;
inline constexpr std::size_t checksum_bytes = 64;

// Empty where the environment names no place for it.
inline fs::path cache_folder(const char* part) {
  const auto under = [&](const char* variable, const char* rest) {
    const char* root = std::getenv(variable);
    return root && *root ? fs::path(root) / rest / part : fs::path();
  };
  for (const fs::path& folder : {
           under("TUNER_CACHE", ""),
#if defined(_WIN32)
           under("LOCALAPPDATA", "opencl-tuner/Cache"),
#elif defined(__APPLE__)
           under("HOME", "Library/Caches/opencl-tuner"),
#else
           under("XDG_CACHE_HOME", "opencl-tuner"),
           under("HOME", ".cache/opencl-tuner"),
#endif
       })
    if (!folder.empty()) return folder;
  return {};
}

inline fs::path utf8_path(const std::string& text) {
#ifdef __cpp_char8_t
  return std::u8string(text.begin(), text.end());
#else
  return fs::u8path(text);
#endif
}

// Renamed into place, so that no reader meets half a file.
inline bool write_atomically(const fs::path& path, const std::string& content) {
  std::error_code failed, ignored;
  const fs::path partial = fs::path(path) += '.' + std::to_string(std::random_device()());
  fs::create_directories(path.parent_path(), ignored);
  const bool is_written = !!(std::ofstream(partial, std::ios::binary) << content).flush();
  if (is_written) fs::rename(partial, path, failed);
  fs::remove(partial, ignored);
  return is_written && !failed;
}

inline std::string cache_name(cl_device_id device, const std::string& source,
                              const std::string& options) {
  const auto platform = device_value<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  const std::string version = query_text([&](auto... rest) {
    return TUNED_CL(clGetPlatformInfo)(platform, CL_PLATFORM_VERSION, rest...);
  });
  const Identity identity = identify(device);
  return sha256(identity.key() + '\n' + identity.driver + '\n' +
                device_text(device, CL_DEVICE_VERSION) + '\n' + version + '\n' + options + '\n' +
                source);
}

// Removes the least recently used; other processes may be doing the same.
inline void trim_cache(const fs::path& folder) {
  std::error_code failed;
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> files;
  for (fs::directory_iterator each(folder, failed), end; !failed && each != end;
       each.increment(failed)) {
    std::error_code gone;
    const std::uintmax_t size = each->file_size(gone);
    if (!gone) files.emplace_back(each->last_write_time(gone), size, each->path());
  }
  std::sort(files.rbegin(), files.rend());
  std::uintmax_t total = 0;
  for (const auto& [used, size, path] : files)
    if ((total += size) > cache_bytes) fs::remove(path, failed);
}

inline Result<Owned<cl_program>> cached_program(cl_context context, cl_device_id device,
                                                const std::string& source,
                                                const std::string& options) {
  const fs::path folder = cache_folder("binaries");
  // With -I, there are headers that the name cannot see.
  if (folder.empty() || (' ' + options).find(" -I") != npos)
    return build_program(context, device, source, options);
  const std::string name = cache_name(device, source, options);
  std::error_code failed;
  if (fs::is_regular_file(folder / name, failed)) {
    std::ifstream file(folder / name, std::ios::binary);
    const std::string data(std::istreambuf_iterator<char>(file), {});
    const std::string binary = data.substr((std::min)(data.size(), checksum_bytes));
    if (data.compare(0, checksum_bytes, sha256(name + binary)) == 0)
      if (Owned<cl_program> program = load_program(context, device, binary, options)) {
        fs::last_write_time(folder / name, fs::file_time_type::clock::now(), failed);
        return Result<Owned<cl_program>>(std::move(program));
      }
  }
  auto program = build_program(context, device, source, options);
  const std::string binary = program ? program_binary(program->get(), device) : "";
  if (binary.empty()) return program;
  write_atomically(folder / name, sha256(name + binary) + binary);
  trim_cache(folder);
  return program;
}

}  // namespace tuned::detail

#endif
