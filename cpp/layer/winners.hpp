// The winners of recorded kernels, read once from the database, and the launches that each serves.
// tuner/recording/replacement.py writes their terms.
#ifndef LAYER_WINNERS_HPP
#define LAYER_WINNERS_HPP

#include "memory.hpp"
#include "program.hpp"

#include <deque>
#include <mutex>
#include <tuned/numbers.hpp>
#include <tuned/sqlite_file.hpp>

namespace layer {

using tuned::detail::from_hex;
using tuned::detail::Json;

inline std::size_t whole(const Json& json) {
  return static_cast<std::size_t>(json.number.integer());
}

inline std::optional<Sizes> sizes_of(const Json& list, std::size_t usual) {
  if (list.type != Json::Type::array) return {};
  Sizes all{usual, usual, usual};
  for (std::size_t at = 0; at < std::min<std::size_t>(3, list.items.size()); ++at)
    all[at] = whole(list.items[at]);
  return all;
}

struct Winner {
  // An argument of the program that is a buffer or an image.
  struct Memory {
    std::size_t index;
    long long first;  // the first argument that passes the same object; -1 for a null pointer
    bool is_written;
    std::string name;
  };
  // An argument of the winner: one of the program's, a formula of the launch, or a given one.
  struct Source {
    std::optional<std::size_t> index;
    std::string formula;
    Argument given;
  };

  std::string name, device, driver, location;
  bool is_current = false;   // false for the plan of an earlier release
  bool is_original = false;  // the program's own launch won
  bool is_forced = false;    // the user left the program's own launch out of the search
  bool is_exact = true;
  double gain_ms = 0, load_ms = 0;
  std::size_t recorded_launches = 0, generality = 0;
  std::string definition;  // the hash of its files
  std::string source, source_hash, options, entry;

  cl_uint axes = 0;
  Sizes size{}, recorded_group{};
  std::size_t argument_count = 0;
  std::optional<Sizes> needed_group, needed_offset, own_group;
  std::vector<std::string> conditions;
  std::vector<std::string> own_size;  // with none, it keeps the size and the group of the launch
  std::vector<std::pair<std::size_t, std::string>> folded;
  std::vector<std::pair<std::size_t, std::array<cl_uint, 3>>> samplers;
  std::vector<Memory> memory;
  std::vector<std::size_t> integers;  // the arguments, and after them the size, that must not vary
  std::string digest;                 // of all the values, if it serves no others
  std::vector<Source> sources;

  // Over all the builds of its program in this process.
  mutable std::atomic<std::size_t> loads{0}, launches{0};

  // Whether what it saves covers one more load. Launches of this run count for a tenth, since the
  // run may end soon. With a tolerance they do not count, or results would depend on timing.
  bool repays_a_load() const {
    const double expected = std::max<double>(recorded_launches, is_exact ? launches / 10.0 : 0);
    return is_forced || gain_ms * expected >= load_ms * (loads + 1);
  }

  static std::optional<long long> evaluate(const std::string& formula, const Launch& launch) {
    const Sizes n = launch.items(), from = launch.padded(launch.offset, 0);
    const tuned::Value known[] = {
        {"x", n[0]}, {"y", n[1]}, {"z", n[2]}, {"left", from[0]}, {"top", from[1]}};
    return tuned::detail::evaluate(formula, {known, std::size(known)});
  }

  bool serves(const Launch& launch, const std::vector<Argument>& args) const {
    if (args.size() != argument_count) return false;
    for (const auto& [index, bytes] : folded)
      if (args[index].bytes != bytes) return false;
    const Sizes offset = launch.padded(launch.offset, 0);
    if (needed_offset ? offset != *needed_offset : offset[2] != 0) return false;
    if (needed_group && launch.padded(launch.group, 0) != *needed_group) return false;
    for (const std::string& condition : conditions)
      if (!evaluate(condition, launch).value_or(0)) return false;
    for (const Argument& arg : args)
      if (!arg.size) return false;
    for (const Memory& each : memory)
      if (first_use(args, each.index) != each.first) return false;
    for (const auto& [index, modes] : samplers)
      if (sampler_modes(args[index].as<cl_sampler>()) != modes) return false;
    return digest.empty() || digest == digest_of(args);
  }

  // Whether two objects share bytes that the kernel may write.
  bool has_overlap(const std::vector<Argument>& args) const {
    static thread_local std::vector<std::pair<Extent, bool>> seen;
    seen.clear();
    for (const Memory& each : memory) {
      if (each.first != static_cast<long long>(each.index)) continue;
      const Extent own(args[each.index].as<cl_mem>());
      for (const auto& [other, is_written] : seen)
        if ((is_written || each.is_written) && own.overlaps(other)) return true;
      seen.emplace_back(own, each.is_written);
    }
    return false;
  }

 private:
  long long first_use(const std::vector<Argument>& args, std::size_t index) const {
    const cl_mem wanted = args[index].as<cl_mem>();
    for (const Memory& each : memory)
      if (wanted && args[each.index].as<cl_mem>() == wanted) return each.index;
    return -1;
  }

  std::string digest_of(const std::vector<Argument>& args) const {
    std::vector<std::string> values;
    for (const Argument& arg : args)
      values.push_back(arg.bytes.empty() ? std::to_string(arg.size) : arg.bytes);
    for (const auto& each : samplers) values[each.first].clear();
    for (const Memory& each : memory) {
      values[each.index].clear();
      if (each.first < 0) continue;
      if (const Layout layout(args[each.index].as<cl_mem>()); layout.is_image())
        values[each.index] = std::to_string(layout.region[0]) + ' ' + std::to_string(layout.bytes);
    }
    std::string all;
    for (const std::string& each : values) all += each + ';';
    return sha256(all);
  }
};

class Winners {
 public:
  std::string trouble;  // why the database could not be read

  Winners() {
    const char* path = std::getenv("TUNER_DB");
    if (!path || !sqlite()) {
      trouble = path ? "SQLite's library is missing; install it" : "TUNER_DB is not set";
      return;
    }
    auto file = tuned::detail::SqliteFile::open(path, lock_wait_ms);
    const tuned::Status done =
        file ? file->reading([&] { return read(*file); }) : tuned::Status(file.error());
    if (!done) trouble = done.error().message, by_program_.clear();
  }

  // Only the rows of programs that are built get parsed. A damaged one counts as stale.
  const std::deque<Winner>& of(const Program& program) {
    const auto found = by_program_.find(program.tag());
    if (found == by_program_.end()) return none_;
    Stored& stored = found->second;
    std::call_once(stored.parsed, [&] {
      for (const Json& row : std::exchange(stored.rows, {})) parse(row, stored.winners);
    });
    return stored.winners;
  }

  // As `is_stale` in Python. Where the definition is not at hand, only the driver can tell.
  static bool is_stale(const Winner& winner, const std::string& driver) {
    if (!winner.is_current || winner.driver != driver) return true;
    fs::path path = winner.location;
    const std::string definition = winner.is_original ? "" : read_file(path);
    if (definition.empty()) return false;
    if (sha256(definition + read_file(path.replace_extension(".cl"))) != winner.definition)
      return true;
    if (winner.integers.empty()) return false;
    const auto recording =
        tuned::detail::JsonReader::parse(read_file(path.replace_extension(".json")));
    if (!recording) return false;
    for (const Json& index : (*recording)["changed"].items)
      if (std::count(winner.integers.begin(), winner.integers.end(), whole(index))) return true;
    return false;
  }

 private:
  static constexpr int lock_wait_ms = 200;
  static constexpr std::size_t tag_length = 8;
  struct Stored {
    std::vector<Json> rows;
    std::deque<Winner> winners;
    std::once_flag parsed;
  };
  std::map<std::string, Stored> by_program_;
  const std::deque<Winner> none_;

  tuned::Status read(tuned::detail::SqliteFile& file) {
    auto rows = file.rows(
        "SELECT k.name, k.location, d.key, p.shape, s.text AS source, r.* FROM kernels k "
        "JOIN problems p ON p.kernel_id = k.id JOIN records r ON r.problem_id = p.id "
        "JOIN devices d ON d.id = p.device_id LEFT JOIN sources s ON NOT instr(r.plan, ?3) "
        "AND s.hash = substr(r.plan, instr(r.plan, ?2) + length(?2), 32) "
        "WHERE instr(k.fields, ?1) ORDER BY r.created_at DESC",
        {"\"launch\"", "\"source\":\"", "\"is_original\":true"});
    if (!rows) return rows.error();
    for (Json& row : *rows)
      if (const std::string name = row["name"].text; name.size() > tag_length)
        by_program_[name.substr(name.size() - tag_length)].rows.push_back(std::move(row));
    return tuned::Done{};
  }

  static void parse(const Json& row, std::deque<Winner>& winners) {
    const std::string cells = row["shape"].text + '\n' + row["params"].text + '\n';
    const Json plan = tuned::detail::JsonReader::parse(row["plan"].text).value_or(Json{});
    const Json& terms = plan["meta"]["recorded"];
    // An earlier release marked the program's own launch with an empty text.
    const bool is_own = terms["launch"].type == Json::Type::text && terms["launch"].text.empty();
    if (is_own || whole(terms["is_needless"])) return;
    Winner& winner = winners.emplace_back();
    winner.name = row["name"].text, winner.location = row["location"].text;
    winner.device = row["key"].text, winner.driver = row["driver"].text;
    winner.gain_ms = row["default_time_ms"].number.number - row["time_ms"].number.number;
    if (plan["steps"].items.empty() ||
        sha256(cells + row["plan"].text).rfind(row["checksum"].text, 0))
      return;
    const Json& step = plan["steps"].items[0];
    winner.source = row["source"].text, winner.source_hash = step["source"].text;
    winner.is_current = read_terms(terms, step, winner);
  }

  static bool read_terms(const Json& terms, const Json& step, Winner& winner) {
    const auto has = [](const Json& json) { return json.type != Json::Type::null; };
    if (whole(terms["version"]) != 2) return false;
    bool fits = true;
    winner.argument_count = whole(terms["argument_count"]);
    const auto index = [&](const Json& json) {
      return fits &= whole(json) < winner.argument_count, whole(json);
    };
    winner.is_original = whole(terms["is_original"]), winner.is_forced = whole(terms["is_forced"]);
    winner.is_exact = whole(terms["is_exact"]), winner.generality = whole(terms["generality"]);
    winner.load_ms = terms["load_ms"].number.number;
    winner.recorded_launches = whole(terms["launches"]);
    winner.definition = terms["definition"].text, winner.digest = terms["digest"].text;
    winner.axes = static_cast<cl_uint>(terms["size"].items.size());
    winner.size = sizes_of(terms["size"], 1).value_or(Sizes{1, 1, 1});
    winner.recorded_group = sizes_of(terms["group"], 0).value_or(Sizes{});
    if (whole(terms["needs_group"])) winner.needed_group = winner.recorded_group;
    winner.needed_offset = sizes_of(terms["offset"], 0);
    winner.own_group = sizes_of(step["local_size"], 1);
    for (const Json& each : terms["own_size"].items) winner.own_size.push_back(each.text);
    for (const Json& each : terms["conditions"].items) winner.conditions.push_back(each.text);
    for (const Json& each : terms["unchanged"].items) winner.integers.push_back(whole(each));
    for (const Json& each : terms["folded"].items)
      winner.folded.emplace_back(index(each["index"]), from_hex(each["bytes"].text));
    for (const Json& each : terms["samplers"].items) {
      const Sizes modes = sizes_of(each["modes"], 0).value_or(Sizes{});
      std::copy(modes.begin(), modes.end(),
                winner.samplers.emplace_back(index(each["index"]), std::array<cl_uint, 3>{})
                    .second.begin());
    }
    for (const Json& each : terms["memory"].items)
      winner.memory.push_back({index(each["index"]), each["first"].number.integer(),
                               whole(each["is_written"]) != 0, each["name"].text});
    for (const Json& each : terms["arguments"].items) {
      Winner::Source& source = winner.sources.emplace_back();
      if (has(each["index"])) source.index = index(each["index"]);
      source.formula = each["formula"].text;
      source.given = {whole(each["size"]), from_hex(each["bytes"].text)};
    }
    winner.entry = step["entry"].text;
    for (const Json& option : step["options"].items)
      winner.options.append(!winner.options.empty(), ' ').append(option.text);
    return fits && winner.own_size.size() <= 3;
  }
};

}  // namespace layer

#endif
