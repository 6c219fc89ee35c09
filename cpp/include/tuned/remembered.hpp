// What picking has found on this machine: a JSON file for each problem, which `tune import` reads.
// tuner/runtime/picking.py writes the same format.
#ifndef TUNED_REMEMBERED_HPP
#define TUNED_REMEMBERED_HPP

#include <iomanip>

#include "cache.hpp"
#include "candidates.hpp"
#include "json.hpp"

namespace tuned::detail {

inline std::string json_text(std::string_view text) {
  std::ostringstream out;
  for (const char c : text)
    if (c == '"' || c == '\\' || static_cast<unsigned char>(c) < 32)
      out << "\\u" << std::hex << std::setw(4) << std::setfill('0') << int{c};
    else
      out << c;
  return '"' + out.str() + '"';
}

inline std::string json_number(double number) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out << std::setprecision(17) << number;
  return std::isfinite(number) ? out.str() : json_text(out.str());
}

inline std::string json_object(Values values) {
  std::string members;
  for (const Value& each : values)
    members += (members.empty() ? "" : ", ") + json_text(each.name) + ": " +
               (each.is_text ? json_text(each.text) : json_number(each.number));
  return '{' + members + '}';
}

// Changes with the configuration, and with the code that runs it.
inline std::string fingerprint(const Choice& choice) {
  std::string text = json_object(choice.record->params);
  for (const Step& step : choice.plan ? choice.plan->steps : Span<Step>())
    text += std::string(step.options) + source_text(step);
  return sha256(text).substr(0, 32);
}

class Remembered {
 public:
  struct Trial {
    std::string id, params, status;
    double time_ms = 0;
  };
  std::vector<Trial> trials;
  std::string picked;  // the id of the best, once picking has ended

  // `choices` are those on offer. A new list, program version or driver gets a file of its own.
  Remembered(const fs::path& folder, const Candidates& problem, const std::vector<Choice>& choices,
             std::string_view version) {
    const Identity& device = problem.device;
    const Value identity[] = {{"vendor", device.vendor},
                              {"name", device.name},
                              {"architecture", device.architecture},
                              {"implementation", device.implementation},
                              {"compute_units", device.compute_units},
                              {"type", device.type},
                              {"driver", device.driver}};
    head_ = "{\"opencl_tuner_picks\": 1,\n\"kernel\": " + json_text(problem.kernel) +
            ",\n\"precision\": " + json_text(problem.precision) +
            ",\n\"shape\": " + json_object(problem.shape) +
            ",\n\"device\": " + json_object({identity, std::size(identity)});
    std::string key = head_ + std::string(version);
    for (const Choice& each : choices) key += fingerprint(each);
    path_ = folder / (sha256(key).substr(0, 32) + ".json");
    std::ifstream file(path_, std::ios::binary);
    const auto json = JsonReader::parse(std::string(std::istreambuf_iterator<char>(file), {}));
    if (!json) return;
    picked = (*json)["picked"].text;
    for (const Json& trial : (*json)["trials"].items)
      for (const Choice& each : choices)
        if (const std::string id = fingerprint(each); id == trial["id"].text)
          trials.push_back({id, json_object(each.record->params), trial["status"].text,
                            trial["time_ms"].number.number});
  }

  bool has_failed(const Choice& choice) const {
    const std::string id = fingerprint(choice);
    return std::any_of(trials.begin(), trials.end(),
                       [&](const Trial& each) { return each.id == id && each.status != "ok"; });
  }

  void note(const Choice& choice, const std::string& status, double time_ms = 0) {
    const Trial trial{fingerprint(choice), json_object(choice.record->params), status, time_ms};
    const auto is_same = [&](const Trial& each) { return each.id == trial.id; };
    trials.erase(std::remove_if(trials.begin(), trials.end(), is_same), trials.end());
    trials.push_back(trial);
  }

  bool save() const {
    std::string rows;
    for (const Trial& each : trials)
      rows += (rows.empty() ? "\n{\"id\": " : ",\n{\"id\": ") + json_text(each.id) +
              ", \"params\": " + each.params + ", \"status\": " + json_text(each.status) +
              ", \"time_ms\": " + (each.status == "ok" ? json_number(each.time_ms) : "null") + '}';
    return write_atomically(
        path_, head_ + ",\n\"picked\": " + json_text(picked) + ",\n\"trials\": [" + rows + "]}\n");
  }

 private:
  fs::path path_;
  std::string head_;
};

}  // namespace tuned::detail

#endif
