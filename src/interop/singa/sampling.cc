// A net that samples feeds its output back to its kRNNDummy. That loop, and each GRU's own, becomes
// a pair of layers that carry a value from one step to the next.
#include <algorithm>
#include <optional>

#include "base/fail.h"
#include "interop/singa/steps.h"

namespace lamina::singa {
namespace {

// `recall` gives what `source` did at the step before.
PlacedLayer Remembering(PlacedLayer& recall, const std::string& source, const std::string& input) {
  recall.conf.add_srclayers(input);
  PlacedLayer remember = Companion(recall, "remember#" + recall.conf.name(), kRemember);
  remember.conf.add_srclayers(source);
  remember.conf.add_param()->set_share_from(recall.conf.name() + ".state");
  return remember;
}

BatchProto BatchOf(const RNNDummyProto& conf) {
  BatchProto batch;
  *batch.mutable_shape() = conf.shape();
  batch.set_low(conf.low());
  batch.set_high(conf.high());
  batch.set_integer(conf.integer());
  return batch;
}

void CloseLoop(const PlacedLayer& dummy, const std::string& input, Layers& rewritten) {
  const RNNDummyProto& own = dummy.conf.rnn_dummy_conf();
  PlacedLayer recall = Companion(dummy, dummy.conf.name(), kRecall);
  *recall.conf.mutable_batch_conf()->mutable_shape() = own.shape();
  InitProto& first = *recall.conf.add_param()->mutable_init();
  first.set_type(kUniform);
  first.set_low(own.low());
  first.set_high(own.high());
  first.set_integer(own.integer());
  rewritten.push_back(Remembering(recall, own.dynamic_srclayer(), input));
  rewritten.push_back(recall);
}

void CarryState(PlacedLayer& gru, int64_t rows, const std::string& input, Layers& rewritten) {
  PlacedLayer recall = Companion(gru, "state#" + gru.conf.name(), kRecall);
  recall.conf.mutable_batch_conf()->add_shape(rows);
  recall.conf.mutable_batch_conf()->add_shape(gru.conf.gru_conf().dim_hidden());
  rewritten.push_back(Remembering(recall, gru.conf.name(), input));
  rewritten.push_back(recall);
  gru.conf.add_srclayers(recall.conf.name());
}

}  // namespace

void RewriteSampling(const Job& job, Layers& layers) {
  Layers rewritten;
  std::optional<PlacedLayer> looped;
  for (PlacedLayer& layer : layers) {
    if (layer.conf.type() != kRNNDummy) continue;
    const PlacedLayer dummy = layer;
    const RNNDummyProto& own = dummy.conf.rnn_dummy_conf();
    if (own.shape().empty())
      Fail("{}: it needs rnn_dummy_conf {{ shape: N }}", PlaceOf(job, layer));
    layer = Companion(dummy, (own.has_dynamic_srclayer() ? "rows#" : "") + dummy.conf.name(),
                      kRandomInput);
    *layer.conf.mutable_batch_conf() = BatchOf(own);
    if (!own.has_dynamic_srclayer()) continue;
    CloseLoop(dummy, layer.conf.name(), rewritten);
    looped = dummy;
  }
  for (PlacedLayer& layer : layers) {
    LayerProto& conf = layer.conf;
    if (conf.type() == kRandomInput && conf.batch_conf().shape_size() > 0 &&
        conf.store_conf().batchsize().empty()) {
      conf.mutable_store_conf()->add_batchsize(
          static_cast<int32_t>(std::min<int64_t>(conf.batch_conf().shape(0), INT32_MAX)));
      conf.mutable_store_conf()->set_wrap(true);
    }
    if (!looped) continue;
    const RNNDummyProto& own = looped->conf.rnn_dummy_conf();
    if (conf.type() == kGRU && conf.srclayers_size() == 1)
      CarryState(layer, own.shape(0), "rows#" + looped->conf.name(), rewritten);
    if (conf.type() == kOneHot && !conf.onehot_conf().has_vocab_size()) {
      conf.mutable_onehot_conf()->set_vocab_size(
          static_cast<int32_t>(std::clamp(own.high(), 0.0, 0x1p24)));
    }
  }
  // At the top, where no layer takes one of them for the layer above it.
  layers.insert(layers.begin(), rewritten.begin(), rewritten.end());
}

}  // namespace lamina::singa
