#include "interop/huggingface/net_part.h"

#include <fmt/format.h>

namespace lamina::huggingface {

void NetPart::AddLayer(std::string_view name, std::string_view settings,
                       const std::vector<std::string>& more) {
  layers += fmt::format("  layer {{ name: {:<12}  {}", fmt::format("\"{}\"", name), settings);
  for (const std::string& line : more) layers += "\n          " + line;
  layers += " }\n";
}

void NetPart::AddDropout(std::string_view name, double ratio) {
  if (ratio > 0)
    AddLayer(name, fmt::format("type: kDropout  dropout_conf {{ dropout_ratio: {} }}", ratio));
}

void NetPart::AddEmbedding(const std::string& module, int64_t vocabulary, int64_t width) {
  AddLayer("embed", "type: kEmbedding  srclayers: \"data\"",
           {fmt::format("embedding_conf {{ vocab_size: {}  feature_dim: {}  padding_id: -1 }}",
                        vocabulary, width)});
  Map("embed.weight", module + ".weight", {vocabulary, width});
}

void NetPart::AddLayerNorm(const std::string& name, const std::string& module, int64_t width,
                           double epsilon) {
  AddLayer(name, fmt::format("type: kLayerNorm  layernorm_conf {{ epsilon: {} }}", epsilon),
           {"param { wd_scale: 0 }  param { wd_scale: 0 }"});
  MapLayerNorm(name, module, width);
}

void NetPart::AddLinear(const std::string& name, const Linear& linear, int64_t inputs, Bias bias) {
  const bool biased = bias == Bias::kYes;
  AddLayer(name,
           fmt::format("type: kInnerProduct  innerproduct_conf {{ num_output: {}  axis: -1{} }}",
                       linear.outputs, biased ? "" : "  bias_term: false"),
           {std::string("param { init { type: kGaussian  std: 0.02 } }") +
            (biased ? "  param { init { type: kConstant  value: 0 }  wd_scale: 0 }" : "")});
  MapLinear(name, {linear}, inputs, bias);
}

void NetPart::Map(const std::string& param, const std::string& tensor, const Shape& shape) {
  weights.push_back({param, shape, {{tensor, shape}}});
}

void NetPart::MapLayerNorm(const std::string& layer, const std::string& module, int64_t width) {
  Map(layer + ".weight", module + ".weight", {width});
  Map(layer + ".bias", module + ".bias", {width});
}

void NetPart::MapLinear(const std::string& layer, const std::vector<Linear>& linears,
                        int64_t inputs, Bias bias) {
  std::vector<Weight::Tensor> matrices, biases;
  int64_t outputs = 0;
  for (const Linear& linear : linears) {
    matrices.push_back({linear.module + ".weight", {linear.outputs, inputs}});
    biases.push_back({linear.module + ".bias", {linear.outputs}});
    outputs += linear.outputs;
  }
  weights.push_back({layer + ".weight", {outputs, inputs}, matrices});
  if (bias == Bias::kYes) weights.push_back({layer + ".bias", {outputs}, biases});
}

NetPart& NetPart::operator+=(const NetPart& more) {
  layers += more.layers;
  weights.insert(weights.end(), more.weights.begin(), more.weights.end());
  return *this;
}

}  // namespace lamina::huggingface
