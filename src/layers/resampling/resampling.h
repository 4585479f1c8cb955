// The base of the layers that make each element from a few others, by one rule along each axis.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "layers/built_in.h"
#include "layers/device_constant.h"
#include "layers/fusion.h"
#include "ops/resample.h"

namespace lamina {

struct Tap {
  int64_t position;
  double weight = 1;
};
// For each position along an axis of the output, those of the source from which it is made.
using AxisMap = std::vector<std::vector<Tap>>;

class Resampler {
 public:
  struct Rules {
    std::map<int, AxisMap> axes{};  // The other axes stay as they are.
    bool takes_max = false;         // In place of the weighted sum.
    double fill = 0;                // For an element that has no taps.
  };

  void Setup(Rules rules, SetupContext& net);
  void Forward(const Pass& pass);
  void Backward(const Pass& pass);
  // Whether Backward will add to the source's gradient, which only a range can.
  bool AddInPlace() { return adds_ = range_.has_value(); }
  // It cannot export a position with no taps, or a weighted sum before the last two axes.
  GraphBuilder::Value Export(GraphBuilder& graph, const Exportable::Context& layer) const;

 private:
  class DeviceTaps {
   public:
    DeviceTaps(const AxisMap& map, int64_t in, DType dtype);
    AxisTaps On(Device& device);

   private:
    int64_t in_;
    DeviceConstant starts_, positions_, weights_;
  };

  // One op, over two axes that are neighbours in memory.
  struct Stage {
    DeviceTaps y, x, transposed_y, transposed_x;
    int64_t inner;
  };

  // Consecutive positions along one axis are only copied: `width` of every `stride` elements.
  struct Range {
    int64_t begin, width, stride;
  };

  void RangeGradient(const Range& taken, const Blob& dy, const Blob& dx) const;

  Rules rules_;
  std::optional<Range> range_;  // In place of the stages.
  bool adds_ = false;
  std::vector<Stage> stages_;  // Buffer i lies between stages i and i + 1, or is the argmax.
};

template <class Base>
class Resampling : public Floating<Base>, public Exportable, public AccumulatingLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) final {
    net.ExpectSources(1);
    resampler_.Setup(Define(conf, FeatureShape(net, 0)), net);
  }
  void ComputeFeature(Phase, const Pass& pass) final { resampler_.Forward(pass); }
  void ComputeGradient(const Pass& pass) final { resampler_.Backward(pass); }
  bool AddSourceGradient(bool in_place) final { return in_place && resampler_.AddInPlace(); }
  Values Export(GraphBuilder& graph, const Context& layer) const override {
    return {resampler_.Export(graph, layer)};
  }

 protected:
  // Checks the settings, throwing Error.
  virtual Resampler::Rules Define(const LayerProto& conf, const Shape& x) const = 0;

 private:
  Resampler resampler_;
};

// Throws Error unless one or two axes follow the channels, and the setting's `count` of values is 1
// or the number of those axes.
void RequireSpatialAxes(const Shape& x, const char* setting, int count);

}  // namespace lamina
