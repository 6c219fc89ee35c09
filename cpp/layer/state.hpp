// What the layer keeps of a process, and of its programs and kernels.
#ifndef LAYER_STATE_HPP
#define LAYER_STATE_HPP

#include "applier.hpp"
#include "clblast.hpp"
#include "recorder.hpp"

#include <shared_mutex>
#include <unordered_map>

namespace layer {

// What the layer keeps for the program's objects of one kind, for as long as the program holds
// them.
template <class Handle, class Kept>
class Objects {
 public:
  std::shared_ptr<Kept> find(Handle handle) {
    const std::shared_lock lock(mutex_);
    const auto found = all_.find(handle);
    return found == all_.end() ? nullptr : found->second.kept;
  }
  // Whatever these drop is released after the lock, since that calls the driver.
  void add(Handle handle, std::shared_ptr<Kept> kept) {
    Counted fresh{std::move(kept), 1};
    const std::lock_guard lock(mutex_);
    if (handle) std::swap(all_[handle], fresh);
  }
  void replace(Handle handle, std::shared_ptr<Kept> kept) {
    const std::lock_guard lock(mutex_);
    if (const auto found = all_.find(handle); found != all_.end()) found->second.kept.swap(kept);
  }
  void count(Handle handle, int change) {
    std::shared_ptr<Kept> dropped;
    const std::lock_guard lock(mutex_);
    const auto found = all_.find(handle);
    if (found == all_.end() || (found->second.references += change)) return;
    dropped = std::move(found->second.kept);
    all_.erase(found);
  }

 private:
  struct Counted {
    std::shared_ptr<Kept> kept;
    int references;
  };
  std::shared_mutex mutex_;
  std::unordered_map<Handle, Counted> all_;
};

struct Built {
  Program program;
  std::optional<Program> origin{};  // for one that was made from a binary
  Replacements replacements{};
  std::string kept_source{};  // of a binary from pyopencl's cache, until its options are known
  fs::path origin_file{};
};

struct Watched {
  std::shared_ptr<Entry> entry;
  Arguments args;  // OpenCL lets only one thread at a time set a kernel's
};

struct State {
  const bool is_recording = std::getenv("TUNER_RECORD_BYTES");
  Objects<cl_program, const Built> programs;
  Objects<cl_kernel, Watched> kernels;
  Handles handles;
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<Recorder>> recorders;
  std::atomic<Winners*> winners{nullptr};
  std::atomic<bool> has_unseen_setter{false};
  Clblast clblast;
};

// It is never destroyed, since drivers and programs make calls while the process ends.
inline State& state() {
  static State& one = *new State;
  return one;
}

inline Winners& winners() {
  static Winners& all = *(state().winners = new Winners);
  return all;
}

}  // namespace layer

#endif
