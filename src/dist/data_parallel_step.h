#pragma once

#include <functional>
#include <optional>

#include "dist/gradient_all_reduce.h"
#include "dist/loss_weights.h"

namespace lamina {

// Trains on batches that are split into micro-batches and data-parallel shards; see BatchSplit.
class DataParallelStep {
 public:
  using Describe = std::function<StepRecord(int64_t step, int64_t micro_batch)>;

  // `accumulated` is GradientAllReduce's `earlier`.
  DataParallelStep(const NeuralNet& net, const ParamStore& params, Ranks& ranks, Blob accumulated);
  DataParallelStep(const DataParallelStep&) = delete;
  DataParallelStep& operator=(const DataParallelStep&) = delete;

  std::vector<Op> LastMicroBatch() const { return all_reduce_.LastMicroBatch(loss_weights_.Ops()); }
  // Enqueues the steps [begin, end). `last` replays the last micro-batch, and then the update.
  void Run(int64_t begin, int64_t end, Replayer& last, const Describe& describe);

 private:
  // Whether the step is one micro-batch, with nothing for the host to do. All ranks get the same
  // answer.
  bool IsSimple(int64_t step) const;
  void RunMicroBatch(Replayer& replayer, const StepRecord& record) const;

  const NeuralNet* net_;
  LossWeights loss_weights_;
  GradientAllReduce all_reduce_;
  Replayer early_;
};

}  // namespace lamina
