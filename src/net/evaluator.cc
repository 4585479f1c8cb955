#include "net/evaluator.h"

#include <algorithm>

namespace lamina {

Evaluator::Evaluator(const NeuralNet& net, int64_t most_batches)
    : net_(&net),
      batches_(net.batches().per_epoch()),
      replayer_(net.ops(), net.device(), net.plan().options.Enabled(kCapturePass)) {
  if (most_batches > 0)
    batches_ = net.batches().wraps ? most_batches : std::min(batches_, most_batches);
}

Scores Evaluator::Run(int64_t round) {
  const Batches& all = net_->batches();
  first_batch_ = all.wraps ? round * batches_ : 0;
  net_->metrics().Zero();
  replayer_.Run(first_batch_, first_batch_ + batches_,
                [&](int64_t batch) { return StepRecord{all.At(batch)}; });
  return net_->ReadScores(all.RowsBefore(batches_));
}

}  // namespace lamina
