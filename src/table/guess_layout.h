#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/csv_tokenizer.h"
#include "lamina/job.pb.h"
#include "table/extra_rows.h"

namespace lamina {

// Where a table's cells lie in its text.
struct TableLayout {
  Dialect dialect;
  size_t start = 0;         // The offset of the header, or else of the first row.
  int64_t title_lines = 0;  // The lines before `start`.
  bool header = false;
  bool row_names = false;                // The header has no cell for the first column.
  std::vector<std::string> first_row{};  // As wide as the table.
  ExtraRows extra_rows{};                // Under the first reading rules, it finds none.
};

// Guesses what `conf.format` leaves open, from the first rows and from the names that `conf` uses.
TableLayout GuessLayout(std::string_view text, const TableProto& conf);

// Without the # that numeric tools put before a header.
std::string_view Uncommented(std::string_view name);

}  // namespace lamina
