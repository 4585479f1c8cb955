// Reorders the axes of each row, as PyTorch's permute. The gradient is the inverse permutation.
#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "lamina/ops.h"
#include "layers/built_in.h"

namespace lamina {
namespace {

class PermuteLayer : public Floating<ConnectionLayer>, public Exportable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(1);
    const Shape& x = FeatureShape(net, 0);
    const auto& asked = conf.permute_conf().order();
    std::vector<int64_t> dims;
    inverse_.assign(x.rank(), -1);
    for (const int axis : asked) {
      order_.push_back(ResolveAxis(x, axis, "order"));
      inverse_[order_.back()] = static_cast<int>(dims.size());
      dims.push_back(x[axis]);
    }
    if (asked.size() != x.rank() || std::ranges::count(inverse_, -1) > 0 || order_[0] != 0) {
      Fail("order is [{}]; it must name each of the {} axes once, and start with 0, the batch",
           fmt::join(asked, ", "), x.rank());
    }
    net.GradientReads(Reads::kNothing);
    // To move an image's channels last, or back, is only to name its layout differently.
    if (x.rank() == 4 && order_ == std::vector{0, 2, 3, 1}) {
      net.UseLayouts(Layout::kChannelsLast, Layout::kPlanar);
    } else if (x.rank() == 4 && order_ == std::vector{0, 3, 1, 2}) {
      net.UseLayouts(Layout::kPlanar, Layout::kChannelsLast);
    } else {
      return void(net.AddOutput(Shape(dims)));
    }
    net.AddView(0, Shape(dims));
    is_view_ = true;
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    if (!is_view_) ops::Permute(pass.source(0), order_, pass.output(0));
  }
  void ComputeGradient(const Pass& pass) override {
    if (!is_view_) ops::Permute(pass.output_grad(0), inverse_, pass.source_grad(0));
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    return {graph.Op("Transpose", layer.sources, {{"perm", Ints(order_.begin(), order_.end())}})};
  }

 private:
  std::vector<int> order_, inverse_;
  bool is_view_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<PermuteLayer>(
      registry, "kPermute",
      {.summary = "Reorders the axes of each row (transpose)", .settings = {"permute_conf"}});
}

}  // namespace lamina
