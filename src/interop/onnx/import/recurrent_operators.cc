#include "base/fail.h"
#include "interop/onnx/import/operators.h"

namespace lamina::importing {
namespace {

enum RecurrentInput { kSteps, kInputWeights, kHiddenWeights, kBiases, kLengthsGiven, kFirstState };

void RequirePlainStart(const Node& node, int64_t steps) {
  if (node.Has(kLengthsGiven) && !node.ConstantAt(kLengthsGiven).IsAll(static_cast<double>(steps)))
    Fail("Lamina does not import its sequence_lens");
  for (size_t i = kFirstState; i < node.inputs.size(); ++i) {
    if (node.Has(i) && !node.ConstantAt(i).IsAll(0))
      Fail("Lamina imports only initial states of 0, and no peepholes");
  }
}

// `gates` gives the place in ONNX of each of the gates, in PyTorch's order.
void AddCellParams(const Node& node, int layer, const Dims& gates, int64_t directions,
                   int64_t hidden) {
  const int64_t count = std::ssize(gates);
  const auto add = [&](const std::string& name, size_t input, int64_t parts, int64_t part) {
    const Constant& all = node.ConstantAt(input);
    const int64_t width = parts == 1 ? all.shape()[ResolveAxis(2, all.shape().rank())] : 1;
    const Constant own = all.Reshaped({directions * parts, count, hidden * width})
                             .Selected(0, {part})
                             .Selected(1, gates);
    node.net.AddParam(
        layer, name,
        own.Reshaped(parts == 1 ? Shape{count * hidden, width} : Shape{count * hidden}));
  };
  for (int64_t direction = 0; direction < directions; ++direction) {
    const std::string suffix = direction == 0 ? "_l0" : "_l0_reverse";
    add("weight_ih" + suffix, kInputWeights, 1, direction);
    add("weight_hh" + suffix, kHiddenWeights, 1, direction);
    if (!node.Has(kBiases)) continue;
    add("bias_ih" + suffix, kBiases, 2, 2 * direction);
    add("bias_hh" + suffix, kBiases, 2, 2 * direction + 1);
  }
}

Values ImportRecurrent(bool is_gru, const Node& node) {
  NetBuilder& net = node.net;
  if (is_gru && node.Int("linear_before_reset", 0) == 0)
    Fail("Lamina supports only linear_before_reset = 1, as in PyTorch");
  const bool batch_first = node.Int("layout", 0) != 0;
  const Value x = batch_first ? node.Input(kSteps) : Transpose(net, node.Input(kSteps), {1, 0, 2});
  const Shape row = ImageRow(*x, 1, 1);
  const int64_t steps = row[0];
  const int64_t hidden =
      node.ShapeAt(kHiddenWeights)[ResolveAxis(2, node.Input(kHiddenWeights)->rank())];
  const int64_t directions = node.Text("direction", "forward") == "forward" ? 1 : 2;
  RequirePlainStart(node, steps);
  const int layer =
      net.Add(is_gru ? kGRU : kLSTM, {LayerOf(net, x, row)}, {steps, directions * hidden},
              fmt::format("{}_conf {{ dim_hidden: {} {} {} }}", is_gru ? "gru" : "lstm", hidden,
                          node.Has(kBiases) ? "" : "bias_term: false",
                          directions == 2 ? "bidirectional: true" : ""));
  AddCellParams(node, layer, is_gru ? Dims{1, 0, 2} : Dims{0, 2, 3, 1}, directions, hidden);

  const Value all = OutputOf(layer, {1, steps, directions, hidden}, x->batch);
  Values ends;
  for (int64_t direction = 0; direction < directions; ++direction)
    ends.push_back(
        Select(net, Select(net, all, 1, {direction == 0 ? steps - 1 : 0}), 2, {direction}));
  const Value last =
      Reshape(net, Concatenate(net, ends, 2), {GraphShape(net, *x)[0], directions, hidden});
  if (batch_first) return {all, last};
  return {Transpose(net, all, {1, 2, 0, 3}), Transpose(net, last, {1, 0, 2})};
}

}  // namespace

void AddRecurrentOperators(Operators& all) {
  constexpr std::string_view kDirection = "direction=forward|bidirectional";
  all["GRU"] = {std::bind_front(ImportRecurrent, true),
                {kDirection, "hidden_size", "layout", "linear_before_reset=1"},
                false,
                2};
  all["LSTM"] = {std::bind_front(ImportRecurrent, false),
                 {kDirection, "hidden_size", "layout", "input_forget=0"},
                 false,
                 2};
}

}  // namespace lamina::importing
