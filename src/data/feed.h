#pragma once

#include <memory>
#include <optional>
#include <string>

#include "job/net_spec.h"
#include "lamina/data_reader.h"

namespace lamina {

// The data of one input layer. Its shapes are known, and checked, before the long work of Load.
class Feed {
 public:
  // `reader` is the layer's own, unless the data comes from elsewhere.
  Feed(const LayerSpec& layer, DType real, std::unique_ptr<DataReader> reader = nullptr);

  // With the rows in the shape that the job gives them.
  const DataSpec& spec() const { return spec_; }
  int64_t rows() const { return spec_.features.shape[0]; }

  // Every label must lie in [0, classes), because of the layer named `by`.
  void RequireClasses(int64_t classes, const std::string& by);

  // Reads the data. Throws Error at a value that is not finite, or a label that is out of range.
  Dataset Load() const;

 private:
  void CheckLabels(const Blob& labels) const;

  std::string place_;
  std::string features_name_;
  std::string labels_name_;
  std::unique_ptr<DataReader> reader_;
  DataSpec spec_;
  std::optional<int64_t> classes_;
  std::string classes_layer_;
};

std::unique_ptr<DataReader> MemoryReader(Dataset data);

// A row's shape as the job gives it, checked against the data's `whole` shape.
Shape RowShape(const StoreProto& store, const Shape& whole);

int64_t BytesOf(const DataSpec& spec);
DataSpec WithRows(DataSpec spec, int64_t rows);

// Moves `count` rows, picked at random, out of `data` and returns them. Both parts keep their
// order.
Dataset HoldOut(Dataset& data, int64_t count, Random random);

}  // namespace lamina
