// A table's cells as values.
#pragma once

#include <string>
#include <vector>

#include "table/profile.h"

namespace lamina {

struct Column {
  std::string name;
  ColumnKind kind = NUMBER;
  CellStyle style{};
  // For each row: a number, 0 or 1, a date in days, or an index into `spellings`. NaN if it is
  // missing.
  std::vector<double> values{};
  std::vector<std::string> spellings{};
};

struct ColumnRequest {
  int index;
  ColumnKind kind;
  CellStyle style;
  bool required = false;  // A row with no value here is a bad row.
  bool exact = false;     // Of such a column of labels, only an empty cell is missing.
  bool binary = false;    // Yes and no are the numbers 1 and 0.
};

// A word in a column of numbers or dates becomes a missing value, with a warning. A row that cannot
// be used, as one with an infinity, is added to the table's faults.
std::vector<Column> ReadColumns(Table& table, const std::vector<ColumnRequest>& requests,
                                const MissingCodes& codes);

// Throws Error, or warns, if a request's style is a guess that matters.
ColumnRequest RequestFor(const Table& table, int index, ColumnKind kind,
                         const ColumnProfile& profile);

// Requests for the columns that a model was trained on: by name, or by position if there is no
// header.
std::vector<ColumnRequest> MatchColumns(const Table& table, const TableProto& conf,
                                        const std::vector<ColumnProfile>& profiles,
                                        bool with_target);

}  // namespace lamina
