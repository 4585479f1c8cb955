// What the text of one cell means.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lamina {

// The version of the rules for reading tables. A model records the one that it was trained under,
// and reads by it ever after. Version 2 added units, UTC offsets, dates such as Aug-21, headers of
// several rows, footers, and numbers beyond fp32.
inline constexpr int kReadingRules = 2;

// How a column writes its values. The defaults are those of the first rules.
struct CellStyle {
  // Whichever of "." and "," is not the decimal mark, a space, or an apostrophe.
  static constexpr char kAnyMark = 0;
  static constexpr char kNoMark = 1;

  char decimal = '.';
  char thousands = kAnyMark;
  bool day_first = false;
  bool year_first = false;
  int first_year = 1969;            // Of the hundred in which a year of two digits lies.
  std::optional<int> utc_offset{};  // In minutes. Without one, times are taken as written.
  std::string unit{};
  std::string notation{};       // The first that it has; see NotationOf. It changes no reading.
  bool exact_spelling = false;  // Case and spacing tell categories apart.
  bool only_empty_is_missing = false;
  int rules = 1;

  bool operator==(const CellStyle&) const = default;
};

std::string_view Trimmed(std::string_view cell);

// Such as an empty cell, NA, null, ? and #DIV/0!.
bool IsSurelyMissing(std::string_view cell);
// Those cells, and words that could also be a label, such as None and -.
bool IsMissing(std::string_view cell);
inline bool CountsAsMissing(std::string_view cell, const CellStyle& style) {
  return style.only_empty_is_missing ? Trimmed(cell).empty() : IsMissing(cell);
}
// The words that those functions treat as missing, and those that ParseBoolean reads as yes or as
// no, in lower case.
std::span<const std::string_view> MissingWords();
std::span<const std::string_view> BooleanWords(bool truth);

// It also accepts the style's unit, a currency sign, a percent sign, brackets for a minus, and a
// time of day, which it gives in hours. An infinity or an overflow gives infinity, and NaN gives
// nothing.
std::optional<double> ParseNumber(std::string_view cell, const CellStyle& style);
std::optional<bool> ParseBoolean(std::string_view cell);

// What a number is written with that affects its meaning: a currency sign, "%", "h:mm:ss", or
// "mm:ss" for two parts that are no time of day. Otherwise it is empty.
std::string_view NotationOf(std::string_view number);

// The parts of a cell such as "83.6 bhp" or "Rs. 500". The unit is empty if there is none.
struct Quantity {
  std::string_view number{};
  std::string_view unit{};
  bool unit_leads = false;
};
Quantity SplitUnit(std::string_view cell);
// Without the s of a plural.
std::string_view Singular(std::string_view unit);

struct Date {
  double days = 0;  // Since the start of 1970.
  int year = 0;
  bool short_year = false;          // It was written with two digits.
  std::optional<int> utc_offset{};  // As written, in minutes.
  std::string zone{};               // A name such as EST, which does not tell the offset.
};
std::optional<Date> ReadDate(std::string_view cell, const CellStyle& style);
// Its days alone.
std::optional<double> ParseDate(std::string_view cell, const CellStyle& style);

// A key that is equal for cells that differ only in case or spacing, or in how they write a whole
// number or a decimal mark.
std::string KeyOf(std::string_view cell);

// In quotes, on one line, and cut to a length that suits a message.
std::string Shown(std::string_view cell);

}  // namespace lamina
