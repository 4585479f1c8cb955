// A table in memory whose columns have types, as a data frame's have.
#pragma once

#include <cmath>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lamina/blob.h"
#include "table/column_values.h"

namespace lamina {

// Any number of threads may read one at a time.
class FrameColumn {
 public:
  enum class Type { kNumber, kText, kOther };

  virtual ~FrameColumn() = default;
  virtual int64_t size() const = 0;
  virtual Type type() const = 0;
  // Whether its values are labels, even if they are numbers.
  virtual bool is_categorical() const { return false; }
  // Only for kNumber. A null is NaN.
  virtual double Number(int64_t /*row*/) const { return NAN; }
  // A zero-copy view of the numbers, if they are contiguous and of a type that ColumnValues holds.
  virtual std::optional<ColumnValues> Borrow() const { return std::nullopt; }
  // As a person would write it, with dates by ISO 8601. A null is empty. The result may lie in
  // `buffer`.
  virtual std::string_view Text(int64_t row, std::string& buffer) const = 0;
};

// `numbers` is on the CPU and has fp64. The column is every `stride`-th of them, from `first` on.
std::unique_ptr<FrameColumn> ColumnOfNumbers(Blob numbers, int64_t first, int64_t stride);
// Without `is_text`, they only spell the values, as of dates or booleans.
std::unique_ptr<FrameColumn> ColumnOfTexts(std::vector<std::string> texts, bool is_text,
                                           bool categorical);

// The shortest text that reads back as the number, or an empty one for NaN.
template <class Real>
std::string_view NumberText(Real number, std::string& buffer);

// While it lives, whatever reads a table takes its name() in place of a file's path.
class Frame {
 public:
  struct NamedColumn {
    std::string name;
    std::unique_ptr<FrameColumn> values;
  };

  // Throws Error unless there are columns, and all have the same length.
  static std::shared_ptr<const Frame> Make(std::vector<NamedColumn> columns);
  // Null for the path of a file. Throws Error if it names a frame that is gone.
  static std::shared_ptr<const Frame> Find(const std::string& path);

  const std::string& name() const { return name_; }
  const std::vector<NamedColumn>& columns() const { return columns_; }
  int64_t size() const { return columns_[0].values->size(); }

 private:
  std::string name_;
  std::vector<NamedColumn> columns_;
};

}  // namespace lamina
