// A column's features, in order:
//   number     z / (1 + (z / 3)^2)^(1/4), where z = (x - mean) / std, so that no outlier swamps
//              the rest; then perhaps its rank, and whether it is the mode; then for each bin, the
//              fraction of it that lies below x
//   date       the same of its days; then one-hot codes of its month, weekday and perhaps hour
//   category   its one-hot code, which is all 0 for a rare or a new one
//   text       see hashed_text.h
// and last, if the column had missing values in training, whether this one is missing. A missing
// number is replaced by the median. The target statistics follow the last column.
#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "table/hashed_text.h"
#include "table/table_data.h"

namespace lamina {

inline constexpr double kLinearRange = 3;
inline constexpr double kLargestZ = 1e15;
inline constexpr double kMarkOfMode = 2;
inline constexpr double kRankSpan = 3.46;  // Which gives ranks a variance of 1.

int64_t WidthOf(const FoundColumnProto& column);
inline int OneHotWidth(const FoundColumnProto& column) {
  return column.has_one_hot() ? std::min(column.one_hot(), column.category_size())
                              : column.category_size();
}
inline bool HasRank(const FoundColumnProto& column) { return column.rank_edge_size() > 1; }
// What is taken off a bin's feature. Bins count from 0.
inline double CentreOfBin(const FoundColumnProto& column, int bin) {
  return HasRank(column) ? 1 - (bin + 0.5) / (column.edge_size() - 1) : 0;
}
inline double MarkOfMissing(const FoundColumnProto& column) { return HasRank(column) ? 3 : 1; }
// Of a pair's second category, in its key.
inline int64_t RadixOf(const FoundColumnProto& column) { return column.category_size() + 1; }

// Finds a column's categories by any of their spellings.
class CategoryIndex {
 public:
  explicit CategoryIndex(const FoundColumnProto& column);
  // -1 for none.
  int32_t Of(std::string_view text) const;

 private:
  bool exact_;
  std::map<std::string, int32_t> by_key_;
};

// One for each column.
std::vector<CategoryIndex> IndexCategories(const TableFindingsProto& found);

// Throws Error unless they fit their columns. A model's file may have been edited.
void CheckStatistics(const TableFindingsProto& found);

// What the training rows get in place of the findings' statistics.
struct OutOfFoldStatistics {
  std::vector<uint8_t> fold_of_row{};
  // For each of the statistics and each fold: the features of each key, and then of any other.
  std::vector<std::vector<float>> values{};
};

class TableEncoder {
 public:
  // The first two must outlast it. `columns` has each of `found`'s, under its name.
  TableEncoder(const TableFindingsProto& found, std::span<const Column> columns,
               const std::vector<CategoryIndex>& categories);
  TableEncoder(const TableFindingsProto& found, std::span<const Column> columns)
      : TableEncoder(found, columns, IndexCategories(found)) {}

  void Use(OutOfFoldStatistics statistics) { out_of_fold_ = std::move(statistics); }

  const TableFindingsProto& found() const { return *found_; }
  const Column& column(int index) const { return *parts_[index].column; }
  int64_t width() const { return width_; }
  // Whether that spelling, in that one of `found`'s columns, is a category that it knows.
  bool Knows(int column, size_t spelling) const { return parts_[column].categories[spelling] >= 0; }
  // -1 if the row has an unknown category.
  int64_t KeyOf(const FoundStatisticsProto& statistics, int64_t row) const;
  // Of that key among theirs, or else the number of their keys.
  size_t PositionOf(const FoundStatisticsProto& statistics, int64_t row) const;

  template <class T>
  void Encode(int64_t row, T* features) const;

 private:
  struct Part {
    const FoundColumnProto* found;
    const Column* column;
    int64_t width;
    double per_std;

    // For each spelling.
    std::vector<int32_t> categories{};  // -1 for none.
    std::vector<SparseFeatures> texts{};

    template <class T>
    void Encode(int64_t row, T* features) const;
  };

  const TableFindingsProto* found_;
  std::vector<Part> parts_;
  OutOfFoldStatistics out_of_fold_;
  int64_t width_ = 0;
};

}  // namespace lamina
