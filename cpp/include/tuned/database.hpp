// Looks records up in a tuning database. Link with SQLite 3.20 or later.
#ifndef TUNED_DATABASE_HPP
#define TUNED_DATABASE_HPP

#include <map>

#include "identity.hpp"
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

  // The record and plan of this shape, or of a range that holds it; else the parameters of a shape
  // that differs only in minor fields; else the device's setting, marked unchecked; else none.
  Result<StoredChoice> lookup(std::string_view kernel, const Identity& device, Values shape,
                              std::string_view precision = {}) {
    return file_.reading([&] { return answer(kernel, device, precision, &shape); });
  }

  // The device's one setting: the shared record, else the winner of the largest tuned shape.
  Result<StoredChoice> setting(std::string_view kernel, const Identity& device,
                               std::string_view precision = {}) {
    return file_.reading([&] { return answer(kernel, device, precision, nullptr); });
  }

 private:
  using Json = detail::Json;
  using Ranking = detail::Ranking;

  // One kernel's records on one device, with only what the ranking reads.
  struct Listing {
    detail::Arena arena;
    detail::Kernel kernel;
    const Device* device = nullptr;
    std::vector<Record> records;
    std::vector<long long> ids;
  };

  detail::SqliteFile file_;
  std::map<std::pair<std::string, std::string>, Listing> listings_;  // by kernel and device
  long long data_version_ = 0;  // of the file, when the listings were read
  bool is_schema_1_ = false;

  explicit Database(detail::SqliteFile file) : file_(std::move(file)) {}

  Result<StoredChoice> answer(std::string_view kernel, const Identity& device,
                              std::string_view precision, const Values* shape) {
    const Result<const Listing*> found = listing_of(kernel, device);
    if (!found) return found.error();
    const Listing& listing = **found;
    if (listing.kernel.name.empty()) return StoredChoice();
    if (const auto fault = detail::check_shape(listing.kernel.fields, shape ? *shape : Values());
        shape && !fault.what.empty())
      return Error{Error::Kind::input, std::string(fault.what) + ": " + std::string(fault.field)};
    const Ranking ranking(listing.records,
                          {listing.kernel, listing.device, precision, device.driver});
    const Ranking::Answer chosen = shape ? ranking.lookup(*shape) : ranking.setting();
    if (chosen.match == Match::none) return StoredChoice();
    detail::Arena arena = listing.arena;
    const Result<Record> record =
        whole_record(listing, chosen.index, chosen.has_plan ? shape : nullptr, arena);
    if (!record) return record.error();
    const Choice choice = detail::choice_of(arena.keep(*record), chosen);
    return StoredChoice(choice, std::move(arena));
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
    const Identity& kept = arena.keep(device);
    listing.device = &arena.keep(
        Device{kept.vendor, kept.name, kept.architecture, kept.implementation, kept.compute_units});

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
    for (const Json& row : cells.keep(std::move(*rows))) {
      const std::optional<Record> record = listed_record(row, listing, cells);
      if (!record) return file_.damaged();
      listing.records.push_back(*record);
      listing.ids.push_back(row["id"].number.integer());
    }
    arena.keep(std::move(cells));
    read_traits(listing);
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
    const auto index = static_cast<std::size_t>(newest - records.begin());
    if (const Result<Record> record = whole_record(listing, index, nullptr, listing.arena)) {
      listing.kernel.minor_fields = record->plan.meta.minor_fields;
      listing.kernel.is_usually_cold = record->plan.meta.is_usually_cold;
      listing.kernel.has_label = record->plan.meta.has_label;
    }
  }

  // With its parameters and plan. The plan of a range is sized for `shape`, if that is given.
  Result<Record> whole_record(const Listing& listing, std::size_t index, const Values* shape,
                              detail::Arena& arena) {
    const std::string id = std::to_string(listing.ids[index]);
    const Result<Json> row = file_.row(
        "SELECT p.shape, r.* FROM problems p JOIN records r ON r.problem_id = p.id WHERE p.id = ?",
        {id});
    if (!row) return row.error();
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

    Record record = listing.records[index];
    record.params = detail::read_values(*params, arena);
    record.plan = {plan->steps,  plan->needs,      nullptr,       listing.kernel.fields,
                   record.shape, record.precision, record.kernel, plan->meta};
    if (is_schema_1_) record.plan.meta = detail::upgraded_meta(record.plan, arena);
    if (shape && detail::variant_of(record).is_range) {
      const Sizing sizing = detail::read_sizing((*stored)["sizing"], arena);
      const std::optional<Plan> sized = detail::sized_plan(record.plan, sizing, *shape, arena);
      if (!sized) return file_.damaged();
      record.plan = *sized;
    }
    return record;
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
