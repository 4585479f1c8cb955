#pragma once

#include <functional>
#include <optional>

#include "dist/gradient_all_reduce.h"
#include "dist/loss_weights.h"

namespace lamina {

// Trains on batches that are cut up among passes and ranks; see Division.
class DividedStep {
 public:
  using Describe = std::function<StepRecord(int64_t step, int64_t pass)>;

  DividedStep(const NeuralNet& net, const ParamStore& params, Ranks& ranks);
  DividedStep(const DividedStep&) = delete;
  DividedStep& operator=(const DividedStep&) = delete;

  std::vector<Op> LastPass() const { return sum_.LastPass(shares_.Ops()); }
  // Enqueues the steps [begin, end). `last` replays the last pass, and then the update.
  void Run(int64_t begin, int64_t end, Replayer& last, const Describe& describe);

 private:
  // Whether the step is one pass, with nothing for the host to do. All ranks say the same.
  bool IsSimple(int64_t step) const;
  void RunPass(Replayer& replayer, const StepRecord& record) const;

  const NeuralNet* net_;
  LossShares shares_;
  GradientSum sum_;
  Replayer early_;
};

}  // namespace lamina
