#include "model/fold_batch_norm.h"

#include <fmt/core.h>

#include <cmath>

namespace lamina {
namespace {

// Empty if the file lacks it.
Blob TensorOf(const LayerProto& conf, int position, const char* usual, const NamedBlobs& tensors) {
  const ParamProto& own =
      position < conf.param_size() ? conf.param(position) : ParamProto::default_instance();
  const std::string name =
      own.has_share_from() ? own.share_from()
      : own.has_name()     ? own.name()
                           : (conf.has_params_of() ? conf.params_of() : conf.name()) + "." + usual;
  return tensors.contains(name) ? tensors.at(name) : Blob();
}

// Its output's channels, if they are also the first axis of its weight; else 0.
int64_t ChannelsOf(const LayerProto& conf) {
  if (conf.type() == kConvolution || conf.type() == kCudnnConv)
    return conf.convolution_conf().num_filters();
  const InnerProductProto& own = conf.innerproduct_conf();
  return conf.type() == kInnerProduct && own.axis() == 1 && !own.transpose() ? own.num_output() : 0;
}

bool Fold(const LayerProto& norm, LayerProto& product, NamedBlobs& tensors) {
  const int64_t channels = ChannelsOf(product);
  const bool convolves = product.type() != kInnerProduct;
  const bool has_bias =
      convolves ? product.convolution_conf().bias_term() : product.innerproduct_conf().bias_term();
  const Blob weight = TensorOf(product, 0, "weight", tensors);
  std::vector<double> weights = weight.empty() ? std::vector<double>() : weight.ToVector<double>();
  const auto per_channel = [&](const LayerProto& conf, int position, const char* usual) {
    const Blob blob = TensorOf(conf, position, usual, tensors);
    return blob.empty() || blob.size() != channels ? std::vector<double>()
                                                   : blob.ToVector<double>();
  };
  std::vector<double> bias =
      has_bias ? per_channel(product, 1, "bias") : std::vector<double>(channels);
  const std::vector<double> scale = per_channel(norm, 0, "weight");
  const std::vector<double> shift = per_channel(norm, 1, "bias");
  const std::vector<double> mean = per_channel(norm, 2, "running_mean");
  const std::vector<double> variance = per_channel(norm, 3, "running_var");
  if (weights.empty() || bias.empty() || scale.empty() || shift.empty() || mean.empty() ||
      variance.empty())
    return false;

  const size_t each = weights.size() / channels;
  for (int64_t c = 0; c < channels; ++c) {
    const double factor = scale[c] / std::sqrt(variance[c] + norm.bm_conf().epsilon());
    for (double& value : std::span(weights).subspan(c * each, each)) value *= factor;
    bias[c] = (bias[c] - mean[c]) * factor + shift[c];
  }
  product.clear_param();
  product.clear_params_of();
  for (const auto& [name, blob] : {std::pair("weight", Blob::From(weight.shape(), weights)),
                                   {"bias", Blob::From({channels}, bias)}}) {
    product.add_param()->set_name(
        fmt::format("({} with {}).{}", product.name(), norm.name(), name));
    tensors[product.param().rbegin()->name()] = blob.As(weight.dtype());
  }
  convolves ? product.mutable_convolution_conf()->set_bias_term(true)
            : product.mutable_innerproduct_conf()->set_bias_term(true);
  return true;
}

}  // namespace

void FoldBatchNorms(NetSpec& net, NamedBlobs& tensors) {
  std::vector<int> readers(net.layers.size());
  for (const LayerSpec& layer : net.layers) {
    for (const Link& source : layer.sources) ++readers[source.layer];
  }
  for (LayerSpec& layer : net.layers) {
    const LayerType type = layer.conf.type();
    if ((type != kBatchNorm && type != kBM && type != kCudnnBM) ||
        readers[layer.sources[0].layer] != 1)
      continue;
    LayerProto& product = net.layers[layer.sources[0].layer].conf;
    if (ChannelsOf(product) == 0 || !Fold(layer.conf, product, tensors)) continue;
    const std::string name = layer.name();
    layer.conf.Clear();
    layer.conf.set_name(name);
    layer.conf.set_type(kSplit);
    layer.type = LayerType_Name(kSplit);
  }
}

}  // namespace lamina
