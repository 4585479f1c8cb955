#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct z_stream_s;  // NOLINT(readability-identifier-naming): it is zlib's.

namespace lamina {

inline bool IsGzip(std::string_view head) { return head.starts_with("\x1F\x8B"); }

// Unpacks a gzip file a piece at a time. It is a series of members, which zero bytes may follow.
// zlib's gzread would take those zeros for the end, and waits for more than a pipe has.
class GzipReader {
 public:
  GzipReader();

  // Adds what the next bytes of the file hold to `content`, until that is `most` bytes long.
  void Append(std::string_view packed, std::string& content, size_t most = SIZE_MAX);
  // Throws Error if the bytes so far end inside a member.
  void ExpectEnd() const;

 private:
  std::shared_ptr<z_stream_s> stream_;
  bool inside_member_ = false;
};

}  // namespace lamina
