// A table's targets and row weights, as a net's labels.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lamina/blob.h"
#include "table/table_data.h"

namespace lamina {

std::vector<const FoundColumnProto*> TargetsOf(const TableFindingsProto& found);
// Throws Error unless that output's settings suit one of the targets.
const FoundColumnProto& TargetOf(const TableFindingsProto& found, const TableOutputProto& output);
// The training file's other columns.
std::vector<std::string> NamesWithoutTargets(const TableFindingsProto& found);

// The width of a target among packed labels, and of the scores that predict it.
inline int OutputsFor(const FoundColumnProto& target) {
  return target.kind() == CATEGORY ? target.category_size() : 1;
}

// One target is a class number, or a standardised value. Several, or one with weights, are packed
// into a row: each one's one-hot class or standardised value, and last the weight.
class TableLabels {
 public:
  // Both must outlast it. Throws Error, with the line, at a label that is none of `found`'s.
  TableLabels(const TableData& data, const TableFindingsProto& found, bool exact_labels);

  BlobSpec SpecOf(int64_t rows, DType real) const;
  bool are_class_numbers() const { return !packed_ && !targets_[0].classes.empty(); }
  // The class number, or the value in the column's own units.
  double ValueOf(size_t target, int64_t row) const;
  template <class T>
  void Encode(int64_t row, void* labels) const;

 private:
  struct Target {
    const FoundColumnProto* found;
    const Column* column;
    std::vector<int32_t> classes{};  // For each spelling.
  };

  const TableData* data_;
  const TableFindingsProto* found_;
  std::vector<Target> targets_;
  bool packed_;
};

}  // namespace lamina
