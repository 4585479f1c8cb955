#include "table/cells.h"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/ascii.h"
#include "base/unicode.h"

namespace lamina {
namespace {

using Words = std::initializer_list<std::string_view>;

bool EndsInDigit(std::string_view cell) { return !cell.empty() && IsDigit(cell.back()); }

bool IsAmong(std::string_view cell, std::span<const std::string_view> lower_case) {
  cell = Trimmed(cell);
  return std::ranges::any_of(lower_case, [&](std::string_view word) {
    return std::ranges::equal(cell, word, {}, ToLower);
  });
}

bool TakePrefix(std::string_view& text, Words prefixes) {
  const auto* found =
      std::ranges::find_if(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
  if (found != prefixes.end()) text.remove_prefix(found->size());
  return found != prefixes.end();
}

bool TakeSuffix(std::string_view& text, Words suffixes) {
  const auto* found =
      std::ranges::find_if(suffixes, [&](auto suffix) { return text.ends_with(suffix); });
  if (found != suffixes.end()) text = Trimmed(text.substr(0, text.size() - found->size()));
  return found != suffixes.end();
}

std::optional<double> ParsePlain(std::string_view text, char decimal) {
  double number = NAN;
  const char* end = text.data() + text.size();
  const fast_float::parse_options options(fast_float::chars_format::general, decimal);
  const bool whole =
      !text.empty() &&
      fast_float::from_chars_advanced(end - text.size(), end, number, options).ptr == end;
  return whole && !std::isnan(number) ? std::optional(number) : std::nullopt;
}

bool TakeMark(std::string_view& text, const CellStyle& style) {
  if (style.thousands == CellStyle::kNoMark) return false;
  if (style.thousands != CellStyle::kAnyMark && style.thousands != ' ')
    return TakePrefix(text, {{&style.thousands, 1}});
  return TakePrefix(text, {" ", "\u00A0", "\u202F", "\u2009"}) ||
         (style.thousands == CellStyle::kAnyMark &&
          TakePrefix(text, {style.decimal == '.' ? "," : ".", "'", "\u2019"}));
}

// The last group has three digits, and those before it three, or two as in India.
std::optional<double> ParseGrouped(std::string_view text, const CellStyle& style) {
  std::string digits;
  size_t group = 0;
  for (bool first = true; first || TakeMark(text, style); first = false) {
    group = std::ranges::find_if_not(text, IsDigit) - text.begin();
    if (group > 3 || group < (first ? 1 : 2) || (first && text[0] == '0')) return std::nullopt;
    digits += text.substr(0, group);
    text.remove_prefix(group);
  }
  if (group != 3 || (!text.empty() && text[0] != style.decimal)) return std::nullopt;
  return ParsePlain(digits.append(text), style.decimal);
}

std::optional<double> ParseHours(std::string_view text) {
  double hours = 0;
  for (const double unit : {1.0, 60.0, 3600.0}) {
    const std::string_view part = text.substr(0, text.find(':'));
    const std::optional<double> count =
        !part.empty() && IsDigit(part[0]) ? ParsePlain(part, '.') : std::nullopt;
    if (!count || (unit > 1 && (*count >= 60 || part.size() < 2))) break;
    hours += *count / unit;
    if (part.size() == text.size()) return hours;
    text.remove_prefix(part.size() + 1);
  }
  return std::nullopt;
}

// Python writes a duration as "2 days 05:45:19" or "1 day, 5:45:19". Its sign is that of the days.
std::optional<double> ParseDaysAndHours(std::string_view text) {
  const size_t at = text.find(" day");
  if (at == std::string_view::npos || text.find(':') == std::string_view::npos) return std::nullopt;
  const std::optional<double> days = ParsePlain(text.substr(0, at), '.');
  text.remove_prefix(at);
  TakePrefix(text, {" days +", " days, ", " days ", " day, "});
  const std::optional<double> hours = ParseHours(text);
  return days && hours ? std::optional(24 * *days + *hours) : std::nullopt;
}

const Words kCurrencies{"US$", "R$", "$", "\u20AC", "\u00A3", "\u00A5", "\u20B9"};

std::optional<double> ParseDecorated(std::string_view text, const CellStyle& style) {
  if (const std::optional<double> hours = ParseDaysAndHours(text)) return hours;
  const auto take_minus = [&] {
    return !TakePrefix(text, {"+"}) && TakePrefix(text, {"-", "\u2212"});
  };
  text = Trimmed(text);
  const bool bracketed = text.starts_with('(') && text.ends_with(')');
  if (bracketed) text = Trimmed(text.substr(1, text.size() - 2));
  bool negative = take_minus() || bracketed;
  if (TakePrefix(text, kCurrencies)) {
    text = Trimmed(text);
    negative = take_minus() || negative;
  }
  const bool percent = !TakeSuffix(text, kCurrencies) && TakeSuffix(text, {"%"});
  if (text.empty() || text[0] == '-') return std::nullopt;
  std::optional<double> number = ParsePlain(text, style.decimal);
  if (!number) number = ParseGrouped(text, style);
  if (!number && text.find(':') != std::string_view::npos) {
    const bool morning = TakeSuffix(text, {"AM", "am"});
    const bool evening = !morning && TakeSuffix(text, {"PM", "pm"});
    number = ParseHours(text);
    if (number && (morning || evening)) number = std::fmod(*number, 12) + (evening ? 12 : 0);
  }
  return number ? std::optional((negative ? -*number : *number) / (percent ? 100 : 1))
                : std::nullopt;
}

}  // namespace

std::string_view Trimmed(std::string_view cell) {
  const auto is_plain = [](char c) { return c > ' ' && c < 0x7F; };
  if (cell.empty() || (is_plain(cell.front()) && is_plain(cell.back()))) return cell;
  const Words spaces{" ", "\t", "\r", "\n", "\u00A0", "\u202F", "\uFEFF"};
  while (TakePrefix(cell, spaces)) {
  }
  for (const auto* space = spaces.begin(); space != spaces.end();) {
    const bool found = cell.ends_with(*space);
    if (found) cell.remove_suffix(space->size());
    space = found ? spaces.begin() : space + 1;
  }
  return cell;
}

std::span<const std::string_view> MissingWords() {
  static constexpr auto kWords = std::to_array<std::string_view>(
      {"none", "nil",  "missing", "(blank)", "-",     "--",    "\u2013", "\u2014",
       ".",    "..",   "...",     "",        "na",    "n/a",   "n.a.",   "nan",
       "-nan", "null", "(null)",  "?",       "<na>",  "nat",   "\\n",    "#n/a",
       "#na",  "#nv",  "#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"});
  return kWords;
}

// The missing words that come before the empty one in the list could also be labels.
bool IsSurelyMissing(std::string_view cell) {
  return !EndsInDigit(cell) &&
         IsAmong(cell, {std::ranges::find(MissingWords(), ""), MissingWords().end()});
}
bool IsMissing(std::string_view cell) {
  return !EndsInDigit(cell) && IsAmong(cell, MissingWords());
}

std::span<const std::string_view> BooleanWords(bool truth) {
  static constexpr auto kYes = std::to_array<std::string_view>(
      {"true", "t", "yes", "y", "on", "1", "1.0", "wahr", "ja", "vrai", "oui"});
  static constexpr auto kNo = std::to_array<std::string_view>(
      {"false", "f", "no", "n", "off", "0", "0.0", "falsch", "nein", "faux", "non"});
  return truth ? kYes : kNo;
}

std::optional<double> ParseNumber(std::string_view cell, const CellStyle& style) {
  if (const std::optional<double> number = ParsePlain(cell, style.decimal)) return number;
  if (style.unit.empty()) return ParseDecorated(cell, style);
  const Quantity quantity = SplitUnit(cell);
  return ParseDecorated(Singular(quantity.unit) == Singular(style.unit) ? quantity.number : cell,
                        style);
}

std::string_view NotationOf(std::string_view number) {
  for (const std::string_view sign : kCurrencies) {
    if (number.find(sign) != std::string_view::npos) return sign == "US$" ? "$" : sign;
  }
  if (number.find('%') != std::string_view::npos) return "%";
  const auto colons = std::ranges::count(number, ':');
  return colons > 1 ? "h:mm:ss" : colons == 1 && ParseHours(number) >= 24 ? "mm:ss" : "";
}

Quantity SplitUnit(std::string_view cell) {
  constexpr size_t kLongestUnit = 24;
  constexpr std::string_view kDigits = "0123456789";
  constexpr std::string_view kInNumbers = "0123456789.,' eE+-\u00A0\u202F";
  cell = Trimmed(cell);
  const size_t first = cell.find_first_of(kDigits);
  if (first == std::string_view::npos) return {};
  const size_t end = cell.find_last_of(kDigits, cell.find_first_not_of(kInNumbers, first)) + 1;
  const size_t space = cell.rfind(' ', first);
  Quantity quantity{cell.substr(0, end), Trimmed(cell.substr(end))};
  if (end == cell.size() && space != std::string_view::npos && IsLower(ToLower(cell[0])))
    quantity = {cell.substr(space + 1), Trimmed(cell.substr(0, space)), true};
  // Those marks join the parts of a name, as in 12.jpg.
  const bool plausible =
      !quantity.unit.empty() && quantity.unit.size() <= kLongestUnit &&
      std::string_view(".,:_-@").find(quantity.unit[0]) == std::string_view::npos;
  return plausible ? quantity : Quantity{};
}

std::string_view Singular(std::string_view unit) {
  return unit.substr(0, unit.size() - (unit.size() > 2 && unit.ends_with('s') ? 1 : 0));
}

std::optional<bool> ParseBoolean(std::string_view cell) {
  if (IsAmong(cell, BooleanWords(true))) return true;
  if (IsAmong(cell, BooleanWords(false))) return false;
  return std::nullopt;
}

std::string KeyOf(std::string_view cell) {
  constexpr size_t kExactDigits = 15;
  std::string key = FoldCaseAndSpace(cell);
  const auto is_numeric = [](char c) { return IsDigit(c) || c == '.' || c == ',' || c == '-'; };
  if (key.size() > kExactDigits || !std::ranges::all_of(key, is_numeric) || key.ends_with('.'))
    return key;
  const std::optional<double> number =
      ParsePlain(key, key.find(',') == std::string::npos ? '.' : ',');
  if (!number) return key;
  std::ranges::replace(key, ',', '.');
  return *number == std::floor(*number) ? fmt::format("{}", *number + 0.0) : key;
}

std::string Shown(std::string_view cell) {
  constexpr size_t kLongest = 48;
  size_t end = std::min(cell.size(), kLongest);
  while (end < cell.size() && (cell[end] & 0xC0) == 0x80) ++end;
  std::string text(cell.substr(0, end));
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return fmt::format("\"{}{}\"", text, end < cell.size() ? "..." : "");
}

}  // namespace lamina
