#include "net/evaluator.h"

#include <algorithm>
#include <array>

#include "net/net_buckets.h"

namespace lamina {

Evaluator::Evaluator(const NeuralNet& net, int64_t most_batches, Ranks& ranks)
    : net_(&net), ranks_(&ranks), batches_(net.batches().per_epoch()) {
  if (most_batches > 0)
    batches_ = net.batches().wraps ? most_batches : std::min(batches_, most_batches);
}

Scores Evaluator::Run(int64_t round) {
  RunSteps(std::array{Begin(round)});
  return End();
}

Steps Evaluator::Begin(int64_t round) {
  first_batch_ = net_->batches().wraps ? round * batches_ : 0;
  net_->metrics().Zero();
  const BatchSplit::Range own = IsShared()
                                    ? BatchSplit::Part(batches_, ranks_->rank(), ranks_->size())
                                    : BatchSplit::Range{0, ranks_->leads() ? batches_ : 0};
  const int64_t begin = first_batch_ + own.first;
  const int64_t end = begin + own.count;
  return {net_, begin, end, [=, this] {
            ForEachBucketRun(*net_, begin, end, std::bind_front(&Evaluator::Replay, this));
          }};
}

void Evaluator::Replay(const NeuralNet& net, int64_t begin, int64_t end) {
  const bool captures = net.plan().options.Enabled(kCapturePass);
  Replayer& replayer =
      replayers_.try_emplace(&net, net.ops(), net.device(), captures).first->second;
  replayer.Run(begin, end, [&](int64_t batch) { return StepRecord{net.batches().At(batch)}; });
}

Scores Evaluator::End() const {
  if (!IsShared()) ranks_->WaitForAll();
  return net_->ReadScores(net_->batches().RowsBefore(batches_), *ranks_);
}

// Rows that are written out must come in order, from one process.
bool Evaluator::IsShared() const {
  return std::ranges::none_of(net_->plan().nodes, &Node::writes_rows);
}

}  // namespace lamina
