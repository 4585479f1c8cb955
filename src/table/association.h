// How much a column, or a pair of columns, tells of a table's targets.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "table/labels.h"

namespace lamina {

// A row's targets as a few numbers, each with a mean of 0 and a variance near 1: a standardised
// value, or whether the row has one of the commonest classes.
class TargetSignal {
 public:
  static constexpr size_t kMostClasses = 12;

  // `labels` must outlast it.
  TargetSignal(const TableLabels& labels, const TableFindingsProto& found,
               std::span<const int64_t> rows);

  int size() const { return static_cast<int>(parts_.size()); }
  double Of(int64_t row, int part) const;

 private:
  struct Part {
    size_t target;
    int32_t of_class;  // -1 for a number.
    double mean, per_std;
  };

  const TableLabels* labels_;
  std::vector<Part> parts_;
};

// The mean target of a category is shrunk as if it had this many more rows, of the overall mean.
inline constexpr double kPriorRows = 3;

// Works on a sample of the rows.
class Association {
 public:
  using Levels = std::vector<int32_t>;  // Of each sampled row, numbered from 0.

  Association(const TargetSignal& signal, std::span<const int64_t> rows);

  // Missing values are one more level.
  Levels ByValue(const Column& column) const;
  Levels ByRank(const Column& column, int bins) const;

  // The sum of squares between the levels, less what chance would give, in units of the variance.
  double Excess(const Levels& levels) const;
  // The share of the variance that is explained when each row is predicted by the others of its
  // level. For a pair, it is the share beyond what the two explain apart.
  double Explained(const Levels& levels) const;
  double ExplainedByPair(const Levels& first, const Levels& second) const;

 private:
  using Matrix = std::vector<float>;  // The parts of each sampled row in turn.

  Matrix SumsByLevel(const Matrix& values, const Levels& levels) const;
  Matrix LeaveOneOutMeans(const Matrix& values, const Levels& levels) const;
  double Explained(const Matrix& values, const Levels& levels) const;

  std::vector<int64_t> rows_;
  size_t parts_;
  Matrix targets_;
};

}  // namespace lamina
