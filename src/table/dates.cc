// A date is three numbers, or two and a month's English name, and then perhaps a time.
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
  explicit DateReader(std::string_view text) : text_(text) {}

  std::optional<double> Read(bool day_first) {
    if (!ReadParts()) return std::nullopt;
    const std::optional<std::chrono::year_month_day> date = Arrange(day_first);
    const std::optional<double> hours = ReadTime();
    if (!date || !date->ok() || !hours) return std::nullopt;
    return static_cast<double>(std::chrono::sys_days(*date).time_since_epoch().count()) +
           *hours / 24;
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
      return std::exchange(month_, static_cast<int>(month - kMonths.begin()) + 1) == 0;
    }
    return std::ranges::any_of(kDays, begins) ||
           (count_ > 0 && (word == "st" || word == "nd" || word == "rd" || word == "th"));
  }

  std::optional<std::chrono::year_month_day> Arrange(bool day_first) const {
    const auto [a, b, c] = parts_;
    const Part first{1, 1};
    const Part named{month_, 1};
    if (month_ > 0 && count_ == 2) return a.digits == 4 ? Make(a, named, b) : Make(b, named, a);
    if (month_ > 0 && count_ == 1 && a.digits == 4) return Make(a, named, first);
    if (month_ == 0 && count_ == 2 && dashes_ == 1 && a.digits == 4 && b.digits == 2)
      return Make(a, b, first);
    if (count_ != 3) return std::nullopt;
    return a.digits == 4 ? Make(a, b, c) : day_first ? Make(c, b, a) : Make(c, a, b);
  }

  // A year of two digits lies in 1969 to 2068, as in POSIX.
  static std::optional<std::chrono::year_month_day> Make(Part year, Part month, Part day) {
    if ((year.digits != 2 && year.digits != 4) || month.digits > 2 || day.digits > 2)
      return std::nullopt;
    const int century = year.digits == 4 ? 0 : year.value < 69 ? 2000 : 1900;
    return std::chrono::year(century + year.value) / month.value / day.value;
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
    if (word == "am" || word == "pm") hour.value = hour.value % 12 + (word == "pm" ? 12 : 0);
    Take([](char c) { return IsDigit(c) || c == '+' || c == '-' || c == ':' || c == ' '; });
    if (word.size() > 4 || TakeWord().size() > 4 || !text_.empty() || minute > 59 || second > 60)
      return std::nullopt;
    return hour.value + minute / 60.0 + second / 3600.0;
  }

  std::string_view text_;
  std::array<Part, 3> parts_{};
  int count_ = 0;
  int month_ = 0;  // If it is named.
  int dashes_ = 0;
  int dots_ = 0;
  bool compact_ = false;  // As 20200131.
};

}  // namespace

std::optional<double> ParseDate(std::string_view cell, const CellStyle& style) {
  return DateReader(Trimmed(cell)).Read(style.day_first);
}

}  // namespace lamina
