#pragma once

#include <span>

#include "data/row_reader.h"

namespace lamina {

// Cuts one long sequence of ids into rows. Each id's label is the one after it.
class WindowReader : public RowReader {
 public:
  void ReadRow(int64_t row, void* features, void* labels) const final;

 protected:
  struct Sequence {
    int64_t size;
    const char* unit;  // "character" or "token"
    DType dtype;       // Of the features.
  };

  // Errors leave the path for the caller to add.
  virtual Sequence OpenSequence(const LayerProto& conf, DType real) = 0;
  virtual void ReadIds(int64_t first, std::span<int32_t> ids) const = 0;

  int64_t stride() const { return stride_; }

 private:
  DataSpec Describe(const LayerProto& conf, DType real) final;

  std::string path_;
  int64_t begin_ = 0;
  int64_t used_ = 0;
  int64_t stride_ = 1;
  int64_t lanes_ = 1;
};

}  // namespace lamina
