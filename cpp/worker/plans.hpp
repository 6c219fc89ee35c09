// Programs as binaries, and plans that are ready to run.
#ifndef WORKER_PLANS_HPP
#define WORKER_PLANS_HPP

#include <tuned/stored.hpp>

#include "frames.hpp"
#include "guarded.hpp"

namespace worker {

// Some drivers give no binary, or refuse their own.
inline Owned<cl_program> load_or_build(const Queue& queue, const std::string& binary,
                                       const std::string& source, const std::string& options) {
  if (auto program = tuned::detail::load_program(queue.context(), queue.device, binary, options))
    return program;
  return unwrap(tuned::detail::build_program(queue.context(), queue.device, source, options));
}

inline std::string build_binary(const Queue& queue, const std::string& source,
                                const std::string& options) {
  const auto program =
      unwrap(tuned::detail::build_program(queue.context(), queue.device, source, options));
  const std::string binary = tuned::detail::program_binary(program.get(), queue.device);
  // PTX is compiled again when loaded. Loading it here leaves the result in the driver's cache.
  if (tuned::has_ability(queue.device, "ptx")) load_or_build(queue, binary, source, options);
  return binary;
}

// Its scratch buffers and images are left for the worker to bind, which guards and shares them.
class LoadedPlan {
 public:
  std::map<std::string, tuned::Argument> owned;
  std::vector<std::string_view> names;  // of all that must be bound
  std::optional<tuned::Executor> executor;
  bool has_once = false;

  // The request has one binary for each distinct program, in the order of the steps.
  LoadedPlan(const Queue& queue, const Request& request) {
    const Json& json = arena_.keep(request.header["plan"]);
    const tuned::Plan plan =
        unwrap(tuned::detail::read_plan(json, arena_, [&](const std::string& hash) {
          return tuned::Result<std::string>(request.header["sources"][hash].text);
        }));
    std::map<std::string, Owned<cl_program>> loaded;
    std::vector<cl_program> programs;
    std::vector<tuned::Step> steps(plan.steps.begin(), plan.steps.end());
    for (std::size_t at = 0; at < steps.size(); ++at) {
      const Json& step = json["steps"].items[at];
      std::string key = step["source"].text;
      for (const Json& option : step["options"].items) key += json_text(option.text);
      Owned<cl_program>& program = loaded[key];
      if (!program)
        program = load_or_build(queue, request.blobs.at(loaded.size() - 1),
                                request.header["sources"][step["source"].text].text,
                                std::string(steps[at].options));
      programs.push_back(program.get());
      has_once |= steps[at].once;
      steps[at].args = arena_.keep(disowned(steps[at].args));
    }
    executor = unwrap(
        tuned::Executor::from_programs(queue.context(), queue.device, {steps, {}}, programs));
  }

 private:
  tuned::detail::Arena arena_;

  std::vector<tuned::Argument> disowned(tuned::Span<tuned::Argument> given) {
    std::vector<tuned::Argument> args(given.begin(), given.end());
    for (tuned::Argument& arg : args) {
      if (arg.kind == tuned::Kind::constant || arg.kind == tuned::Kind::local) continue;
      names.push_back(arg.name);
      if (arg.kind != tuned::Kind::scratch && arg.kind != tuned::Kind::image) continue;
      owned[std::string(arg.name)] = arg;
      arg.kind = tuned::Kind::buffer;
    }
    return args;
  }
};

}  // namespace worker

#endif
