#include "data/csv_tokenizer.h"

#include <algorithm>

namespace lamina {

CsvTokenizer::CsvTokenizer(const Dialect& dialect)
    : quote_(dialect.quote), merges_(dialect.merges), trims_(dialect.trims) {
  classes_[' '] = classes_['\t'] = classes_['\r'] = kSpace;
  for (const uint8_t separator : dialect.separators) classes_.at(separator) = kSeparator;
  classes_['\n'] = kLineEnd;
}

CsvTokenizer::Row CsvTokenizer::Next(std::string_view text) {
  cells_.clear();
  quoted_.clear();
  if (!unescaped_.empty()) unescaped_.clear();
  Row row;
  for (size_t at = 0;; ++at) {
    const size_t start = at;
    while (ClassAt(text, at) == kSpace) ++at;
    if (at == text.size() || quote_ == 0 || text[at] != quote_ || !TakeQuoted(text, at, row)) {
      const size_t begin = trims_ ? at : start;
      while (ClassAt(text, at) < kSeparator) ++at;
      size_t end = at;
      while (end > begin && (trims_ ? ClassAt(text, end - 1) == kSpace : text[end - 1] == '\r'))
        --end;
      if (end > begin || !merges_) cells_.emplace_back(text.data() + begin, end - begin);
    }
    if (ClassAt(text, at) == kSeparator) continue;
    row.cells = cells_;
    row.quoted = quoted_;
    row.bytes = std::min(at + 1, text.size());
    return row;
  }
}

bool CsvTokenizer::TakeQuoted(std::string_view text, size_t& at, Row& row) {
  Row strict = row;
  if (!TakeQuoted(text, at, strict, false)) return TakeQuoted(text, at, row, true);
  row = strict;
  return true;
}

bool CsvTokenizer::TakeQuoted(std::string_view text, size_t& at, Row& row, bool backslashes) {
  std::string* joined = nullptr;
  for (size_t from = at + 1;;) {
    const size_t mark = text.find(quote_, from);
    size_t after = std::min(mark, text.size() - 1) + 1;
    const bool doubled = after < text.size() && text[after] == quote_;
    while (ClassAt(text, after) == kSpace) ++after;
    const bool closes = mark != std::string_view::npos && ClassAt(text, after) >= kSeparator;
    const std::string_view part = text.substr(from, mark - from);
    if (closes) {
      quoted_.push_back(cells_.size());
      cells_.push_back(joined == nullptr ? part : joined->append(part));
      row.lines += std::ranges::count(cells_.back(), '\n');
      at = after;
      return true;
    }
    // In \"" the first quote is escaped if the second can close the cell.
    const bool escaped = backslashes && mark != std::string_view::npos && part.ends_with('\\') &&
                         (!doubled || ClassAt(text, mark + 2) >= kSeparator);
    if (!doubled && !escaped) {
      row.unfinished = mark == std::string_view::npos;
      row.has_open_quote =
          row.unfinished || text.substr(at, mark - at).find('\n') != std::string_view::npos;
      return false;
    }
    if (joined == nullptr) joined = &unescaped_.emplace_back();
    joined->append(part.substr(0, part.size() - (escaped ? 1 : 0))) += quote_;
    from = mark + (escaped ? 1 : 2);
  }
}

}  // namespace lamina
