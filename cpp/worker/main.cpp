// tune-worker: builds, checks and times candidates for a tuner at the far end of stdin and stdout.
#include <fcntl.h>
#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>

#include "worker.hpp"

namespace worker {
namespace {

using Clock = std::chrono::steady_clock;

int replies = -1;
std::string crash_frames[32];  // by signal; a handler must not allocate

std::mutex mutex;  // for what follows
std::condition_variable changed;
std::deque<Request> requests;
std::optional<Clock::time_point> deadline;

Reply failed(const Failure& failure) {
  Reply reply{{{"failure", json_text(failure.status)}, {"message", json_text(failure.message)}}};
  if (failure.group_limit)
    reply.header.emplace_back("group_limit", json_number(static_cast<double>(failure.group_limit)));
  return reply;
}

// Drivers and kernels print to stdout, so the frames move to a descriptor of their own.
void move_stdout_aside() {
  replies = dup(1);
  dup2(2, 1);
#ifdef _WIN32
  _setmode(0, _O_BINARY);
  _setmode(replies, _O_BINARY);
#else
  fcntl(replies, F_SETFD, FD_CLOEXEC);  // a driver's linker must not keep the link open
#endif
}

// Last words let the tuner tell a crash from a dropped link.
void report_crashes() {
  const auto report = [](int number, const std::string& cause) {
    crash_frames[number] = frame_start(failed({cause, "crash"}));
    std::signal(number, [](int caught) {
      write_all(replies, crash_frames[caught]);
      std::_Exit(128 + caught);
    });
  };
  report(SIGSEGV, "Segmentation fault");
  report(SIGABRT, "Aborted");
  report(SIGILL, "Illegal instruction");
  report(SIGFPE, "Floating point exception");
#ifndef _WIN32
  report(SIGBUS, "Bus error");
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);  // crashes are routine here
#endif
}

// Ends the process when the tuner is gone, even in the middle of an endless kernel.
[[noreturn]] void listen_for_requests() {
  try {
    while (std::optional<Request> request = read_request(0)) {
      const std::lock_guard lock(mutex);
      requests.push_back(std::move(*request));
      changed.notify_all();
    }
  } catch (const std::exception& error) {
    write_all(2, std::string("tune-worker: ") + error.what() + "; start it with tune --via\n");
    std::_Exit(2);
  }
  std::_Exit(0);
}

// Ends the process at a request's limit, as a link can die without ever closing.
[[noreturn]] void watch_the_time() {
  std::unique_lock lock(mutex);
  while (!deadline || Clock::now() < *deadline) {
    if (const auto until = deadline)
      changed.wait_until(lock, *until);
    else
      changed.wait(lock);
  }
  write_all(replies, frame_start(failed({"the time limit has passed", "timeout"})));
  std::_Exit(1);
}

Request begin_request() {
  std::unique_lock lock(mutex);
  changed.wait(lock, [] { return !requests.empty(); });
  Request request = std::move(requests.front());
  requests.pop_front();
  if (const double seconds = request.header["limit"].number.number; seconds > 0 && seconds < 1e9) {
    deadline = Clock::now() + std::chrono::milliseconds(static_cast<long long>(seconds * 1e3));
    changed.notify_all();
  }
  return request;
}

void end_request(const Reply& reply) {
  {
    const std::lock_guard lock(mutex);
    deadline.reset();
  }
  bool sent = write_all(replies, frame_start(reply));
  for (const std::string& blob : reply.blobs) sent = sent && write_all(replies, blob);
  if (!sent) std::_Exit(0);
}

Reply attempt(Worker& worker, const Request& request) {
  try {
    return worker.answer(request);
  } catch (const Failure& failure) {
    return failed(failure);
  } catch (const std::exception& error) {
    return failed({"the worker cannot do " + request.header["op"].text + ": " + error.what()});
  }
}

}  // namespace
}  // namespace worker

int main(int count, char**) {
  using namespace worker;
  if (count > 1 || isatty(0)) {
    std::fprintf(stderr,
                 "tune-worker (protocol %d) takes no arguments and no terminal; start it with: "
                 "tune devices --via 'ssh -T HOST tune-worker'\n",
                 protocol_version);
    return 2;
  }
  move_stdout_aside();
  report_crashes();
  std::thread(listen_for_requests).detach();
  std::thread(watch_the_time).detach();
  Worker state;
  for (;;) {
    const Reply reply = attempt(state, begin_request());
    std::fflush(stdout);  // what a kernel printed belongs to this request
    end_request(reply);
  }
}
