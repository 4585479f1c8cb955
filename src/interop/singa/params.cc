#include <algorithm>

#include "base/fail.h"
#include "interop/singa/steps.h"

namespace lamina::singa {
namespace {

// SINGA's are Wz, Wr, Wc, Uz, Ur, Uc and perhaps bz, br, bc. Ours hold three gates each, as r, z,
// c.
void JoinGates(LayerProto& conf) {
  const auto written = conf.param();
  conf.clear_param();
  for (int first = 0; first < written.size(); first += 3) {
    ParamProto& whole = *conf.add_param();
    const ParamProto& update = written[first];
    if (update.has_lr_scale()) whole.set_lr_scale(update.lr_scale());
    if (update.has_wd_scale()) whole.set_wd_scale(update.wd_scale());
    if (update.has_share_from()) whole.set_share_from(update.share_from());
    for (const int gate : {1, 0, 2}) {
      const ParamProto& part = written[first + gate];
      if (part.lr_scale() != whole.lr_scale() || part.wd_scale() != whole.wd_scale() ||
          part.has_share_from() != whole.has_share_from()) {
        Fail(
            "its params {} to {} are one here, and must agree in lr_scale, wd_scale and in being "
            "shared",
            first + 1, first + 3);
      }
      if (whole.has_share_from()) continue;
      SliceOfParamProto& slice = *whole.add_slice();
      if (part.has_name()) slice.set_name(part.name());
      if (part.has_init()) *slice.mutable_init() = part.init();
    }
  }
  if (conf.param_size() == 2) conf.mutable_gru_conf()->set_bias_term(false);
  if (conf.gru_conf().bias_term()) return HoldAtZero(*conf.add_param());
  if (conf.param_size() == 3) conf.mutable_param()->RemoveLast();
}

void Rewrite(LayerProto& conf, bool is_singas_job) {
  for (ParamProto& param : *conf.mutable_param()) {
    if (param.has_user_type() || param.type() == kUser)
      Fail("a kind of param that was compiled into SINGA cannot run");
    if (param.share_from().starts_with("0#")) param.set_share_from(param.share_from().substr(2));
  }
  if (conf.type() == kGRU && (conf.param_size() == 6 || conf.param_size() == 9)) JoinGates(conf);
  // There, a convolution had only the params that were written.
  const bool convolves = conf.type() == kConvolution || conf.type() == kCudnnConv;
  if (is_singas_job && convolves && conf.param_size() == 1 &&
      !conf.convolution_conf().has_bias_term()) {
    conf.mutable_convolution_conf()->set_bias_term(false);
  }
}

}  // namespace

void RewriteParams(const Job& job, Layers& layers) {
  const bool is_singas_job =
      job.proto().has_train_one_batch() &&
      std::ranges::any_of(layers, [](const PlacedLayer& layer) {
        return layer.conf.type() == kRecordInput || layer.conf.type() == kCSVInput;
      });
  for (PlacedLayer& layer : layers)
    At(PlaceOf(job, layer), [&] { Rewrite(layer.conf, is_singas_job); });
}

void HoldAtZero(ParamProto& param) {
  param.set_lr_scale(0);
  param.mutable_init()->set_type(kConstant);
  param.mutable_init()->set_value(0);
}

}  // namespace lamina::singa
