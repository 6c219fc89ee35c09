// The database as a file: how it is opened and recognised, and what its failures mean.
#ifndef TUNED_SQLITE_FILE_HPP
#define TUNED_SQLITE_FILE_HPP

#include <sqlite3.h>

#include <memory>

#include "result.hpp"
#include "stored.hpp"

// Every call goes through this. A program that loads SQLite itself defines it first.
#ifndef TUNED_SQLITE
#define TUNED_SQLITE(function) ::function
#endif

namespace tuned {

inline constexpr int schema_version = 2;  // the newest that these headers read

namespace detail {

class SqliteFile {
 public:
  // Each column is a member of that name.
  using Row = Json;

  static Result<SqliteFile> open(const std::string& path, int lock_wait_ms) {
    // SQLite gives these names meanings of its own.
    const bool is_special = path.empty() || path[0] == ':' || path.rfind("file:", 0) == 0;
    sqlite3* handle = nullptr;
    const int code = TUNED_SQLITE(sqlite3_open_v2)((is_special ? "./" + path : path).c_str(),
                                                   &handle, SQLITE_OPEN_READONLY, nullptr);
    SqliteFile file(path, handle);
    if (code != SQLITE_OK) return file.fault("cannot be opened; check the path");
    TUNED_SQLITE(sqlite3_busy_timeout)(handle, lock_wait_ms);
    if (Status known = file.reading([&] { return file.recognise(); }); !known) return known.error();
    return Result<SqliteFile>(std::move(file));
  }

  // Runs `work`, which returns a Result, on one consistent view.
  template <class Work>
  auto reading(Work work) -> decltype(work()) {
    if (const Result<Row> begun = row("BEGIN"); !begun) return begun.error();
    const auto end = [](sqlite3* handle) {
      TUNED_SQLITE(sqlite3_exec)(handle, "ROLLBACK", nullptr, nullptr, nullptr);
    };
    const std::unique_ptr<sqlite3, decltype(end)> transaction(handle_.get(), end);
    return work();
  }

  // The first; null if there is none.
  Result<Row> row(const std::string& sql, Span<std::string_view> values = {}) {
    Result<std::vector<Row>> found = rows(sql, values);
    if (!found) return found.error();
    return found->empty() ? Row{} : std::move(found->front());
  }

  Result<std::vector<Row>> rows(const std::string& sql, Span<std::string_view> values = {}) {
    sqlite3_stmt* statement = nullptr;
    int code =
        TUNED_SQLITE(sqlite3_prepare_v2)(handle_.get(), sql.c_str(), -1, &statement, nullptr);
    const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> owner(
        statement, TUNED_SQLITE(sqlite3_finalize));
    int place = 0;
    for (std::string_view value : values)
      if (code == SQLITE_OK)
        code =
            TUNED_SQLITE(sqlite3_bind_text)(statement, ++place, value.empty() ? "" : value.data(),
                                            static_cast<int>(value.size()), nullptr);
    if (code != SQLITE_OK) return explain(code);
    std::vector<Row> found;
    while ((code = TUNED_SQLITE(sqlite3_step)(statement)) == SQLITE_ROW)
      found.push_back(current_row(statement));
    if (code != SQLITE_DONE) return explain(code);
    return Result<std::vector<Row>>(std::move(found));
  }

  Error fault(const std::string& what) const { return {Error::Kind::database, path_ + " " + what}; }
  Error damaged() const {
    return fault("is truncated, damaged or not a tuning database; restore it from a copy");
  }

 private:
  static constexpr long long application_id = 0x4F434C54;
  std::string path_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> handle_;

  SqliteFile(std::string path, sqlite3* handle)
      : path_(std::move(path)), handle_(handle, TUNED_SQLITE(sqlite3_close)) {}

  static Row current_row(sqlite3_stmt* statement) {
    Row found{Json::Type::object};
    for (int at = 0; at < TUNED_SQLITE(sqlite3_column_count)(statement); ++at) {
      Json& column = found.items.emplace_back();
      column.name = TUNED_SQLITE(sqlite3_column_name)(statement, at);
      const int type = TUNED_SQLITE(sqlite3_column_type)(statement, at);
      if (type == SQLITE_INTEGER)
        column.number = Value("", TUNED_SQLITE(sqlite3_column_int64)(statement, at));
      if (type == SQLITE_FLOAT)
        column.number = Value("", TUNED_SQLITE(sqlite3_column_double)(statement, at));
      if (const auto* text =
              type == SQLITE_TEXT ? TUNED_SQLITE(sqlite3_column_text)(statement, at) : nullptr)
        column.text.assign(text, text + TUNED_SQLITE(sqlite3_column_bytes)(statement, at));
    }
    return found;
  }

  Status recognise() {
    const Result<Row> facts =
        row("SELECT *, (SELECT count(*) FROM sqlite_master) AS tables "
            "FROM pragma_application_id, pragma_user_version, pragma_page_size");
    if (!facts) return facts.error();
    const auto fact = [&](const char* name) { return (*facts)[name].number.integer(); };
    sqlite3_file* file = nullptr;
    sqlite3_int64 size = 0;
    TUNED_SQLITE(sqlite3_file_control)(handle_.get(), "main", SQLITE_FCNTL_FILE_POINTER, &file);
    // SQLite itself notices only whole missing pages.
    if (!file || file->pMethods->xFileSize(file, &size) || size % fact("page_size"))
      return damaged();
    if (!fact("tables")) return fault("is empty; tune a kernel first");
    if (fact("application_id") != application_id)
      return fault("is another program's SQLite file; choose a tuning database");
    if (fact("user_version") > schema_version)
      return fault("has schema " + std::to_string(fact("user_version")) +
                   ", and these headers read up to " + std::to_string(schema_version) +
                   "; upgrade them");
    return Done{};
  }

  Error explain(int code) const {
    if (code == SQLITE_BUSY) return fault("is locked by another process; let it finish");
    if (code == SQLITE_NOTADB || code == SQLITE_CORRUPT) return damaged();
    if (TUNED_SQLITE(sqlite3_extended_errcode)(handle_.get()) == SQLITE_READONLY_ROLLBACK)
      return fault("holds a half-done commit, which a reader cannot undo; run `tune show` on it");
    if (code == SQLITE_READONLY)
      return fault("is in WAL mode, in which even a reader writes; copy it to a writable folder");
    return fault(std::string("cannot be read: ") + TUNED_SQLITE(sqlite3_errmsg)(handle_.get()));
  }
};

}  // namespace detail
}  // namespace tuned

#endif
