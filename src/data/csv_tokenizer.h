#pragma once

#include <array>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lamina {

struct Dialect {
  std::string separators = ",";  // Each of them ends a cell.
  char quote = '"';              // 0 for none.
  bool merges = false;           // A run of separators is one, and none is needed at a line's ends.
  bool trims = true;             // Spaces around a cell that has no quotes are dropped.
};

using Cells = std::span<const std::string_view>;

// Cuts text into rows of cells, by RFC 4180. A quote means something only at a cell's start and
// end. In a cell that makes no sense otherwise, a backslash escapes one.
class CsvTokenizer {
 public:
  struct Row {
    Cells cells;                     // They last until the next call.
    std::span<const size_t> quoted;  // Which of them were in quotes.
    size_t bytes = 0;
    int64_t lines = 1;
    bool has_open_quote = false;  // It then ends at its first line's end.
    bool unfinished = false;      // More text might close that quote.
  };

  explicit CsvTokenizer(const Dialect& dialect);

  // The row that `text` starts with.
  Row Next(std::string_view text);
  // A row that needs no cutting. `cell(i, buffer)` gives each cell, for which it may use `buffer`.
  template <class Cell>
  Cells Gather(size_t count, const Cell& cell) {
    unescaped_.resize(count);
    cells_.resize(count);
    for (size_t i = 0; i < count; ++i) cells_[i] = cell(i, unescaped_[i]);
    return cells_;
  }

 private:
  enum Class : uint8_t { kPlain, kSpace, kSeparator, kLineEnd };

  Class ClassAt(std::string_view text, size_t at) const {
    return at < text.size() ? classes_[static_cast<uint8_t>(text[at])] : kLineEnd;
  }
  // If a whole quoted cell starts at `at`, adds it and moves past it.
  bool TakeQuoted(std::string_view text, size_t& at, Row& row);
  bool TakeQuoted(std::string_view text, size_t& at, Row& row, bool backslashes);

  std::array<Class, 256> classes_{};
  char quote_;
  bool merges_;
  bool trims_;
  std::vector<std::string_view> cells_;
  std::vector<size_t> quoted_;
  std::deque<std::string> unescaped_;
};

}  // namespace lamina
