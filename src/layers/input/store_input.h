// The input layer behind every data reader: it gathers a batch of rows and their labels from the
// whole data set, and scales the rows: y = (x - mean) / std. Images may be augmented on the way.
#pragma once

#include <optional>

#include "layers/built_in.h"
#include "layers/device_constant.h"
#include "layers/input/mixer.h"
#include "layers/lowerable.h"

namespace lamina {

class StoreInputLayer : public Floating<InputLayer>, public Exportable, public Lowerable {
 public:
  static constexpr const char* kType = "(input)";

  void Setup(const LayerProto& conf, SetupContext& net) final;
  void ComputeFeature(Phase phase, const Pass& pass) final;
  // Its one source is the graph's input, and labels are left out.
  Values Export(GraphBuilder& graph, const Context& layer) const override;
  Lowered Lower(Builder& net, const Operands& layer) const override;

  const RowOrder& order() const { return order_; }
  // Whether these settings change the features, which then cannot travel as integers.
  static bool Transforms(const LayerProto& conf);

 private:
  // Returns the shape of an image of the batch.
  Shape SetUpImages(const LayerProto& conf, const Shape& image, Phase phase);
  void SetUpAugmentation(const AugmentProto& conf, int64_t batch, SetupContext& net);
  // Labels with a value for each pixel move with their image. Returns the shape of one in the
  // batch.
  Shape SetUpLabelImages(const Shape& label);

  RowOrder order_;
  bool integers_ = false;
  double mean_ = 0;
  double scale_ = 1;
  std::optional<ImageGatherTask> images_;
  WarpRanges ranges_;
  std::optional<int> warps_;  // A buffer, if the images are warped.
  std::optional<Mixer> mixer_;
  DeviceConstant scaling_;
  std::optional<int> means_, deviations_;  // Params, from mean_file and std_file.
};

}  // namespace lamina
