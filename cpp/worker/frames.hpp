// The counterpart of tuner/measure/protocol.py, and the little JSON that replies need.
#ifndef WORKER_FRAMES_HPP
#define WORKER_FRAMES_HPP

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <stdexcept>
#include <tuned/json.hpp>

namespace worker {

using tuned::detail::Json;
using Blobs = std::vector<std::string>;
using Members = std::vector<std::pair<std::string, std::string>>;  // each value is JSON text

inline constexpr int protocol_version = 3;
inline constexpr std::string_view magic = "OCLT";
inline constexpr std::size_t max_header_bytes = 64 << 20, chunk_bytes = 1 << 20;
inline constexpr long long max_blob_bytes = 1LL << 36;

struct Request {
  Json header;
  Blobs blobs;
};

struct Reply {
  Members header{};
  Blobs blobs{};
};

inline std::size_t size_of(const Json& json) {
  return static_cast<std::size_t>(json.number.integer());
}

inline bool is_null(const Json& json) { return json.type == Json::Type::null; }

inline std::string json_text(std::string_view text) {
  std::string quoted = "\"";
  for (char c : text) {
    char escape[8] = {c};
    if (c == '"' || c == '\\' || static_cast<unsigned char>(c) < ' ')
      std::snprintf(escape, sizeof escape, "\\u%04x", static_cast<unsigned char>(c));
    quoted += escape;
  }
  return quoted + '"';
}

template <class Number>
std::string json_number(Number number) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());  // a driver may have set another
  stream.precision(17);
  stream << number;
  return stream.str();
}

inline std::string json_array(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text.append(!text.empty(), ',').append(item);
  return "[" + text + "]";
}

inline std::string json_object(const Members& members) {
  std::string text;
  for (const auto& [name, value] : members)
    text.append(!text.empty(), ',').append(json_text(name) + ":" + value);
  return "{" + text + "}";
}

// All of a frame but its blobs.
inline std::string frame_start(const Reply& reply) {
  std::vector<std::string> sizes;
  for (const std::string& blob : reply.blobs) sizes.push_back(json_number(blob.size()));
  Members members = reply.header;
  members.emplace_back("blobs", json_array(sizes));
  const std::string header = json_object(members);
  std::string start(magic);
  for (int shift = 0; shift < 32; shift += 8) start += static_cast<char>(header.size() >> shift);
  return start + header;
}

// Safe in a signal handler.
inline bool write_all(int file, std::string_view data) {
  while (!data.empty()) {
    const auto size = static_cast<unsigned>((std::min)(data.size(), chunk_bytes));
    const auto written = write(file, data.data(), size);
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) data.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

// Shorter only at the end of the input. Memory grows with what arrives, not with what is claimed.
inline std::string read_up_to(int file, unsigned long long size) {
  std::string data;
  while (data.size() < size) {
    const std::size_t had = data.size();
    const auto more = static_cast<unsigned>(std::min<unsigned long long>(size - had, 1 << 16));
    data.resize(had + more);
    const auto got = read(file, &data[had], more);
    const bool ended = got == 0 || (got < 0 && errno != EINTR);
    data.resize(had + static_cast<std::size_t>(got > 0 ? got : 0));
    if (ended) break;
  }
  return data;
}

// Nothing if the input ends between frames; throws if it holds anything but a frame.
inline std::optional<Request> read_request(int file) {
  const auto exactly = [&](unsigned long long size) {
    std::string data = read_up_to(file, size);
    if (data.size() < size) throw std::runtime_error("the input ended in the middle of a frame");
    return data;
  };
  std::string start = read_up_to(file, 1);
  if (start.empty()) return std::nullopt;
  start += exactly(7);
  if (start.substr(0, 4) != magic) throw std::runtime_error("the input is not a frame");
  std::size_t length = 0;
  for (std::size_t at = 7; at >= 4; --at)
    length = length << 8 | static_cast<unsigned char>(start[at]);
  if (length > max_header_bytes) throw std::runtime_error("a frame is over the size limit");
  std::optional<Json> header = tuned::detail::JsonReader::parse(exactly(length));
  if (!header || (*header)["blobs"].type != Json::Type::array)
    throw std::runtime_error("a frame is malformed");
  Request request{std::move(*header), {}};
  for (const Json& size : request.header["blobs"].items) {
    if (!(size.number.number >= 0 && size.number.number <= max_blob_bytes))
      throw std::runtime_error("a frame is over the size limit");
    request.blobs.push_back(exactly(static_cast<unsigned long long>(size.number.integer())));
  }
  return request;
}

}  // namespace worker

#endif
