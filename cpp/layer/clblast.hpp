// Gives the CLBlast that a program has loaded the winners in TUNER_CLBLAST_OVERRIDES.
//
// Each line there has the hash of a library, the hash of a device's key, a family, a precision, and
// then names with their values. A routine asks for its queue's device before it reads its
// parameters, so that question is the moment to set them, however the library was loaded.
#ifndef LAYER_CLBLAST_HPP
#define LAYER_CLBLAST_HPP

#include "program.hpp"

#include <mutex>
#include <set>
#include <tuned/device.hpp>

namespace layer {

class Clblast {
 public:
  const char* const lines = std::getenv("TUNER_CLBLAST_OVERRIDES");

  void meet(cl_device_id device) {
    const std::lock_guard lock(mutex_);
    if (!find_library() || !devices_.insert(device).second) return;
    const std::string key = sha256(tuned::identify(device).key());
    std::istringstream all(lines);
    for (std::string line; std::getline(all, line);) {
      std::istringstream words(line);
      std::string build, its_device, family, name;
      int precision = 0;
      words >> build >> its_device >> family >> precision;
      if (!words || key.rfind(its_device, 0) != 0) continue;
      if (hash_.rfind(build, 0) != 0) {
        other_build_ = true;
        continue;
      }
      std::vector<std::string> names;
      std::vector<std::size_t> values;
      for (std::size_t value; words >> name >> value;) names.push_back(name), values.push_back(value);
      std::vector<const char*> texts;
      for (const std::string& each : names) texts.push_back(each.c_str());
      applied_ += !override_(device, family.c_str(), precision, texts.size(), texts.data(), values.data());
    }
  }

  void report() const {
    if (applied_)
      dprintf(STDERR_FILENO, "tune: gave CLBlast %d tuned families\n", applied_);
    else
      dprintf(STDERR_FILENO, "tune: gave CLBlast nothing, as %s\n",
              !override_     ? "the program loaded no shared libclblast"
              : other_build_ ? "the winners are for another build of it; run tune clblast --library FILE"
                             : "this device has no winners; run tune clblast");
  }

 private:
  using Override = int (*)(cl_device_id, const char*, int, std::size_t, const char**, const std::size_t*);
  std::mutex mutex_;
  Override override_ = nullptr;
  std::string hash_;
  std::set<cl_device_id> devices_;
  int applied_ = 0;
  bool other_build_ = false;

  bool find_library() {
    if (override_) return true;
    const std::string path = loaded_library("/libclblast");
    void* library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return false;
    hash_ = sha256(read_file(path));
    override_ = reinterpret_cast<Override>(dlsym(library, "CLBlastOverrideParameters"));
    return override_;
  }
};

}  // namespace layer

#endif
