#include "table/row_sample.h"

#include <algorithm>
#include <set>

#include "base/unicode.h"
#include "table/cells.h"

namespace lamina {

Sample FirstRows(std::string_view text, size_t start, const Dialect& dialect) {
  constexpr size_t kMostRows = 400;
  constexpr size_t kMostCells = 200'000;
  CsvTokenizer tokenizer(dialect);
  Sample sample;
  size_t cells = 0;
  for (size_t at = start; at < text.size() && sample.size() < kMostRows &&
                          (cells < kMostCells || sample.size() < 5);) {
    const CsvTokenizer::Row row = tokenizer.Next(text.substr(at));
    if (row.unfinished && sample.size() > 1) break;
    const Cells kept = row.cells.first(std::min(row.cells.size(), kMostColumns + 1));
    if (!IsBlank(row.cells)) {
      sample.push_back({{kept.begin(), kept.end()},
                        {row.quoted.begin(), std::ranges::lower_bound(row.quoted, kept.size())},
                        at});
      cells += row.cells.size();
    }
    at += row.bytes;
  }
  return sample;
}

bool IsBlank(Cells cells) {
  return std::ranges::all_of(cells, [](std::string_view cell) { return Trimmed(cell).empty(); });
}

std::optional<double> NumberIn(std::string_view cell) {
  const std::optional<double> number = ParseNumber(cell, {'.'});
  return number ? number : ParseNumber(cell, {','});
}

bool IsNumber(std::string_view cell) { return NumberIn(cell).has_value(); }

bool IsValue(std::string_view cell) {
  return IsNumber(cell) || ParseDate(cell, {}) || ParseDate(cell, {.day_first = true});
}

Contrast Compare(const std::vector<std::string>& cells, std::span<const SampleRow> others) {
  // The row may be a header that comes again, where files were joined.
  const auto same = [](const std::string& a, const std::string& b) {
    return a == b || (a.starts_with(kByteOrderMark) && a.size() > b.size());
  };
  std::vector<const SampleRow*> body;
  for (const SampleRow& row : others) {
    if (!std::ranges::equal(row.cells, cells, same)) body.push_back(&row);
  }
  Contrast contrast;
  for (size_t c = 0; c < cells.size(); ++c) {
    if (IsMissing(cells[c])) continue;
    ++contrast.filled;
    if (IsValue(cells[c])) {
      contrast.values.push_back(
          ParseNumber(cells[c], {}).value_or(ParseDate(cells[c], {}).value_or(0)));
      continue;
    }
    int filled = 0;
    int values = 0;
    std::set<std::string_view> distinct;
    for (const SampleRow* row : body) {
      if (c >= row->cells.size() || IsMissing(row->cells[c])) continue;
      ++filled;
      values += IsValue(row->cells[c]) ? 1 : 0;
      distinct.insert(row->cells[c]);
    }
    if (2 * values > filled) {
      ++contrast.words_over_values;
    } else if (distinct.contains(cells[c])) {
      ++contrast.recurring;
    } else if (4 * std::ssize(distinct) <= filled) {
      ++contrast.unique_among_repeats;
    }
  }
  return contrast;
}

bool LooksLikeTitle(Cells cells, size_t width) {
  const auto filled =
      static_cast<size_t>(std::ranges::count_if(cells, std::not_fn(&std::string_view::empty)));
  if (width < 2 || IsValue(cells[0])) return false;
  return cells.size() < width ? 2 * cells.size() <= width
         : filled == 1        ? !cells[0].empty()
                              : 4 * filled <= width && filled <= 2;
}

bool IsRuler(Cells cells) {
  const auto is_drawn = [](std::string_view cell) {
    return cell.find_first_not_of("-=_+:| ") == std::string_view::npos;
  };
  const auto is_long = [](std::string_view cell) { return cell.size() > 2; };
  return std::ranges::all_of(cells, is_drawn) && std::ranges::any_of(cells, is_long);
}

}  // namespace lamina
