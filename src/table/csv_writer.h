#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace lamina {

// Writes a table of another format as CSV, so that one set of rules reads them all.
class CsvWriter {
 public:
  // `file_bytes` is the size of the file that the table comes from, which limits that of the text.
  CsvWriter(int64_t file_bytes, char decimal_mark);

  // A cell that the file holds as text.
  void Add(std::string_view cell);
  // A cell that the file holds as a number, which is given with a decimal point.
  void AddNumber(std::string_view cell);
  void AddBoolean(bool truth) { Add(truth ? "True" : "False"); }
  void EndRow();
  // A line that is no row.
  void AddBlankLine() { text_ += '\n'; }
  void Clear() { text_.clear(); }

  // The bytes to which the table may unpack. RequireRoom throws Error at more.
  int64_t limit() const { return std::min(memory_limit_, ratio_limit_); }
  void RequireRoom(int64_t bytes) const;
  // The file's own numbers say nothing of the marks in its text. This is a text such as "1,234",
  // from a column in which no other text shows what the mark means. It is empty if there is none.
  std::string DoubtfulText() const;

  std::string Take() && { return std::move(text_); }

 private:
  void Write(std::string_view cell);

  int64_t memory_limit_;
  int64_t ratio_limit_;
  char decimal_mark_;
  std::string text_;
  size_t column_ = 0;
  std::map<size_t, std::string> doubtful_;  // By column. Empty once a cell has settled it.
};

// "26:05:00", which is read as hours. It is rounded to milliseconds.
std::string DurationText(double seconds);

}  // namespace lamina
