// A column's features, in order:
//   number     z / (1 + (z / 3)^2)^(1/4), where z = (x - mean) / std, so that no outlier swamps
//              the rest; then for each bin, the fraction of it that lies below x
//   date       the same of its days; then one-hot codes of its month, weekday and perhaps hour
//   category   its one-hot code, which is all 0 for a rare or a new one
// and last, if the column had missing values in training, whether this one is missing. A missing
// number is replaced by the median.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "table/table_data.h"

namespace lamina {

inline constexpr double kLinearRange = 3;
inline constexpr double kLargestZ = 1e15;

int64_t WidthOf(const FoundColumnProto& column);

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

class TableEncoder {
 public:
  // Both must outlast it. `columns` has each of `found`'s, under its name.
  TableEncoder(const TableFindingsProto& found, std::span<const Column> columns);

  int64_t width() const { return width_; }
  // Whether that spelling, in that one of `found`'s columns, is a category with a feature.
  bool Knows(int column, size_t spelling) const { return parts_[column].categories[spelling] >= 0; }
  template <class T>
  void Encode(int64_t row, T* features) const;

 private:
  struct Part {
    const FoundColumnProto* found;
    const Column* column;
    int64_t width;
    double per_std;

    std::vector<int32_t> categories{};  // For each spelling; -1 for none.
  };

  std::vector<Part> parts_;
  int64_t width_ = 0;
};

// The class of each spelling of the target. Throws Error, with the line, at one that has none.
std::vector<int32_t> MatchLabels(const TableData& data, const FoundColumnProto& target, bool exact);

}  // namespace lamina
