// What the text of one cell means.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lamina {

struct CellStyle {
  // Whichever of "." and "," is not the decimal mark, a space, or an apostrophe.
  static constexpr char kAnyMark = 0;
  static constexpr char kNoMark = 1;

  char decimal = '.';
  char thousands = kAnyMark;
  bool day_first = false;
};

std::string_view Trimmed(std::string_view cell);

// Such as an empty cell, NA, null, ? and #DIV/0!.
bool IsSurelyMissing(std::string_view cell);
// Those cells, and words that could also be a label, such as None and -.
bool IsMissing(std::string_view cell);
// The words that those functions treat as missing, and those that ParseBoolean reads as yes or as
// no, in lower case.
std::span<const std::string_view> MissingWords();
std::span<const std::string_view> BooleanWords(bool truth);

// It also accepts a currency sign, a percent sign, brackets for a minus, and a time of day, which
// it gives in hours. An infinity or an overflow gives infinity, and NaN gives nothing.
std::optional<double> ParseNumber(std::string_view cell, const CellStyle& style);
std::optional<bool> ParseBoolean(std::string_view cell);
// Returns the days since the start of 1970, as written: a time zone is ignored.
std::optional<double> ParseDate(std::string_view cell, const CellStyle& style);

// A key that is equal for cells that differ only in case or spacing, or in how they write a whole
// number or a decimal mark.
std::string KeyOf(std::string_view cell);

// In quotes, on one line, and cut to a length that suits a message.
std::string Shown(std::string_view cell);

}  // namespace lamina
