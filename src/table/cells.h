// What the text of one cell means.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lamina {

struct CellStyle {
  static constexpr char kAnyMark = 0;  // The other of "." and ",", a space, or an apostrophe.
  static constexpr char kNoMark = 1;

  char decimal = '.';
  char thousands = kAnyMark;
  bool day_first = false;
};

std::string_view Trimmed(std::string_view cell);

// Such as an empty cell, NA, null, ? and #DIV/0!.
bool IsSurelyMissing(std::string_view cell);
// Those, and words that could also be a label, such as None and -.
bool IsMissing(std::string_view cell);
// In lower case: all that those take for missing, and all that ParseBoolean takes for yes or for
// no.
std::span<const std::string_view> MissingWords();
std::span<const std::string_view> BooleanWords(bool truth);

// Also with a currency sign, a percent sign, or brackets for a minus; and a time of day, in hours.
// An infinity and an overflow give infinity, and NaN gives nothing.
std::optional<double> ParseNumber(std::string_view cell, const CellStyle& style);
std::optional<bool> ParseBoolean(std::string_view cell);
// In days since 1970 began, as written: a time zone is passed over.
std::optional<double> ParseDate(std::string_view cell, const CellStyle& style);

// The same for cells that differ only in case or spacing, or in how they write a whole number or a
// decimal mark.
std::string KeyOf(std::string_view cell);

// In quotes, on one line, and cut to a length that suits a message.
std::string Shown(std::string_view cell);

}  // namespace lamina
