#pragma once

#include <zlib.h>

#include <filesystem>
#include <memory>
#include <string>

#include "base/file.h"

namespace lamina {

// The text of a file or a pipe, gzipped or not, as UTF-8 and a piece at a time. Errors leave the
// path for the caller to add.
class TextInput {
 public:
  // "-" is standard input. If `encoding` is empty, it is guessed: UTF-16 or UTF-32 by their marks,
  // else UTF-8, else `likely`; or with none, each byte that is not UTF-8 as Windows' Latin-1.
  TextInput(const std::filesystem::path& path, std::string encoding, std::string likely);

  // Adds whole lines to `text`: about `bytes` of them, or what a pipe has for now. A carriage
  // return on its own becomes a line feed.
  void ReadInto(std::string& text, int64_t bytes);
  bool ended() const { return ended_; }
  const std::string& encoding() const { return encoding_; }

 private:
  void Fetch(std::string& into, int64_t bytes);
  void Inflate(std::string_view packed, std::string& into);
  void ChooseEncoding(std::string_view head);
  void Recode(std::string& text, size_t from);

  FileDescriptor fd_;
  int64_t size_ = 0;  // 0 for a pipe.
  std::shared_ptr<z_stream> inflater_;
  bool inside_member_ = false;
  std::string encoding_, likely_;
  std::shared_ptr<void> converter_;
  std::string undecoded_, last_line_;  // The starts of a character, and of a line.
  bool started_ = false;
  bool ended_ = false;
};

}  // namespace lamina
