#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/file.h"
#include "base/unicode.h"
#include "data/gzip_reader.h"

namespace lamina {

// The text of a file or a pipe, gzipped or not, as UTF-8 and a piece at a time. Errors leave the
// path for the caller to add.
class TextInput {
 public:
  // "-" is standard input. If `encoding` is empty, it is that of a byte-order mark, or else UTF-8.
  // Text that is not UTF-8 is in the encoding that was named in training, `trained`, or else in
  // Windows-1252.
  TextInput(const std::filesystem::path& path, std::string encoding, std::string trained);
  TextInput() : ended_(true) {}  // Has no text.

  // Adds whole lines to `text`: about `bytes` of them, or what a pipe has for now. A carriage
  // return on its own becomes a line feed.
  void ReadInto(std::string& text, int64_t bytes);
  bool ended() const { return ended_; }
  void Close() { ended_ = true; }
  const std::string& encoding() const { return encoding_; }
  // The first text that was taken for Windows-1252, if any was.
  const std::string& guessed_text() const { return guessed_text_; }

 private:
  void Fetch(std::string& into, int64_t bytes);
  void ChooseEncoding(std::string_view head);
  void Recode(std::string& text, size_t from);
  void MendAsWindows1252(std::string& text, size_t from);

  FileDescriptor fd_;
  int64_t size_ = 0;  // 0 for a pipe.
  std::optional<GzipReader> gzip_;
  std::string encoding_, trained_, guessed_text_;
  std::optional<Recoder> recoder_;
  std::string undecoded_, last_line_;  // The starts of a character, and of a line.
  bool started_ = false;
  bool ended_ = false;
};

}  // namespace lamina
