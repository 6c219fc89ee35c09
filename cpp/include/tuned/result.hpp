// Errors as values, so that the library works with exceptions switched off.
#ifndef TUNED_RESULT_HPP
#define TUNED_RESULT_HPP

#include <optional>
#include <string>
#include <utility>

#include "value.hpp"

namespace tuned {

// No export carries this file, and all of the library includes it.
static_assert(types_version == 5, "the exported header is of another version; export again");

struct Error {
  enum class Kind { input, database, build, launch };

  Kind kind = Kind::input;
  std::string message{};        // one line
  std::string log{};            // all that the OpenCL compiler said
  std::size_t group_limit = 0;  // the work-items that a built kernel allows, if a step wanted more
};

// True if it holds a value; only then may it be dereferenced.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return value_.has_value(); }
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }
  const Error& error() const { return error_; }

 private:
  std::optional<T> value_;
  Error error_;
};

struct Done {};
using Status = Result<Done>;

}  // namespace tuned

#endif
