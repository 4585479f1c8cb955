#include "formats/xlsx_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>

#include "base/ascii.h"
#include "table/csv_writer.h"

namespace lamina {
namespace {

constexpr double kSecondsInADay = 86'400;

std::string DateText(double days, bool counts_from_1904) {
  using namespace std::chrono_literals;
  const double seconds = std::round(days * kSecondsInADay * 1000) / 1000;
  const double whole = std::floor(seconds / kSecondsInADay);
  // Excel counts a 29 February 1900, as day 60.
  const std::chrono::sys_days start = counts_from_1904          ? 1904y / 1 / 1
                                      : whole > 0 && whole < 60 ? 1899y / 12 / 31
                                                                : 1899y / 12 / 30;
  const std::chrono::year_month_day date = start + std::chrono::days(static_cast<int>(whole));
  const double time = seconds - whole * kSecondsInADay;
  return fmt::format("{:04}-{:02}-{:02}{}", int{date.year()}, unsigned{date.month()},
                     unsigned{date.day()}, time > 0 ? ' ' + DurationText(time) : "");
}

}  // namespace

NumberFormat NumberFormat::Of(std::string_view code) {
  if (!code.empty() && code.find_first_not_of('0') == std::string_view::npos)
    return {kNumber, std::min<size_t>(code.size(), 32)};
  std::string symbols;  // Those of the first section, without its literal text and its colours.
  for (size_t at = 0; at < code.size() && code[at] != ';'; ++at) {
    const char c = code[at];
    if (c == '"' || c == '[') {
      const size_t end = std::min(code.find(c == '"' ? '"' : ']', at + 1), code.size());
      const std::string_view inside = code.substr(at + 1, end - at - 1);
      if (c == '[' && !inside.empty() && inside.find_first_not_of("hmsHMS") == std::string::npos)
        return {kDuration};
      at = end;
    } else if (c == '\\' || c == '_' || c == '*') {
      ++at;
    } else {
      symbols += ToLower(c);
    }
  }
  if (symbols.find_first_of("ymdhs") >=
      std::min(symbols.find_first_of("0#?"), symbols.find("general")))
    return {};
  const bool timed = symbols.find_first_of("hs") != std::string::npos;
  return {timed && symbols.find_first_of("yd") == std::string::npos ? kTimeOfDay : kDate};
}

// Those from 27 on, but for 45 to 47, are East Asian and Thai.
NumberFormat NumberFormat::BuiltIn(int id) {
  const auto within = [&](int first, int last) { return id >= first && id <= last; };
  if (id == 46) return {kDuration};
  if (within(18, 21) || within(32, 33) || within(45, 47)) return {kTimeOfDay};
  return {within(14, 22) || within(27, 36) || within(50, 58) || within(71, 81) ? kDate : kNumber};
}

std::string CellText(double number, const NumberFormat& format, bool counts_from_1904) {
  constexpr double kDaysToTheYear10000 = 2'958'466;
  if (format.kind == NumberFormat::kNumber || !(std::abs(number) < kDaysToTheYear10000)) {
    const bool padded = number >= 0 && number == std::floor(number) && format.digits > 1;
    return padded ? fmt::format("{:0{}.0f}", number, format.digits) : fmt::format("{}", number);
  }
  // A time format may hide a date, or whole days.
  constexpr double kLongestHiddenDuration = 366;
  const bool dated = format.kind == NumberFormat::kDate ||
                     (format.kind == NumberFormat::kTimeOfDay && number > kLongestHiddenDuration);
  return dated ? DateText(number, counts_from_1904) : DurationText(number * kSecondsInADay);
}

// Writers escape only control characters, and an underscore that would start an escape.
std::string UnescapedCell(std::string_view text) {
  constexpr size_t kLength = 7;
  std::string plain;
  for (size_t at = 0; (at = text.find("_x")) != std::string_view::npos;) {
    uint8_t code = 0;
    const char* digits = text.data() + at + 2;
    const bool escape =
        at + kLength <= text.size() && digits[4] == '_' && std::string_view(digits, 2) == "00" &&
        std::from_chars(digits + 2, digits + 4, code, 16).ptr == digits + 4 && code < 0x80;
    plain += text.substr(0, at);
    plain += escape ? static_cast<char>(code) : '_';
    text.remove_prefix(at + (escape ? kLength : 1));
  }
  return plain.append(text);
}

}  // namespace lamina
