#include "layers/loss/class_scores.h"

#include <numeric>

#include "base/fail.h"
#include "base/text.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"

namespace lamina {
namespace {

// 0 if the whole row is one label's scores.
int ClassAxis(const SoftmaxLossProto& conf, const Shape& x, const Shape& labels) {
  const auto suits = [&](int axis) { return x.rank() > 2 && x.size() == labels.size() * x[axis]; };
  const int last = x.rank() - 1;
  if (conf.has_axis()) {
    const int axis = ResolveRowAxis(x, conf.axis(), "axis");
    if (axis != 1 && axis != last)
      Fail("axis is {}, and the classes must be along axis 1 or the last", conf.axis());
    if (suits(axis)) return axis;
    if (x.rank() > 2)
      Fail("with the classes along axis {}, a row needs {}", axis,
           Plural(x.row_size() / x[axis], "label"));
  }
  if (labels.row_size() == 1) return 0;
  // If both axes fit, sequences are taken to have their classes last, and images first.
  for (const int axis : {x.rank() == 3 ? last : 1, x.rank() == 3 ? 1 : last}) {
    if (suits(axis)) return axis;
  }
  Fail(
      "it needs one class number for each row, time step or pixel, and the labels have the shape "
      "{}. For scores at each step, give the inner product axis: -1",
      labels.ToString());
}

}  // namespace

void ClassScores::Setup(const SoftmaxLossProto& conf, SetupContext& net) {
  Setup(conf, net, FeatureShape(net, 0));
}

void ClassScores::Setup(const SoftmaxLossProto& conf, SetupContext& net, const Shape& x) {
  const BlobSpec& labels = net.source(1);
  if (x.rank() == 2 && labels.shape.rank() == 2 && labels.shape[1] > 1) {
    Fail(
        "a row has {0} and {1} labels. If those are one-hot, the layer before it needs num_output: "
        "{1}. {2}",
        Plural(x[1], "score"), labels.shape[1],
        IsFloating(labels.dtype) ? "Floats are targets otherwise, as for a kMSELoss"
                                 : "For a class at each step, give the inner product axis: -1");
  }
  // It throws an error that says what is wrong.
  if (labels.dtype != DType::kInt32) net.ExpectClassLabels(1, 0);
  axis_ = ClassAxis(conf, x, labels.shape);
  if (axis_ == 1) net.UseLayouts(Layout::kChannelsLast, Layout::kChannelsLast);
  rule_ = {axis_ == 0 ? x.row_size() : x[axis_],
           labels.shape.row_size(),
           conf.topk(),
           conf.scale(),
           conf.label_smoothing(),
           conf.has_ignore_label(),
           conf.ignore_label()};
  if (conf.topk() > rule_.classes) {
    Fail("topk is {}, and must be in [1, {}], the number of classes", conf.topk(), rule_.classes);
  }
  const auto& weights = conf.class_weight();
  labels_ = {1,
             rule_.classes,
             rule_.ignores ? std::optional(rule_.ignored) : std::nullopt,
             axis_,
             {weights.begin(), weights.end()}};
  net.DeclareClassLabels(labels_);
  if (weights.empty()) return;
  if (weights.size() != rule_.classes)
    Fail("it has {}, and {}", Plural(weights.size(), "class_weight"),
         Plural(rule_.classes, "class"));
  rule_.mean_weight = std::reduce(weights.begin(), weights.end()) / weights.size();
  if (rule_.mean_weight == 0) Fail("every class_weight is 0");
  weights_ = DeviceConstant(labels_.weights);
}

CrossEntropyOp ClassScores::TaskOf(const Pass& pass) {
  rule_.weights = weights_.On(pass.device());
  return {rule_, &pass.source(0), &pass.source(1), pass.step()};
}

Lowerable::Lowered ClassScores::Lower(persistent::Builder& net, const Lowerable::Operands& layer,
                                      bool has_loss) const {
  constexpr int kMostExactFloat = 1 << 24;
  if (!has_one_label() || rule_.classes > kMostExactFloat) return std::nullopt;
  net.SoftmaxLoss(layer.sources[0], layer.sources[1], rule_, labels_.weights,
                  has_loss ? std::optional(layer.first_metric) : std::nullopt,
                  layer.first_metric + (has_loss ? 1 : 0));
  return std::vector<persistent::Value>();
}

}  // namespace lamina
