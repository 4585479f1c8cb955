// The input layer behind every data reader: it gathers a batch of rows and their labels from the
// whole data set, and scales the rows: y = (x - mean_value) / std_value.
#pragma once

#include "layers/built_in.h"
#include "layers/input/row_order.h"

namespace lamina {

class StoreInputLayer : public Real<InputLayer> {
 public:
  static constexpr const char* kType = "(input)";

  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;

 protected:
  RowOrder order_;
  double mean_ = 0;
  double scale_ = 1;
};

}  // namespace lamina
