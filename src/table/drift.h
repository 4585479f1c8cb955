#pragma once

#include <span>
#include <string>
#include <vector>

#include "table/columns.h"

namespace lamina {

// Compares new rows with what was found in the training rows. It looks for a column that is mostly
// empty, categories that the model does not know, and numbers far outside the training range.
class DriftCheck {
 public:
  // `found` must outlast it.
  explicit DriftCheck(const TableFindingsProto& found);

  // Takes the rows a block at a time. `columns` has each of `found`'s, under its name.
  void Add(std::span<const Column> columns);
  // Warns of each column that has drifted.
  void Report(const std::string& path) const;

 private:
  struct Counts {
    int64_t missing = 0;
    int64_t unknown = 0;
    std::string first_unknown{};
    int64_t far = 0;
    int64_t outside = 0;  // Farther than any training row can have been.
    double farthest = 0;
    double farthest_z = 0;
  };

  // What to say of one column. Empty if it is as in training.
  std::string DriftOf(const FoundColumnProto& column, const Counts& counts) const;

  const TableFindingsProto* found_;
  double largest_z_;  // That a training row can have had.
  std::vector<Counts> counts_;
  int64_t rows_ = 0;
};

}  // namespace lamina
