#include "interop/onnx/layers.h"

namespace lamina::exporting {
namespace {

// Ours are r, z, n and i, f, g, o. ONNX's are z, r, n and i, o, f, g.
void AppendGates(const Blob& param, bool gru, std::vector<float>& values) {
  const std::vector<int> order = gru ? std::vector{1, 0, 2} : std::vector{0, 3, 1, 2};
  const size_t each = param.size() / order.size();
  for (const int gate : order)
    std::ranges::copy(param.span<float>().subspan(gate * each, each), std::back_inserter(values));
}

}  // namespace

Value ExportRecurrent(Graph& graph, const LayerView& layer) {
  const bool gru = layer.conf().type() == kGRU || layer.conf().type() == kCudnnGRU;
  const Shape& in = layer.in();
  const int64_t steps = in.rank() == 3 ? in[1] : 1;
  const int64_t hidden = layer.out()[-1];
  const auto swap_first_axes = [&](const Value& value) {
    return graph.Op("Transpose", {value}, {{"perm", Ints{1, 0, 2}}});
  };

  std::vector<Value> operands{swap_first_axes(graph.Reshape(layer.sources[0], {steps, in[-1]}))};
  for (int i = 0; i < 2; ++i) {
    std::vector<float> weights;
    AppendGates(layer.params[i], gru, weights);
    operands.push_back(graph.Constant(Blob::From(layer.params[i].shape().Batched(1), weights)));
  }
  std::vector<float> biases;
  for (size_t i = 2; i < layer.params.size(); ++i) AppendGates(layer.params[i], gru, biases);
  operands.push_back(biases.empty() ? ""
                                    : graph.Constant(Blob::From({1, std::ssize(biases)}, biases)));
  if (layer.sources.size() > 1)
    operands.insert(operands.end(),
                    {"", graph.Op("Unsqueeze", {layer.sources[1], graph.List({0})})});

  Attributes attributes{{"hidden_size", hidden}};
  if (gru) attributes["linear_before_reset"] = int64_t{1};
  Value y = swap_first_axes(
      graph.Op("Squeeze", {graph.Op(gru ? "GRU" : "LSTM", operands, attributes), graph.List({1})}));
  return layer.out().rank() == 3 ? y : graph.Reshape(graph.Slice(y, 1, steps - 1, steps), {hidden});
}

}  // namespace lamina::exporting
