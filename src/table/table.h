#pragma once

#include <bitset>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "table/frame.h"
#include "table/guess_layout.h"
#include "table/other_formats.h"
#include "table/text_input.h"

namespace lamina {

// The rows of a delimited text file, all at once or a block at a time, or those of a Frame. Errors
// name the path.
class Table {
 public:
  static constexpr int64_t kWhole = INT64_MAX;

  // Reads the first block. With `keeps_empty_rows`, a line of nothing but separators is a row.
  Table(const std::string& path, const TableProto& conf, int64_t block_bytes = kWhole,
        bool keeps_empty_rows = false);
  // Replaces the rows by the next block's. Returns false if there is none.
  bool ReadMore();

  const std::string& path() const { return path_; }
  const TableLayout& layout() const { return layout_; }
  const std::string& encoding() const { return input_.encoding(); }
  bool encoding_is_guessed() const { return !input_.guessed_text().empty(); }
  // The names' row, and those below it that are no data.
  int header_rows() const { return header_rows_; }
  // Set if the file is not delimited text, and its rows were converted to that.
  const std::optional<OtherFormat>& other_format() const { return other_format_; }
  // Null unless the table is a Frame.
  const FrameColumn* typed(int column) const {
    return frame_ ? frame_->columns()[column].values.get() : nullptr;
  }
  // Each is unique and not empty: "column 3" if the file gives none.
  const std::vector<std::string>& names() const { return names_; }
  // By name, exact or else in any case and spacing; or by position from 1.
  std::optional<int> Find(const std::string& column) const;
  int Require(const std::string& column, std::string_view wanted_as) const;

  int64_t size() const { return frame_ ? frame_->size() : std::ssize(rows_); }
  int64_t LineOf(int64_t row) const { return frame_ ? row + 1 : rows_[row].line; }
  // At least as many as there are columns, unless the row has a fault.
  Cells CellsOf(int64_t row, CsvTokenizer& tokenizer) const {
    if (frame_) {
      return tokenizer.Gather(names_.size(), [&](size_t c, std::string& buffer) {
        return frame_->columns()[c].values->Text(row, buffer);
      });
    }
    return tokenizer.Next(std::string_view(text_).substr(rows_[row].offset)).cells;
  }

  // Null, unless the row has no quotes, a cell for each column, and a line feed at its end.
  const char* PlainText(int64_t row) const {
    return !frame_ && rows_[row].plain ? &text_[rows_[row].offset] : nullptr;
  }

  // The rows that cannot be used, and why.
  const std::map<int64_t, std::string>& faults() const { return faults_; }
  void AddFault(int64_t row, std::string why) { faults_.emplace(row, std::move(why)); }
  // Names them by line, in an Error or else in a warning that ends in `fate`.
  void ReportFaults(bool skip, std::string_view fate) const;

 private:
  struct Row {
    size_t offset;
    int64_t line : 63;
    bool plain : 1;
  };

  void Fetch();
  void NameColumns(const TableProto& conf);
  void SayPassedOver(const std::string& lines, const char* what, const char* flag) const;
  // Returns the offset after it.
  size_t SkipHeader(const TableFormatProto& given);
  void Index(size_t at);
  void CutFooter();
  // The length in bytes of the line at `at` if it is surely an ordinary row with no quotes, and
  // otherwise 0.
  size_t PlainRowAt(size_t at) const;
  bool RepeatsHeader(Cells cells) const;
  bool KeepsBlank(const CsvTokenizer::Row& row, size_t end) const;
  void Check(const CsvTokenizer::Row& row);

  std::string path_;
  int64_t block_bytes_;
  bool keeps_empty_rows_;
  int header_rows_ = 0;
  std::optional<int64_t> footer_rows_;  // If they were given.
  std::shared_ptr<const Frame> frame_;
  TextInput input_;
  std::string text_;
  std::optional<OtherFormat> other_format_;
  size_t indexed_ = 0;
  int64_t line_ = 1;  // At `indexed_`.
  TableLayout layout_;
  std::vector<std::string> names_;
  std::map<std::string, int> by_name_, by_key_;
  std::bitset<256> starts_name_;
  std::vector<Row> rows_;
  std::map<int64_t, std::string> faults_;
};

// "line 3", or "lines 3, 5, ..." with the first few.
std::string ListOfLines(std::span<const int64_t> lines);

}  // namespace lamina
