// Pools images of any size to a given one. As in PyTorch, window i of n, over m pixels, runs from
// floor(i m / n) to ceil((i + 1) m / n).
#include <algorithm>

#include "base/align.h"
#include "lamina/job.pb.h"
#include "layers/resampling/resampling.h"

namespace lamina {
namespace {

class AdaptivePoolingLayer : public Resampling<NeuronLayer> {
  Resampler::Rules Define(const LayerProto& conf, const Shape& x) const override {
    const AdaptivePoolingProto& own = conf.adaptivepooling_conf();
    RequireSpatialAxes(x, "size", own.size_size());
    Resampler::Rules rules{.takes_max = own.pool() == PoolingProto::MAX};
    for (int axis = 2; axis < x.rank(); ++axis) {
      const int64_t out =
          own.size().empty() ? 1 : own.size(std::min(axis - 2, own.size_size() - 1));
      for (int64_t i = 0; i < out; ++i) {
        const int64_t begin = i * x[axis] / out;
        const int64_t end = CeilDiv((i + 1) * x[axis], out);
        const double weight = rules.takes_max ? 1 : 1 / static_cast<double>(end - begin);
        std::vector<Tap>& taps = rules.axes[axis].emplace_back();
        for (int64_t position = begin; position < end; ++position)
          taps.push_back({position, weight});
      }
    }
    return rules;
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<AdaptivePoolingLayer>(
      registry, "kAdaptivePooling",
      {.summary = "Pools images of any size to a given height and width",
       .settings = {"adaptivepooling_conf"}});
}

}  // namespace lamina
