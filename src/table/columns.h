// A table's cells as values.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "table/column_values.h"
#include "table/profile.h"

namespace lamina {

// One way in which a file writes a category or a boolean, with any spaces around it.
struct WrittenForm {
  std::string text;
  int64_t count = 0;
  bool missing = false;
};

inline bool HasSpellings(ColumnKind kind) { return kind == CATEGORY || kind == TEXT; }

inline std::span<const double> AsSpan(const google::protobuf::RepeatedField<double>& numbers) {
  return {numbers.data(), static_cast<size_t>(numbers.size())};
}

struct Column {
  std::string name;
  ColumnKind kind = NUMBER;
  CellStyle style{};
  // For each row: a number, 0 or 1, a date in days, or an index into `spellings`. NaN if it is
  // missing.
  ColumnValues values{};
  std::vector<std::string> spellings{};
  std::vector<WrittenForm> written{};
};

struct ColumnRequest {
  int index;
  ColumnKind kind;
  CellStyle style;
  // A word where a number or a date belongs makes a bad row, and a word such as None is a label.
  bool required = false;
  bool binary = false;                        // Yes and no are the numbers 1 and 0.
  const FoundColumnProto* trained = nullptr;  // What a model knows of a feature.
};

// A word in a column of numbers or dates becomes a missing value, with a warning. A row that cannot
// be used, as one with an infinity, is added to the table's faults.
std::vector<Column> ReadColumns(Table& table, const std::vector<ColumnRequest>& requests,
                                const MissingCodes& codes);

// "t.csv: column 2 ("price")"
std::string PlaceOfColumn(const Table& table, int index);

// Throws Error, or warns, if a request's style is a guess that matters. `trained` may be null.
ColumnRequest RequestFor(const Table& table, int index, ColumnKind kind,
                         const ColumnProfile& profile, const TableProto& conf,
                         const FoundColumnProto* trained = nullptr);

// Requests for the columns that a model was trained on: by name, or by position if there is no
// header.
std::vector<ColumnRequest> MatchColumns(const Table& table, const TableProto& conf,
                                        const std::vector<ColumnProfile>& profiles,
                                        bool with_target);

}  // namespace lamina
