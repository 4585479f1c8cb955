#include "net/evaluator.h"

#include <algorithm>

namespace lamina {

Evaluator::Evaluator(const NeuralNet& net, int64_t most_batches, Ranks& ranks)
    : net_(&net),
      ranks_(&ranks),
      batches_(net.batches().per_epoch()),
      replayer_(net.ops(), net.device(), net.plan().options.Enabled(kCapturePass)) {
  if (most_batches > 0)
    batches_ = net.batches().wraps ? most_batches : std::min(batches_, most_batches);
}

Scores Evaluator::Run(int64_t round) {
  const Batches& all = net_->batches();
  first_batch_ = all.wraps ? round * batches_ : 0;
  net_->metrics().Zero();
  // Rows that are written out must come in order, from one process.
  const bool shared = std::ranges::none_of(net_->plan().nodes, &Node::writes_rows);
  const BatchSplit::Range own = shared ? BatchSplit::Part(batches_, ranks_->rank(), ranks_->size())
                                       : BatchSplit::Range{0, ranks_->leads() ? batches_ : 0};
  replayer_.Run(first_batch_ + own.first, first_batch_ + own.first + own.count,
                [&](int64_t batch) { return StepRecord{all.At(batch)}; });
  if (!shared) ranks_->WaitForAll();
  return net_->ReadScores(all.RowsBefore(batches_), *ranks_);
}

}  // namespace lamina
