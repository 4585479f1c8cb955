// What a sample of a table's rows shows of each column.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "table/cells.h"
#include "table/table.h"

namespace lamina {

// Fewer values than this show nothing by being all different, or in order.
inline constexpr int64_t kEnoughToJudge = 12;

// The texts and numbers that the user calls missing.
class MissingCodes {
 public:
  explicit MissingCodes(const TableProto& conf);
  bool Has(std::string_view cell) const;
  bool Has(double number) const { return std::ranges::count(numbers_, number) > 0; }
  const std::vector<double>& numbers() const { return numbers_; }

 private:
  std::vector<std::string> keys_;
  std::vector<double> numbers_;
};

struct DateSurvey {
  std::string short_year;          // A date with a year of two digits.
  bool may_be_year_first = false;  // Those dates would then lie much closer together.
  std::map<int, int64_t> offsets;  // How many have each offset from UTC.
  std::string zone;                // One that is named.
};

struct ColumnProfile {
  CellStyle style;
  std::vector<std::string> first_values{};
  std::string first_word{};  // The first that is no number.
  // A cell of each notation. A bare number counts only if it is above 1, and so no fraction.
  std::map<std::string, std::string> notations{};
  DateSurvey survey{};
  bool unit_leads = false;
  // Why its spellings or its words for missing seem to mean something, if they do.
  bool differs_only_in_case = false;
  std::string word_beside_blanks{};
  // The rest count cells that are not missing.
  int64_t filled = 0;
  int64_t distinct = 0;
  int64_t numbers = 0;
  int64_t distinct_numbers = 0;
  int64_t whole_numbers = 0;
  int64_t padded_numbers = 0;  // Such as 00123.
  int64_t long_numbers = 0;    // Of over four characters.
  int64_t with_unit = 0;
  int64_t yeses = 0;
  int64_t noes = 0;
  int64_t dates = 0;
  int64_t compact_dates = 0;            // Such as 20180108, which count as numbers too.
  int64_t phrases = 0;                  // Of two words or more.
  int64_t sentences = 0;                // Of five or more.
  bool too_long = false;                // Its numbers differ in more digits than fp64 has.
  bool has_day_order = false;           // Not all its dates start with the year or name the month.
  std::optional<double> counts_from{};  // If it goes up by one from row to row.
  std::string doubtful_number{},
      doubtful_date{};  // A cell that could mean two things, if nothing decided.
};

std::vector<ColumnProfile> Profile(const Table& table, const TableProto& conf);

}  // namespace lamina
