#pragma once

#include "cli/command.h"
#include "lamina/job.pb.h"

namespace lamina::cli {

// The flags that say how to read a table's file.
class TableFlags {
 public:
  void Declare(Arguments& arguments);
  TableProto Settings() const;

 private:
  std::string sheet_;
  std::vector<std::string> missing_;
  bool skip_bad_rows_ = false;
  bool ignore_offsets_ = false;
  std::string header_rows_, footer_rows_, first_year_;
  std::string encoding_, separator_, quote_, decimal_, thousands_, header_, skip_lines_, dates_;
};

// Whether a flag's value is the first of its two choices. Throws Error if it is neither.
bool IsFirstChoice(const char* flag, const std::string& value, const char* first,
                   const char* second);

}  // namespace lamina::cli
