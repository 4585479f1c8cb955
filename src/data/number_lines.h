#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/file.h"

namespace lamina {

// A text file with a row of numbers on each line, and no header. A run of separators is one, and
// blank lines are passed over. Every error names the path, the line and the column.
class NumberLines {
 public:
  NumberLines(const std::filesystem::path& path, std::string separators);

  int64_t size() const { return std::ssize(lines_); }
  // From any thread. Each number fits fp32.
  std::vector<double> Read(int64_t index) const;
  std::string PlaceOf(int64_t index) const;

 private:
  struct Line {
    int64_t offset;
    int64_t bytes;
    int64_t number;
  };

  std::string path_;
  InputFile file_;
  std::string separators_;
  std::vector<Line> lines_;
};

}  // namespace lamina
