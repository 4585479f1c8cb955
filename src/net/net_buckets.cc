#include "net/net_buckets.h"

#include "base/fail.h"
#include "data/stream.h"

namespace lamina {

void CutRowsTo(int64_t steps, NetSpec& spec) {
  for (LayerSpec& layer : spec.layers) {
    if (layer.role != Role::kInput) continue;
    layer.conf.mutable_text_conf()->set_length(static_cast<int32_t>(steps));
    layer.conf.mutable_text_conf()->clear_tokenizer_json();  // Each copy would hold its megabytes.
  }
}

void NeuralNet::PlanBuckets(ParamStore& params) {
  const std::vector<int64_t>& buckets = plan_.options.buckets;
  for (size_t i = 0; i + 1 < buckets.size(); ++i) {
    PlanOptions options = plan_.options;
    options.buckets = {buckets[i]};
    options.is_copy = true;
    At(fmt::format("in the length bucket of {} steps (see text_conf's buckets)", buckets[i]),
       [&] { shorter_.emplace_back(plan_.spec, plan_.inputs, options, params); });
    plan_.arena_bytes = std::max(plan_.arena_bytes, shorter_.back().plan_.arena_bytes);
  }
}

const NeuralNet& NeuralNet::For(int64_t step) const {
  if (shorter_.empty()) return *this;
  const int64_t longest = inputs_[0].stream->by_length()->LongestIn(step);
  for (const NeuralNet& copy : shorter_) {
    if (copy.plan_.options.buckets[0] >= longest) return copy;
  }
  return *this;
}

void ForEachBucketRun(const NeuralNet& net, int64_t begin, int64_t end,
                      const std::function<void(const NeuralNet&, int64_t, int64_t)>& run) {
  if (net.plan().options.buckets.empty()) return run(net, begin, end);
  for (int64_t step = begin; step < end; ++step) run(net.For(step), step, step + 1);
}

int64_t EvaluatedRow(const NeuralNet& net, int64_t step, int64_t batch_row) {
  if (net.plan().options.buckets.empty()) return step * net.batches().batch_size + batch_row;
  return net.inputs()[0].stream->by_length()->RowOf(net.batches().At(step), batch_row);
}

}  // namespace lamina
