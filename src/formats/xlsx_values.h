// How a workbook stores its values. Dates and times are numbers of days, which only a cell's number
// format tells from other numbers.
#pragma once

#include <string>
#include <string_view>

namespace lamina {

struct NumberFormat {
  enum Kind { kNumber, kDate, kTimeOfDay, kDuration };

  // From a code such as "dd/mm/yyyy" or "#,##0.00".
  static NumberFormat Of(std::string_view code);
  // One of those that a file need not spell out.
  static NumberFormat BuiltIn(int id);

  Kind kind = kNumber;
  size_t digits = 0;  // The width to which a code such as "00000" pads.
};

// With all the digits that the number has. A date is written as in ISO 8601.
std::string CellText(double number, const NumberFormat& format, bool counts_from_1904);

// Undoes the escapes of the form _x000D_.
std::string UnescapedCell(std::string_view text);

}  // namespace lamina
