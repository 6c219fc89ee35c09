// Looks records up in a tuning database. Link with SQLite 3.20 or later.
#ifndef TUNED_DATABASE_HPP
#define TUNED_DATABASE_HPP

#include "identity.hpp"
#include "record.hpp"
#include "sha256.hpp"
#include "shape_key.hpp"
#include "sqlite_file.hpp"

namespace tuned {

// A choice that owns its record and plan, so it may outlive the database.
class StoredChoice : public Choice {
 public:
  StoredChoice() = default;
  StoredChoice(Choice choice, detail::Arena arena) : Choice(choice), arena_(std::move(arena)) {}

 private:
  detail::Arena arena_;
};

// Never writes, and holds no lock between calls. One thread at a time may use it.
class Database {
 public:
  // `path` is UTF-8.
  static Result<Database> open(const std::string& path, int lock_wait_ms = 30000) {
    Result<detail::SqliteFile> file = detail::SqliteFile::open(path, lock_wait_ms);
    if (!file) return file.error();
    return Database(std::move(*file));
  }

  // The record and plan of this shape, or of a range that holds it; else the device's setting,
  // marked unchecked; else none. With no precision it is fp32, or that of a kernel that has just
  // one.
  Result<StoredChoice> lookup(std::string_view kernel, const Identity& device, Values shape,
                              std::string_view precision = {}) {
    return file_.reading([&] { return answer({kernel, precision, device}, &shape); });
  }

  // The device's one setting: the shared record, else the winner of the largest tuned shape.
  Result<StoredChoice> setting(std::string_view kernel, const Identity& device,
                               std::string_view precision = {}) {
    return file_.reading([&] { return answer({kernel, precision, device}, nullptr); });
  }

 private:
  using Json = detail::Json;
  struct Wanted {
    std::string_view kernel, precision;
    const Identity& device;
  };

  // The tables, and the start of a condition: the records that the device's driver can run.
  static std::string records_of(const Identity& device) {
    std::string text =
        "problems p JOIN kernels k ON k.id = p.kernel_id JOIN devices d ON d.id = p.device_id "
        "JOIN records r ON r.problem_id = p.id WHERE k.name = ?1 AND p.precision = ?2 AND "
        "d.key = ?3 AND ";
    if (detail::is_too_old_for_ptx_target(device.implementation, device.driver))
      text += "NOT instr(r.plan, '" + std::string(detail::ptx_target_option) + "') AND ";
    return text;
  }

  detail::SqliteFile file_;

  explicit Database(detail::SqliteFile file) : file_(std::move(file)) {}

  // A kernel from a source or a recording has a label, and its precision follows from its outputs.
  Result<StoredChoice> answer(const Wanted& wanted, const Values* shape) {
    if (!wanted.precision.empty()) return choose(wanted, shape);
    auto usual = choose({wanted.kernel, "fp32", wanted.device}, shape);
    if (!usual || *usual) return usual;
    const auto newest = file_.row(
        "SELECT precision FROM (SELECT p.precision, r.plan FROM problems p JOIN kernels k ON k.id "
        "= "
        "p.kernel_id JOIN records r ON r.problem_id = p.id WHERE k.name = ? ORDER BY r.created_at "
        "DESC LIMIT 1) JOIN sources s ON instr(plan, s.hash) WHERE s.text LIKE '// opencl-tuner: "
        "%'",
        {wanted.kernel});
    if (!newest) return newest.error();
    if (newest->items.empty()) return usual;
    return choose({wanted.kernel, (*newest)["precision"].text, wanted.device}, shape);
  }

  Result<StoredChoice> choose(const Wanted& wanted, const Values* shape) {
    detail::Arena arena;
    const auto kernel = file_.row("SELECT fields FROM kernels WHERE name = ?", {wanted.kernel});
    if (!kernel) return kernel.error();
    if (kernel->items.empty()) return StoredChoice();
    const Json* described = parse((*kernel)["fields"], arena);
    if (!described) return file_.damaged();
    const Span<Field> fields = detail::read_fields(*described, arena);

    if (shape || !fields.size) {
      const Values given = shape ? *shape : Values();
      if (const auto fault = detail::check_shape(fields, given); !fault.what.empty())
        return Error{Error::Kind::input, std::string(fault.what) + ": " + std::string(fault.field)};
      const std::string key = detail::shape_key(fields, given);
      // A record that was timed with cold caches answers only where no other does.
      for (const std::string mark : {"", "/cold"}) {
        const std::string marked = std::string(wanted.precision) + mark;
        auto own = record({wanted.kernel, marked, wanted.device},
                          "p.variant NOT LIKE 'shared%' AND p.shape = ?4 "
                          "ORDER BY p.variant NOT IN ('', 'cold'), r.time_ms",
                          key, fields, arena);
        if (own && !*own) own = part_of_range(wanted, mark, fields, given, arena);
        if (!own) return own.error();
        if (*own) return StoredChoice(detail::for_own_shape(**own, wanted.device.driver), arena);
      }
    }
    const auto best = record(wanted,
                             "1 ORDER BY p.variant = ?4 DESC, p.variant LIKE 'shared%' DESC, "
                             "r.flops DESC, r.bytes DESC, p.variant, p.shape",
                             "shared", fields, arena);
    if (!best) return best.error();
    if (!*best) return StoredChoice();
    return StoredChoice(
        shape ? detail::for_other_shape(**best) : detail::for_device(**best, wanted.device.driver),
        arena);
  }

  // Its plan is sized for `shape`. Ranges are stored under a precision of their own, so that
  // programs that were built before there were any do not meet them.
  Result<const Record*> part_of_range(const Wanted& wanted, const std::string& mark,
                                      Span<Field> fields, Values shape, detail::Arena& arena) {
    const std::string marked = std::string(wanted.precision) + "/range" + mark;
    const std::string key = wanted.device.key();
    const auto listed = file_.row(
        "SELECT '[' || ifnull(group_concat('[' || id || ',' || shape || ']'), '') || ']' AS parts "
        "FROM (SELECT p.id, p.shape FROM " +
            records_of(wanted.device) + "1 ORDER BY length(p.variant), r.created_at DESC)",
        {wanted.kernel, marked, key});
    if (!listed) return listed.error();
    const Json* parts = parse((*listed)["parts"], arena);
    if (!parts) return file_.damaged();
    for (const Json& part : parts->items) {
      if (part.items.size() != 2) return file_.damaged();
      if (!detail::in_range(fields, detail::read_values(part.items[1], arena), shape)) continue;
      const std::string id = std::to_string(part.items[0].number.integer());
      Sizing sizing;
      const auto found =
          record({wanted.kernel, marked, wanted.device}, "p.id = ?4", id, fields, arena, &sizing);
      if (!found || !*found) return found;
      if (!detail::admits(sizing, fields, shape)) continue;
      const auto plan = detail::sized_plan((*found)->plan, sizing, shape, arena);
      if (!plan) return file_.damaged();
      Record sized = **found;
      sized.plan = *plan;
      return &arena.keep(sized);
    }
    return nullptr;
  }

  // The first record that meets `condition`, in which ?4 is `value`; or nullptr.
  Result<const Record*> record(const Wanted& wanted, const std::string& condition,
                               std::string_view value, Span<Field> fields, detail::Arena& arena,
                               Sizing* sizing = nullptr) {
    const std::string key = wanted.device.key();
    Result<Json> found = file_.row(
        "SELECT k.name AS kernel, p.precision, p.variant, p.shape, d.vendor, d.name, "
        "d.architecture, d.implementation, r.* FROM " +
            records_of(wanted.device) + condition + " LIMIT 1",
        {wanted.kernel, wanted.precision, key, value});
    if (!found) return found.error();
    if (found->items.empty()) return nullptr;
    const Json& row = arena.keep(std::move(*found));
    // Files that were last written before there were checksums have none.
    const std::string& checksum = row["checksum"].text;
    const std::string checked =
        row["shape"].text + '\n' + row["params"].text + '\n' + row["plan"].text;
    if (!checksum.empty() && detail::sha256(checked).substr(0, 32) != checksum)
      return file_.damaged();
    const Json *shape = parse(row["shape"], arena), *params = parse(row["params"], arena),
               *steps = parse(row["plan"], arena);
    if (!shape || !params || !steps) return file_.damaged();
    const auto plan = detail::read_plan(*steps, arena, [&](auto& hash) { return source(hash); });
    if (!plan) return plan.error();
    if (sizing) *sizing = detail::read_sizing((*steps)["sizing"], arena);

    Record made;
    made.kernel = row["kernel"].text;
    made.precision = row["precision"].text;
    made.precision = made.precision.substr(0, made.precision.find('/'));
    made.variant = row["variant"].text;
    made.device = &arena.keep(Device{row["vendor"].text, row["name"].text, row["architecture"].text,
                                     row["implementation"].text, wanted.device.compute_units});
    made.driver = row["driver"].text;
    made.shape = detail::read_values(*shape, arena);
    made.params = detail::read_values(*params, arena);
    made.time_ms = row["time_ms"].number.number;
    made.flops = static_cast<unsigned long long>(row["flops"].number.integer());
    made.bytes = static_cast<unsigned long long>(row["bytes"].number.integer());
    made.plan = {plan->steps, plan->needs, nullptr, fields, made.shape, made.precision,
                 made.kernel};
    made.has_ptx_target =
        std::any_of(plan->steps.begin(), plan->steps.end(), detail::has_ptx_target);
    return &arena.keep(made);
  }

  Result<std::string> source(std::string_view hash) {
    const Result<Json> row = file_.row("SELECT text FROM sources WHERE hash = ?", {hash});
    if (!row) return row.error();
    if (detail::sha256((*row)["text"].text).substr(0, 32) != hash) return file_.damaged();
    return (*row)["text"].text;
  }

  static const Json* parse(const Json& column, detail::Arena& arena) {
    std::optional<Json> json = detail::JsonReader::parse(column.text);
    return json ? &arena.keep(std::move(*json)) : nullptr;
  }
};

}  // namespace tuned

#endif
