// The rows at a table's two ends that hold no data: below the names, units or a survey's
// questions; and after the last row, totals and notes.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "lamina/job.pb.h"
#include "table/row_sample.h"

namespace lamina {

class ExtraRows {
 public:
  ExtraRows() = default;
  // `rows` are the first below the names. A row with a category that `conf`'s model knows is data.
  ExtraRows(Sample rows, size_t width, const TableProto& conf);

  // How many of those rows belong to the header.
  int CountInHeader() const;
  // How many of `last_rows`, which run backwards from the end, are the footer.
  size_t CountInFooter(const std::vector<std::vector<std::string>>& last_rows) const;
  // The first in the file of those from `from` on that looks like a summary, although data follows
  // it.
  std::optional<size_t> FindSummary(const std::vector<std::vector<std::string>>& last_rows,
                                    size_t from) const;

 private:
  bool IsKnown(const std::string& cell) const;
  bool IsUnique(const std::vector<std::string>& cells) const;
  bool HoldsTotals(const std::vector<std::string>& cells) const;
  bool IsSummary(const std::vector<std::string>& cells) const;
  bool IsNote(const std::vector<std::string>& cells) const;

  Sample rows_;
  size_t width_ = 0;
  std::set<std::string> categories_;  // Their keys.
  bool trained_with_more_ = false;    // The training file's header had several rows.
};

}  // namespace lamina
