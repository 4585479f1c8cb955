// A date is three numbers, or two and a month's English name, and then perhaps a time and a zone.
#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <utility>

#include "base/ascii.h"
#include "table/cells.h"

namespace lamina {
namespace {

bool IsLetter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

class DateReader {
 public:
  DateReader(std::string_view text, const CellStyle& style) : text_(text), style_(style) {}

  std::optional<Date> Read() && {
    if (!ReadParts()) return std::nullopt;
    const std::optional<std::chrono::year_month_day> day = Arrange();
    std::optional<double> hours = ReadTime();
    if (!day || !day->ok() || !hours) return std::nullopt;
    if (style_.utc_offset && date_.utc_offset)
      *hours += (*style_.utc_offset - *date_.utc_offset) / 60.0;
    date_.days =
        static_cast<double>(std::chrono::sys_days(*day).time_since_epoch().count()) + *hours / 24;
    return std::move(date_);
  }

 private:
  struct Part {
    int value = 0;
    size_t digits = 0;
  };

  std::string_view Take(bool (*wanted)(char)) {
    const std::string_view run =
        text_.substr(0, std::ranges::find_if_not(text_, wanted) - text_.begin());
    text_.remove_prefix(run.size());
    return run;
  }

  Part TakeNumber() {
    const std::string_view digits = Take(IsDigit);
    Part part{0, digits.size()};
    std::from_chars(digits.data(), digits.data() + digits.size(), part.value);
    return part;
  }

  std::string TakeWord() {
    std::string word(Take(IsLetter));
    for (char& c : word) c |= 0x20;
    return word;
  }

  bool Skip(char c) {
    const bool there = text_.starts_with(c);
    if (there) text_.remove_prefix(1);
    return there;
  }

  bool ReadParts() {
    while (!text_.empty() && count_ + (month_ > 0 ? 1 : 0) < 3) {
      if (IsDigit(text_[0])) {
        const Part part = parts_.at(count_++) = TakeNumber();
        if (part.digits == 8 && count_ == 1) {
          parts_ = {{{part.value / 10000, 4}, {part.value / 100 % 100, 2}, {part.value % 100, 2}}};
          count_ = 3;
          compact_ = true;
        }
      } else if (IsLetter(text_[0])) {
        if (!Understand(TakeWord())) return false;
      } else if (count_ + month_ > 0 || text_[0] == ',' || text_[0] == ' ') {
        if (std::string_view(" ,-/.").find(text_[0]) == std::string_view::npos) return false;
        dashes_ += text_[0] == '-' || text_[0] == '/' ? 1 : 0;
        dots_ += text_[0] == '.' ? 1 : 0;
        text_.remove_prefix(1);
      } else {
        return false;
      }
    }
    return month_ > 0 || dashes_ == count_ - 1 || dots_ == 2 || compact_;
  }

  bool Understand(const std::string& word) {
    constexpr std::array<std::string_view, 12> kMonths{
        "january", "february", "march",     "april",   "may",      "june",
        "july",    "august",   "september", "october", "november", "december"};
    constexpr std::array<std::string_view, 7> kDays{"monday", "tuesday",  "wednesday", "thursday",
                                                    "friday", "saturday", "sunday"};
    const auto begins = [&](std::string_view name) {
      return word.size() >= 3 && name.starts_with(word);
    };
    if (const auto* month = std::ranges::find_if(kMonths, begins); month != kMonths.end()) {
      month_leads_ = count_ == 0;
      return std::exchange(month_, static_cast<int>(month - kMonths.begin()) + 1) == 0;
    }
    return std::ranges::any_of(kDays, begins) ||
           (count_ > 0 && (word == "st" || word == "nd" || word == "rd" || word == "th"));
  }

  std::optional<std::chrono::year_month_day> Arrange() {
    const auto [a, b, c] = parts_;
    const Part first{1, 1};
    const Part named{month_, 1};
    const bool year_leads = a.digits == 4 || (style_.year_first && b.digits < 4 && c.digits < 4);
    if (month_ > 0 && count_ == 2) return year_leads ? Make(a, named, b) : Make(b, named, a);
    // A spreadsheet writes August 2021 as Aug-21, and the 21st of August as 21-Aug.
    const bool month_and_year =
        a.digits == 4 || (style_.rules >= 2 && month_leads_ && dashes_ == 1);
    if (month_ > 0 && count_ == 1 && month_and_year) return Make(a, named, first);
    if (month_ == 0 && count_ == 2 && dashes_ == 1 && a.digits == 4 && b.digits == 2)
      return Make(a, b, first);
    if (month_ == 0 && count_ == 2 && style_.rules >= 2 && b.value >= 1900 && b.value < 2100)
      return Make(b, a, first);
    if (count_ != 3) return std::nullopt;
    return year_leads ? Make(a, b, c) : style_.day_first ? Make(c, b, a) : Make(c, a, b);
  }

  std::optional<std::chrono::year_month_day> Make(Part year, Part month, Part day) {
    if ((year.digits != 2 && year.digits != 4) || month.digits > 2 || day.digits > 2)
      return std::nullopt;
    date_.short_year = year.digits == 2;
    date_.year = date_.short_year
                     ? style_.first_year + (year.value + 100 - style_.first_year % 100) % 100
                     : year.value;
    return std::chrono::year(date_.year) / month.value / day.value;
  }

  std::optional<double> ReadTime() {
    if (text_.empty()) return 0;
    if (Take([](char c) { return c == ' ' || c == 'T' || c == ','; }).empty()) return std::nullopt;
    Part hour = TakeNumber();
    if (hour.digits == 0 || hour.value > 24 || !(Skip(':') || Skip('.'))) return std::nullopt;
    const int minute = TakeNumber().value;
    const int second = Skip(':') || Skip('.') ? TakeNumber().value : 0;
    if (Skip('.') || Skip(',')) Take(IsDigit);
    Skip(' ');
    const std::string word = TakeWord();
    const bool half_day = word == "am" || word == "pm";
    if (half_day) hour.value = hour.value % 12 + (word == "pm" ? 12 : 0);
    const auto in_offset = [](char c) {
      return IsDigit(c) || c == '+' || c == '-' || c == ':' || c == ' ';
    };
    std::string_view offset = Take(in_offset);
    const std::string last_word = TakeWord();
    if (text_.starts_with('+') || text_.starts_with('-'))
      offset = Take(in_offset);                                      // As in "7:23 PM GMT+1".
    if (text_.starts_with('(') && text_.ends_with(')')) text_ = {};  // JavaScript names the zone.
    if (word.size() > 4 || last_word.size() > 4 || !text_.empty() || minute > 59 || second > 60)
      return std::nullopt;
    ReadZone(Trimmed(offset), half_day || word.empty() ? last_word : word);
    return hour.value + minute / 60.0 + second / 3600.0;
  }

  // An offset is +1, +01, +0100 or +01:00.
  void ReadZone(std::string_view offset, const std::string& name) {
    text_ = offset;
    if (const int sign = Skip('+') ? 1 : Skip('-') ? -1 : 0; sign != 0) {
      const Part first = TakeNumber();
      const int hours = first.digits > 2 ? first.value / 100 : first.value;
      const int minutes = Skip(':') ? TakeNumber().value : first.digits > 2 ? first.value % 100 : 0;
      if (hours < 24 && minutes < 60) date_.utc_offset = sign * (60 * hours + minutes);
    } else if (name == "z" || name == "utc" || name == "gmt") {
      date_.utc_offset = 0;
    } else if (name.size() > 2 && name.ends_with('t')) {
      for (const char c : name) date_.zone += ToUpper(c);
    }
  }

  std::string_view text_;
  const CellStyle& style_;
  Date date_;
  std::array<Part, 3> parts_{};
  int count_ = 0;
  int month_ = 0;  // If it is named.
  bool month_leads_ = false;
  int dashes_ = 0;
  int dots_ = 0;
  bool compact_ = false;  // As 20200131.
};

}  // namespace

std::optional<Date> ReadDate(std::string_view cell, const CellStyle& style) {
  return DateReader(Trimmed(cell), style).Read();
}

std::optional<double> ParseDate(std::string_view cell, const CellStyle& style) {
  const std::optional<Date> date = ReadDate(cell, style);
  return date ? std::optional(date->days) : std::nullopt;
}

}  // namespace lamina
