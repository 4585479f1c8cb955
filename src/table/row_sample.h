// A table's first rows, and how another row compares with them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/csv_tokenizer.h"

namespace lamina {

inline constexpr size_t kMostColumns = 100'000;

struct SampleRow {
  std::vector<std::string> cells;
  std::vector<size_t> quoted;  // Which of them were in quotes.
  size_t offset;
};
using Sample = std::vector<SampleRow>;

// The rows from `start` on that are not blank. It stops at a quoted cell that `text` cuts short.
Sample FirstRows(std::string_view text, size_t start, const Dialect& dialect);

bool IsBlank(Cells cells);
// The cell's number, whether its decimal mark is a point or a comma.
std::optional<double> NumberIn(std::string_view cell);
bool IsNumber(std::string_view cell);
// A number or a date, in any style.
bool IsValue(std::string_view cell);

// A row's cells, counted by how they compare with their columns in the other rows.
struct Contrast {
  std::vector<double> values;  // The numbers and dates.
  int words_over_values = 0;
  int recurring = 0;
  int unique_among_repeats = 0;
  int filled = 0;  // All that are not missing.
};
Contrast Compare(const std::vector<std::string>& cells, std::span<const SampleRow> others);

// Whether a row that is not blank is too empty to be one of the table's.
bool LooksLikeTitle(Cells cells, size_t width);
// Whether it is a line such as -----+-----.
bool IsRuler(Cells cells);

}  // namespace lamina
