// What a sample of a table's rows shows of each column.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "table/cells.h"
#include "table/table.h"

namespace lamina {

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

struct ColumnProfile {
  CellStyle style;
  // The rest count cells that are not missing.
  int64_t filled = 0;
  int64_t distinct = 0;
  int64_t numbers = 0;
  int64_t distinct_numbers = 0;
  int64_t whole_numbers = 0;
  int64_t padded_numbers = 0;  // Such as 00123.
  int64_t long_numbers = 0;    // Of over four characters.
  int64_t yeses = 0;
  int64_t noes = 0;
  int64_t dates = 0;
  int64_t phrases = 0;         // Of two words or more.
  int64_t sentences = 0;       // Of five or more.
  bool has_day_order = false;  // Not all its dates start with the year or name the month.
  bool counts_rows = true;     // It is the row's number, give or take a constant.
  std::string doubtful_number{},
      doubtful_date{};  // A cell that could mean two things, if nothing decided.
};

std::vector<ColumnProfile> Profile(const Table& table, const TableProto& conf);

// A kind, or else why the column is of no use.
struct Inference {
  std::optional<ColumnKind> kind;
  std::string why_not{};
};
Inference InferKind(const std::string& name, const ColumnProfile& profile);

}  // namespace lamina
