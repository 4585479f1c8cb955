// Where a batch norm is the one reader of a convolution or an inner product, a net that only
// predicts scales that layer's weight and bias instead.
#include <fmt/format.h>

#include <cmath>

#include "lamina/job.pb.h"
#include "layers/fusion.h"

namespace lamina {
namespace {

using Tensors = std::map<std::string, Blob>;

// Empty if the file lacks it.
Blob TensorOf(const LayerProto& conf, int position, const char* usual, const Tensors& tensors) {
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

bool FoldBatchNorm(const LayerProto& norm, LayerProto& layer, Tensors& tensors) {
  const int64_t channels = ChannelsOf(layer);
  const bool convolves = layer.type() != kInnerProduct;
  const bool has_bias =
      convolves ? layer.convolution_conf().bias_term() : layer.innerproduct_conf().bias_term();
  const Blob weight = TensorOf(layer, 0, "weight", tensors);
  std::vector<double> weights = weight.empty() ? std::vector<double>() : weight.ToVector<double>();
  const auto per_channel = [&](const LayerProto& conf, int position, const char* usual) {
    const Blob blob = TensorOf(conf, position, usual, tensors);
    return blob.empty() || blob.size() != channels ? std::vector<double>()
                                                   : blob.ToVector<double>();
  };
  std::vector<double> bias =
      has_bias ? per_channel(layer, 1, "bias") : std::vector<double>(channels);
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
  layer.clear_param();
  layer.clear_params_of();
  for (const auto& [name, blob] : {std::pair("weight", Blob::From(weight.shape(), weights)),
                                   {"bias", Blob::From({channels}, bias)}}) {
    layer.add_param()->set_name(fmt::format("({} with {}).{}", layer.name(), norm.name(), name));
    tensors[layer.param().rbegin()->name()] = blob.As(weight.dtype());
  }
  convolves ? layer.mutable_convolution_conf()->set_bias_term(true)
            : layer.mutable_innerproduct_conf()->set_bias_term(true);
  return true;
}

class BatchNormFolding : public Folding {
 public:
  bool Fold(const LayerProto& reader, LayerProto& layer, Tensors& tensors) const override {
    const LayerType type = reader.type();
    return (type == kBatchNorm || type == kBM || type == kCudnnBM) && ChannelsOf(layer) > 0 &&
           FoldBatchNorm(reader, layer, tensors);
  }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<BatchNormFolding>("fuse_batch_norm"); }

}  // namespace lamina
