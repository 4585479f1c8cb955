#include "net/evaluator.h"

#include <algorithm>

namespace lamina {

Evaluator::Evaluator(const NeuralNet& net, int64_t most_batches)
    : net_(&net),
      batches_(net.batches().per_epoch()),
      replayer_(net.ops(), net.device(), net.plan().options.Enabled(kCapturePass)) {
  if (most_batches > 0) batches_ = std::min(batches_, most_batches);
}

StepRecord Evaluator::Describe(int64_t batch) const { return {net_->batches().At(batch)}; }

Scores Evaluator::Run() {
  net_->metrics().Zero();
  replayer_.Run(0, batches_, [&](int64_t batch) { return Describe(batch); });
  return net_->ReadScores(net_->batches().RowsBefore(batches_));
}

}  // namespace lamina
