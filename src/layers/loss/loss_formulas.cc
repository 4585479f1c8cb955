#include "layers/loss/loss_formulas.h"

#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/text.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "layers/loss/class_scores.h"

namespace lamina {
namespace {

// 0, 1, 2, ... along one axis.
Formula::Table ClassNumbers(const Shape& shape) {
  Formula::Table table{"classes", shape, std::vector<double>(shape.size())};
  std::iota(table.values.begin(), table.values.end(), 0);
  return table;
}

void ExpectTargets(const SetupContext& net) {
  if (net.num_sources() == 2 || net.num_sources() == 3) return;
  Fail("it takes 2 sources, or 3 with row weights, and srclayers gives it {}", net.num_sources());
}

bool HasSoftTargets(const SetupContext& net) {
  const Shape& x = net.source(0).shape;
  const BlobSpec& labels = net.source(1);
  if (x.row_size() == 1 || labels.shape.size() != x.size()) return false;
  // Otherwise, integers are a label for each of many positions, which have one class.
  return IsFloating(labels.dtype) || (x[1] > 1 && (x.rank() != 3 || x[-1] > 1));
}

// A row of scores as [positions before the classes, classes, positions after them].
Shape SoftTargetView(const SoftmaxLossProto& conf, const SetupContext& net) {
  const Shape& x = net.source(0).shape;
  if (conf.has_ignore_label())
    Fail("ignore_label needs class numbers, and it has a target for each class; use row weights");
  if (conf.has_axis()) {
    const int axis = ResolveRowAxis(x, conf.axis(), "axis");
    return {x.Count(1, axis), x[axis], x.Count(axis + 1, x.rank())};
  }
  if (net.source(1).shape.rank() > 2 && x.row_size() != x[1]) {
    Fail(
        "its targets have the shape of its scores, {}; say which axis has the classes, as in "
        "softmaxloss_conf {{ axis: -1 }}",
        x.ToString());
  }
  return {1, x.row_size(), 1};
}

}  // namespace

Formula AsLoss(Formula formula, SetupContext& net, const Shape& targets, double scale) {
  ExpectTargets(net);
  formula.inputs = {"x", "y"};
  formula.source_views[1] = targets;
  formula.numbers["scale"] = scale;
  formula.metrics.insert(formula.metrics.begin(), "loss");
  formula.expression += "; scale * loss";
  if (net.num_sources() == 2) return formula;
  const int64_t count = net.source(2).shape.row_size();
  const Shape each = formula.source_views.contains(2) ? formula.source_views[2] : targets;
  if (count != 1 && count != each.size()) {
    Fail("its third source holds weights, and has {} for a row; it needs 1{}", count,
         each.size() > 1 ? fmt::format(", or {}", each.size()) : "");
  }
  net.DeclareRange(2, {0, HUGE_VAL});
  formula.inputs.emplace_back("w");
  formula.source_views[2] = count == 1 ? Shape() : each;
  formula.expression += " * w";
  return formula;
}

Formula AsLossOfValues(Formula formula, SetupContext& net, double scale) {
  ExpectTargets(net);
  const Shape x = FeatureShape(net, 0).Row();
  if (const int64_t targets = net.source(1).shape.row_size(); targets != x.size())
    Fail("a row has {} and {}; they must be as many", Plural(x.size(), "predicted value"),
         Plural(targets, "target"));
  return AsLoss(std::move(formula), net, x, scale);
}

Formula AsLossOfLogits(Formula formula, SetupContext& net, double scale, double smoothing) {
  ExpectTargets(net);
  const Shape x = FeatureShape(net, 0).Row();
  const BlobSpec& labels = net.source(1);
  std::vector<int64_t> targets = x.dims();
  const bool one_hot = labels.shape.row_size() != x.size();
  if (one_hot) {
    if (IsFloating(labels.dtype) || x.rank() == 0 || labels.shape.row_size() * x[0] != x.size()) {
      Fail(
          "a row has {} scores and {} labels; it needs a target in [0, 1] for each score, or class "
          "numbers that choose along axis 1",
          x.size(), labels.shape.row_size());
    }
    std::vector<int64_t> along(x.rank(), 1);
    std::swap(along[0], targets[0]);
    formula.tables.push_back(ClassNumbers(Shape(along)));
  }
  IsFloating(labels.dtype) ? net.DeclareRange(1, {0, 1})
                           : net.DeclareClassLabels({1, one_hot ? x[0] : 2});
  formula.expression =
      fmt::format("t = {}; accuracy = (x > 0) == (t > 0.5); t = kept * t + spread; {}",
                  one_hot ? "y == classes" : "y", formula.expression);
  formula.numbers.insert({{"kept", 1 - smoothing}, {"spread", smoothing / 2}});
  formula.metrics.emplace_back("accuracy");
  return AsLoss(std::move(formula), net, Shape(targets), scale);
}

std::optional<Formula> CrossEntropyFormula(const SoftmaxLossProto& conf, SetupContext& net,
                                           ClassInput input) {
  if (input == ClassInput::kOnlyAccuracy) net.ExpectSources(2);
  ExpectTargets(net);
  const Shape& x = FeatureShape(net, 0);
  const bool soft = HasSoftTargets(net);
  if (!soft && net.num_sources() == 2) return std::nullopt;

  Formula formula;
  Shape view;
  if (soft) {
    view = SoftTargetView(conf, net);
    net.DeclareRange(1, {0, 1, view.size() == view[1]});
    formula.expression = "t = y; label = amax(where(y == amax(y, 2), classes, -1), 2); ";
  } else {
    if (conf.has_ignore_label() || conf.class_weight_size() > 0)
      Fail(
          "row weights cannot be combined with class_weight or ignore_label; fold those into them");
    ClassScores checked;
    checked.Setup(conf, net);
    const int64_t classes = checked.labels().classes;
    const int64_t positions = x.row_size() / classes;
    view = checked.labels().axis == 1 ? Shape{1, classes, positions} : Shape{positions, classes, 1};
    formula.expression = "t = y == classes; label = y; ";
  }
  const Shape of_positions{view[0], 1, view[2]};
  const Shape of_classes{view[1], 1};
  if (conf.topk() > view[1])
    Fail("topk is {}, and must be in [1, {}], the number of classes", conf.topk(), view[1]);
  formula.source_views = {{0, view}, {1, view}};
  formula.tables = {ClassNumbers(of_classes)};
  formula.numbers = {{"topk", conf.topk()},
                     {"class_weight", 1},
                     {"kept", 1 - conf.label_smoothing()},
                     {"spread", conf.label_smoothing() / static_cast<double>(view[1])}};
  formula.expression +=
      "own = sum(where(classes == label, x, 0), 2); "
      "accuracy = sum(x > own || (x == own && classes > label), 2) < topk && own == own; ";
  formula.metrics = {"accuracy"};
  if (input == ClassInput::kOnlyAccuracy) {
    formula.inputs = {"x", "y"};
    formula.expression += "accuracy";
    return formula;
  }

  if (const auto& weights = conf.class_weight(); !weights.empty()) {
    if (weights.size() != view[1])
      Fail("it has {}, and {}", Plural(weights.size(), "class_weight"), Plural(view[1], "class"));
    formula.numbers.erase("class_weight");
    formula.tables.push_back({"class_weight", of_classes, {weights.begin(), weights.end()}});
  }
  if (input == ClassInput::kLogits) {
    formula.expression += "x = x - detach(amax(x, 2)); x = x - log(sum(exp(x), 2)); p = exp(x); ";
    formula.output = "p";
    formula.output_view = of_positions.size() == 1 ? Shape{view[1]} : x.Row();
  }
  // A class with no share of the target may have the probability 0.
  formula.expression +=
      "t = kept * t + spread; loss = -sum(class_weight * t * where(t == 0 && x == -inf, 0, x), 2)";
  if (net.num_sources() == 3) formula.source_views[2] = of_positions;
  return AsLoss(std::move(formula), net, soft ? view : of_positions, conf.scale());
}

}  // namespace lamina
