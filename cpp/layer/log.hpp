// The log that tuner/recording/logs.py reads: each process appends lines of JSON to PID.log.
#ifndef LAYER_LOG_HPP
#define LAYER_LOG_HPP

#include "below.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <thread>

namespace layer {

using Clock = std::chrono::steady_clock;

// Each byte becomes one character, so the reader gets the bytes back as Latin-1.
inline std::string quoted(std::string_view bytes) {
  std::string text = "\"";
  for (const unsigned char each : bytes)
    if (each < ' ' || each > '~' || each == '"' || each == '\\')
      text += {'\\', 'u', '0', '0', "0123456789abcdef"[each >> 4], "0123456789abcdef"[each & 15]};
    else
      text += static_cast<char>(each);
  return text + '"';
}

// The items of a JSON list, or the members of an object.
class JsonText {
 public:
  JsonText& add(const std::string& json) {
    return items_.append(!items_.empty(), ',').append(json), *this;
  }
  JsonText& json(std::string_view name, const std::string& json) {
    return add(layer::quoted(name) + ':' + json);
  }
  JsonText& text(std::string_view name, std::string_view bytes) {
    return json(name, layer::quoted(bytes));
  }
  JsonText& number(std::string_view name, unsigned long long number) {
    return json(name, std::to_string(number));
  }
  template <class Number>
  JsonText& numbers(std::string_view name, const Number* numbers, std::size_t count) {
    JsonText all;
    for (std::size_t at = 0; numbers && at < count; ++at) all.add(std::to_string(numbers[at]));
    return json(name, numbers ? all.list() : "null");
  }
  std::string list() const { return '[' + items_ + ']'; }
  std::string object() const { return '{' + items_ + '}'; }

 private:
  std::string items_;
};

// A name for some data, in 32 hexadecimal digits. SHA-256 would slow a program's start.
inline std::string fingerprint(std::string_view data) {
  const std::hash<std::string_view> hash;
  char digits[33];
  std::snprintf(digits, sizeof digits, "%016zx%016zx", hash(data),
                hash(data.substr(!data.empty())));
  return digits;
}

// Only its owner may read it, and no reader meets half of it.
inline bool write_file(const std::string& path, const std::string& data) {
  const std::string partial = path + '.' + std::to_string(gettid());
  close(open(partial.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  std::ofstream file(partial, std::ios::binary);
  file << data, file.close();
  if (file && std::rename(partial.c_str(), path.c_str()) == 0) return true;
  return std::remove(partial.c_str()), false;
}

// Empty unless the program runs under `tune record` or `tune apply --compare`.
inline const std::string& log_folder() {
  static const std::string& folder = *new std::string(std::getenv("TUNER_LOG") ?: "");
  return folder;
}

inline void log(const JsonText& line) {
  const std::string path = log_folder() + '/' + std::to_string(getpid()) + ".log";
  const std::string whole = line.object() + '\n';
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return;
  [[maybe_unused]] const auto count = write(file, whole.data(), whole.size());
  close(file);
}

// Whether `is_done` came true in time.
template <class Test>
bool poll(double seconds, Test is_done) {
  const auto end = Clock::now() + std::chrono::duration<double>(seconds);
  for (int pause = 10; !is_done(); pause = std::min(2 * pause, 2000)) {
    if (Clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(pause));
  }
  return true;
}

// Work on another thread, for which the process waits this long before the driver is taken down.
template <int most_seconds>
struct Unfinished {
  static inline std::atomic<int> count;

  static void begin() {
    [[maybe_unused]] static const int once = [] {
      pthread_atfork(nullptr, nullptr, [] { count = 0; });
      return std::atexit([] { poll(most_seconds, [] { return !count; }); });
    }();
    ++count;
  }
  static void end() { --count; }
};

// The device's time for a command. Some drivers have no clock, and give a nanosecond or none.
inline cl_ulong nanoseconds(cl_event event, Clock::duration by_host) {
  const cl_ulong start = ASK(cl_ulong, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START);
  const cl_ulong end = ASK(cl_ulong, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END);
  return end > start + 1 ? end - start : std::chrono::nanoseconds(by_host).count();
}

// Logs the line with the command's time, once it has ended.
inline void log_with_time(JsonText line, Owned<cl_event> event, Clock::time_point enqueued) {
  struct Timed {
    JsonText line;
    Owned<cl_event> event;  // some runtimes give no times for an event that nobody holds
    Clock::time_point enqueued;
  };
  const auto ended = [](cl_event event, cl_int, void* data) {
    static std::atomic<Clock::time_point> last;
    {
      const std::unique_ptr<Timed> timed(static_cast<Timed*>(data));
      const auto now = Clock::now(), began = std::clamp(last.exchange(now), timed->enqueued, now);
      log(timed->line.number("ns", nanoseconds(event, now - began)));
    }
    Unfinished<1>::end();
  };
  Unfinished<1>::begin();
  auto* timed = new Timed{std::move(line), std::move(event), enqueued};
  if (TUNED_CL(clSetEventCallback)(timed->event.get(), CL_COMPLETE, ended, timed) != CL_SUCCESS)
    ended(timed->event.get(), 0, timed);
}

}  // namespace layer

#endif
