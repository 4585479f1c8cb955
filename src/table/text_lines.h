#pragma once

#include <string>
#include <vector>

#include "table/text_input.h"

namespace lamina {

// The lines of a text file or a pipe, a block at a time. Errors name the path.
class TextLines {
 public:
  // "-" is standard input. The encoding is as for TextInput.
  explicit TextLines(const std::string& path, const std::string& encoding = "");

  // About that many bytes of lines, without their ends. Nothing once the file has ended.
  std::vector<std::string> Next(int64_t bytes);
  const std::string& path() const { return path_; }

 private:
  std::string path_;
  TextInput input_;
  bool started_ = false;
};

}  // namespace lamina
