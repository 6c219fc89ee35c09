// Looks records up in a tuning database. Link with SQLite 3.20 or later.
#ifndef TUNED_DATABASE_HPP
#define TUNED_DATABASE_HPP

#include <map>

#include "candidates.hpp"
#include "ranking.hpp"
#include "sha256.hpp"
#include "sqlite_file.hpp"
#include "upgrading.hpp"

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

  // As the exported header's `lookup`.
  Result<StoredChoice> lookup(std::string_view kernel, const Identity& device, Values shape,
                              std::string_view precision = {}) {
    return first(kernel, device, shape, precision);
  }

  // The device's one setting: the shared record, else the winner of the largest tuned shape.
  Result<StoredChoice> setting(std::string_view kernel, const Identity& device,
                               std::string_view precision = {}) {
    return first(kernel, device, std::nullopt, precision);
  }

  // As the exported header's. Only winners have plans here, and the default has none.
  Result<Candidates> candidates(std::string_view kernel, const Identity& device, Values shape = {},
                                std::string_view precision = {}, std::size_t count = 4) {
    const auto asked = shape.size ? std::optional(shape) : std::nullopt;
    return file_.reading([&] { return answers(kernel, device, asked, precision, count, true); });
  }

 private:
  using Json = detail::Json;
  using Ranking = detail::Ranking;

  // One kernel's records on one device and its selectors, with only what the ranking reads.
  struct Listing {
    detail::Arena arena;
    detail::Kernel kernel;
    const Device* device = nullptr;
    std::vector<Record> records;
    std::map<const Record*, long long> ids;
    const Record* default_ = nullptr;
  };

  detail::SqliteFile file_;
  std::map<std::pair<std::string, std::string>, Listing> listings_;  // by kernel and device
  long long data_version_ = 0;  // of the file, when the listings were read
  bool is_schema_1_ = false;

  explicit Database(detail::SqliteFile file) : file_(std::move(file)) {}

  Result<StoredChoice> first(std::string_view kernel, const Identity& device,
                             const std::optional<Values>& shape, std::string_view precision) {
    const auto found =
        file_.reading([&] { return answers(kernel, device, shape, precision, 1, false); });
    if (!found) return found.error();
    if (found->empty()) return StoredChoice();
    detail::Arena arena;
    arena.keep(found->storage);
    return StoredChoice((*found)[0], std::move(arena));
  }

  Result<Candidates> answers(std::string_view kernel, const Identity& device,
                             const std::optional<Values>& shape, std::string_view precision,
                             std::size_t count, bool will_check) {
    const Result<const Listing*> listed = listing_of(kernel, device);
    if (!listed) return listed.error();
    const Listing& listing = **listed;
    if (listing.kernel.name.empty()) return Candidates();
    if (const auto fault = detail::check_shape(listing.kernel.fields, shape.value_or(Values()));
        shape && !fault.what.empty())
      return Error{Error::Kind::input, std::string(fault.what) + ": " + std::string(fault.field)};
    const Ranking ranking(listing.records,
                          {listing.kernel, *listing.device, precision, device.driver});
    Candidates found =
        detail::no_candidates(kernel, device, shape.value_or(Values()), ranking.precision());
    const auto arena = std::make_shared<detail::Arena>(listing.arena);
    found.storage.push_back(arena);
    std::optional<Error> fault;
    ranking.offer(shape, will_check, [&](Ranking::Answer answer) {
      if (!answer.record->resolved) {
        const Values* sizes = shape && answer.has_plan ? &*shape : nullptr;
        const auto whole =
            whole_record(listing, *answer.record, listing.ids.at(answer.record), sizes, *arena);
        if (!whole) return fault = whole.error(), true;
        if (!*whole) return false;
        answer.record = *whole;
      }
      return detail::add_candidate(found, detail::choice_of(answer), count);
    });
    if (fault) return *fault;
    if (will_check && listing.default_) {
      found.reference = {Match::default_, listing.default_};
      detail::add_candidate(found, found.reference, count);
    }
    return found;
  }

  // A listing is kept until another program changes the file.
  Result<const Listing*> listing_of(std::string_view kernel, const Identity& device) {
    const Result<Json> file = file_.row("SELECT * FROM pragma_data_version, pragma_user_version");
    if (!file) return file.error();
    const long long version = (*file)["data_version"].number.integer();
    if (version != data_version_) listings_.clear();
    data_version_ = version;
    is_schema_1_ = (*file)["user_version"].number.integer() == 1;
    const std::pair key(std::string(kernel), device.key());
    if (!listings_.count(key)) {
      Listing listing;
      if (Status read = read_listing(kernel, device, listing); !read) return read.error();
      listings_.emplace(key, std::move(listing));
    }
    return &listings_[key];
  }

  // The kernel's name stays empty if the file does not know it.
  Status read_listing(std::string_view name, const Identity& device, Listing& listing) {
    detail::Arena& arena = listing.arena;
    const Result<Json> kernel = file_.row("SELECT * FROM kernels WHERE name = ?", {name});
    if (!kernel) return kernel.error();
    if (kernel->items.empty()) return Done{};
    const Json* fields = parse((*kernel)["fields"], arena);
    if (!fields) return file_.damaged();
    listing.kernel = {arena.keep(std::string(name)), detail::read_fields(*fields, arena)};
    listing.device = &arena.keep(detail::view_of(arena.keep(device)));

    const std::string key = device.key();
    Result<std::vector<Json>> rows = file_.rows(
        "SELECT p.id, p.precision, p.variant, p.shape, r.driver, r.time_ms, r.flops, r.bytes, "
        "r.created_at, instr(r.plan, ?3) AS ptx_target, "
        "CASE WHEN instr(p.shape, '..') THEN r.plan ELSE 'null' END AS part_plan "
        "FROM problems p JOIN kernels k ON k.id = p.kernel_id JOIN devices d ON d.id = p.device_id "
        "JOIN records r ON r.problem_id = p.id WHERE k.name = ?1 AND d.key = ?2 "
        "ORDER BY p.variant, p.shape",
        {name, key, detail::ptx_target_option});
    if (!rows) return rows.error();
    detail::Arena cells;  // nested, so that each answer's copy of the listing's arena is small
    listing.records.reserve(rows->size());
    for (const Json& row : cells.keep(std::move(*rows))) {
      const std::optional<Record> record = listed_record(row, listing, cells);
      if (!record) return file_.damaged();
      listing.ids[&listing.records.emplace_back(*record)] = row["id"].number.integer();
    }
    if (Status read = read_selectors(listing, cells); !read) return read;
    arena.keep(std::move(cells));
    read_traits(listing);
    return Done{};
  }

  // Those that serve the listing's device. A file that no newer tuner has written to has none.
  Status read_selectors(Listing& listing, detail::Arena& arena) {
    const auto tables = file_.rows("SELECT 1 FROM sqlite_master WHERE name = 'selectors'", {});
    if (!tables || tables->empty()) return tables ? Status(Done{}) : tables.error();
    Result<std::vector<Json>> rows = file_.rows(
        "SELECT s.rowid AS id, s.precision, s.level, s.is_shared, d.vendor, d.name, "
        "d.architecture, d.implementation, d.compute_units, d.type FROM selectors s "
        "JOIN devices d ON d.key = s.device_key WHERE s.kernel = ? ORDER BY s.level, s.precision",
        {listing.kernel.name});
    if (!rows) return rows.error();
    std::vector<detail::Selector> selectors;
    for (const Json& row : arena.keep(std::move(*rows))) {
      const Device device = detail::read_device(row);
      const auto kinship = static_cast<detail::Kinship>(row["level"].number.integer());
      if (!detail::are_kin(*listing.device, device, kinship)) continue;
      const std::string id = std::to_string(row["id"].number.integer());
      const Result<Json> text = file_.row("SELECT selector FROM selectors WHERE rowid = ?", {id});
      if (!text) return text.error();
      const Json* json = parse((*text)["selector"], arena);
      Record like;
      like.kernel = listing.kernel.name, like.precision = row["precision"].text;
      const auto tree =
          json ? detail::read_tree(*json, like, listing.kernel.fields, listing.ids, arena)
               : std::nullopt;
      if (!tree) return file_.damaged();
      const auto flag = [&](const char* name) { return (*json)[name].number.integer() != 0; };
      selectors.push_back({like.precision,
                           kinship,
                           row["is_shared"].number.integer() != 0,
                           &arena.keep(device),
                           {flag("any_shape"), flag("any_device"), flag("has_plain_rules")},
                           *tree});
      if ((*json)["default"].type == Json::Type::null) continue;
      like.params = detail::read_values((*json)["default"], arena);
      listing.default_ = &arena.keep(like), listing.kernel.has_label = true;
    }
    listing.kernel.selectors = arena.keep(std::move(selectors));
    return Done{};
  }

  static std::optional<Record> listed_record(const Json& row, const Listing& listing,
                                             detail::Arena& arena) {
    const Json *shape = parse(row["shape"], arena), *part_plan = parse(row["part_plan"], arena);
    if (!shape || !part_plan) return {};
    Record record;
    record.kernel = listing.kernel.name;
    record.precision = row["precision"].text;
    record.precision = record.precision.substr(0, record.precision.find('/'));  // in schema 1
    record.variant = row["variant"].text;
    record.device = listing.device;
    record.driver = row["driver"].text;
    record.shape = detail::read_values(*shape, arena);
    record.time_ms = row["time_ms"].number.number;
    record.flops = static_cast<unsigned long long>(row["flops"].number.integer());
    record.bytes = static_cast<unsigned long long>(row["bytes"].number.integer());
    record.has_ptx_target = row["ptx_target"].number.integer() != 0;
    record.created_at = row["created_at"].text;
    record.conditions = detail::read_texts((*part_plan)["sizing"]["conditions"], arena);
    return record;
  }

  // The newest record speaks for the definition. If it is damaged, that shows once it is chosen.
  void read_traits(Listing& listing) {
    const std::vector<Record>& records = listing.records;
    const auto newest = std::max_element(records.begin(), records.end(), [](auto& a, auto& b) {
      return a.created_at < b.created_at;
    });
    if (newest == records.end()) return;
    if (const auto record =
            whole_record(listing, *newest, listing.ids.at(&*newest), nullptr, listing.arena);
        record && *record) {
      const Meta& meta = (*record)->plan.meta;
      listing.kernel.minor_fields = meta.minor_fields;
      listing.kernel.is_usually_cold = meta.is_usually_cold;
      listing.kernel.has_label = meta.has_label;
    }
  }

  // With its parameters and plan. The plan of a range is sized for `shape`, if that is given.
  // It is null for a selector's candidate that has since been withdrawn.
  Result<const Record*> whole_record(const Listing& listing, Record record, long long number,
                                     const Values* shape, detail::Arena& arena) {
    const std::string id = std::to_string(number);
    Result<std::vector<Json>> rows = file_.rows(
        "SELECT p.shape, r.*, d.* FROM problems p JOIN records r ON r.problem_id = p.id "
        "JOIN devices d ON d.id = p.device_id WHERE p.id = ?",
        {id});
    if (!rows) return rows.error();
    if (rows->empty()) return nullptr;
    const Json* row = &arena.keep(std::move(rows->front()));
    // Files that were last written before there were checksums have none.
    const std::string& checksum = (*row)["checksum"].text;
    const std::string checked =
        (*row)["shape"].text + '\n' + (*row)["params"].text + '\n' + (*row)["plan"].text;
    if (!checksum.empty() && detail::sha256(checked).substr(0, 32) != checksum)
      return file_.damaged();
    const Json *params = parse((*row)["params"], arena), *stored = parse((*row)["plan"], arena);
    if (!params || !stored) return file_.damaged();
    const auto plan = detail::read_plan(*stored, arena, [&](auto& hash) { return source(hash); });
    if (!plan) return plan.error();

    record.device = &arena.keep(detail::read_device(*row));
    record.driver = (*row)["driver"].text, record.time_ms = (*row)["time_ms"].number.number;
    record.params = detail::read_values(*params, arena);
    record.plan = {plan->steps,  plan->needs,      nullptr,       listing.kernel.fields,
                   record.shape, record.precision, record.kernel, plan->meta};
    if (is_schema_1_) record.plan.meta = detail::upgraded_meta(record.plan, arena);
    if (shape && detail::variant_of(record).is_range) {
      const Sizing sizing = detail::read_sizing((*stored)["sizing"], arena);
      if (!detail::admits(sizing, listing.kernel.fields, *shape)) return nullptr;
      const std::optional<Plan> sized = detail::sized_plan(record.plan, sizing, *shape, arena);
      if (!sized) return file_.damaged();
      record.plan = *sized;
    }
    return &arena.keep(record);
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
