// Norms and softmax.
#include "base/fail.h"
#include "interop/onnx/import/operators.h"

namespace lamina::importing {
namespace {

constexpr int kMostSpatialAxes = 5;

std::string EpsilonOf(const Node& node) {
  return "epsilon: " + NumberText(node.Real("epsilon", 1e-5));
}

// A layer whose output has its source's shape.
int AddOver(NetBuilder& net, LayerType type, const Value& x, const Shape& row,
            const std::string& settings) {
  return net.Add(type, {LayerOf(net, x, row)}, row, settings);
}

Values ImportBatchNorm(const Node& node) {
  const Value& x = node.Input(0);
  // ONNX's momentum is the share of the old statistics.
  const int layer = AddOver(node.net, kBatchNorm, x, ImageRow(*x, 0, kMostSpatialAxes),
                            fmt::format("bm_conf {{ {} momentum: {:.5g} }}", EpsilonOf(node),
                                        1 - node.Real("momentum", 0.9)));
  for (size_t i = 1; const char* name : {"weight", "bias", "running_mean", "running_var"})
    node.net.AddParam(layer, name, node.ConstantAt(i++));
  return {OutputOf(layer, x->shape, x->batch)};
}

int AddGroupNorm(const Node& node, const Shape& row, int64_t groups) {
  return AddOver(node.net, kGroupNorm, node.Input(0), row,
                 fmt::format("groupnorm_conf {{ groups: {} {} }}", groups, EpsilonOf(node)));
}

Values ImportGroupNorm(const Node& node) {
  const Value& x = node.Input(0);
  const Shape row = ImageRow(*x, 0, kMostSpatialAxes);
  const int layer = AddGroupNorm(node, row, node.Int("num_groups", row[0]));
  for (size_t i = 1; const char* name : {"weight", "bias"}) {
    // Opset 18 has a number for each group.
    const Constant& given = node.ConstantAt(i++);
    const int64_t count = std::max<int64_t>(given.shape().size(), 1);
    node.net.AddParam(
        layer, name,
        given.Reshaped({count, 1}).Expanded({count, row[0] / count}).Reshaped({row[0]}));
  }
  return {OutputOf(layer, x->shape, x->batch)};
}

// PyTorch writes a group norm as a reshape, an instance norm that has no params of its own, a
// reshape back, a product and a sum. The last two are then folded into the layer.
Values ImportInstanceNorm(const Node& node) {
  const Value& x = node.Input(0);
  const int64_t groups = ImageRow(*x, 0, kMostSpatialAxes)[0];
  const LayerView& source = Store(node.net, x);
  const Shape row = node.net.layer(source.layer).row;
  if (node.reader != "Reshape" || !source.view.is_whole() || row[0] % groups != 0 ||
      !node.ConstantAt(1).IsAll(1) || !node.ConstantAt(2).IsAll(0))
    return ImportGroupNorm(node);
  const int index = AddGroupNorm(node, row, groups);
  NetBuilder::Layer& layer = node.net.layer(index);
  layer.channel_axis = 0;
  layer.unset = {{"weight", AsParam(Constant(1).Expanded({row[0]}))},
                 {"bias", Blob(Shape{row[0]})}};
  return {OutputOf(index, x->shape, x->batch)};
}

// The row of a layer that works on the axes from `first` on.
Shape RowKeeping(const Term& x, int first) {
  const std::optional<int> unit = UnitAxis(x.shape, x.batch);
  return RowOf(x.shape, unit < first ? unit : std::nullopt);
}

Values ImportLayerNorm(LayerType type, const Node& node) {
  const Value& x = node.Input(0);
  const int axis = node.Axis(-1);
  RequireNoBatch(*x, axis, x->rank());
  const Shape shape(Dims(x->shape.dims().begin() + axis, x->shape.dims().end()));
  const int layer =
      AddOver(node.net, type, x, RowKeeping(*x, axis),
              fmt::format("layernorm_conf {{ axis: {} {} }}", axis - x->rank(), EpsilonOf(node)));
  const auto add = [&](const char* name, const Constant& given) {
    node.net.AddParam(layer, name,
                      given.Expanded(WithRank(shape, given.shape().rank())).Reshaped(shape));
  };
  add("weight", node.ConstantAt(1));
  if (node.proto.op_type() == "LayerNormalization")
    add("bias", node.Has(2) ? node.ConstantAt(2) : Constant(0));
  return {OutputOf(layer, x->shape, x->batch)};
}

Values ImportLrn(const Node& node) {
  const Value& x = node.Input(0);
  if (node.Int("size", 0) % 2 == 0)
    Fail("its size is {}, and Lamina supports odd ones", node.Int("size", 0));
  const std::string settings =
      fmt::format("lrn_conf {{ local_size: {} alpha: {} beta: {} knorm: {} }}", node.Int("size", 0),
                  NumberText(node.Real("alpha", 1e-4)), NumberText(node.Real("beta", 0.75)),
                  NumberText(node.Real("bias", 1)));
  return {OutputOf(AddOver(node.net, kLRN, x, ImageRow(*x, 2, 2), settings), x->shape, x->batch)};
}

Values ImportSoftmax(LayerType type, const Node& node) {
  const Value& x = node.Input(0);
  // Before opset 13, it works on all the axes from that one on.
  const bool flattens = node.file.opset() < 13;
  const int axis = node.Axis(flattens ? 1 : -1);
  const bool is_last = axis == x->rank() - 1;
  RequireNoBatch(*x, axis, flattens ? x->rank() : axis + 1);
  const auto make = [=, &net = node.net] {
    const Shape row = flattens && !is_last
                          ? Shape{x->shape.Count(0, axis), x->shape.Count(axis, x->rank())}
                          : RowKeeping(*x, axis);
    const std::string settings = row.rank() == 1 ? ""
                                                 : fmt::format("softmax_conf {{ axis: {} }}",
                                                               flattens ? -1 : axis - x->rank());
    return OutputOf(AddOver(net, type, x, row, settings), x->shape, x->batch);
  };
  if (node.proto.op_type() != "Softmax" || !is_last || !x->scores || x->scores->normalized)
    return {make()};
  AttentionScores scores = *x->scores;
  scores.normalized = true;
  return {WithScores(*x, scores, make)};
}

}  // namespace

void AddNormOperators(Operators& all) {
  all["BatchNormalization"] = {ImportBatchNorm,
                               {"epsilon", "momentum", "spatial=1", "training_mode=0"}};
  all["InstanceNormalization"] = {ImportInstanceNorm, {"epsilon"}};
  all["GroupNormalization"] = {ImportGroupNorm, {"epsilon", "num_groups", "stash_type"}};
  all["LayerNormalization"] = {std::bind_front(ImportLayerNorm, kLayerNorm),
                               {"axis", "epsilon", "stash_type"}};
  all["RMSNormalization"] = {std::bind_front(ImportLayerNorm, kRMSNorm),
                             {"axis", "epsilon", "stash_type"}};
  all["LRN"] = {ImportLrn, {"alpha", "beta", "bias", "size"}};
  all["Softmax"] = {std::bind_front(ImportSoftmax, kSoftmax), {"axis"}};
  all["LogSoftmax"] = {std::bind_front(ImportSoftmax, kLogSoftmax), {"axis"}};
}

}  // namespace lamina::importing
