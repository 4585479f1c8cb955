#pragma once

#include <cstdint>

#include "net/neural_net.h"
#include "net/replayer.h"

namespace lamina {

// Scores a validation or test net on its data.
class Evaluator {
 public:
  // It takes the first `most_batches` batches, or with 0 all of them.
  Evaluator(const NeuralNet& net, int64_t most_batches);

  Scores Run();
  int64_t batches() const { return batches_; }
  StepRecord Describe(int64_t batch) const;

 private:
  const NeuralNet* net_;
  int64_t batches_;
  Replayer replayer_;
};

}  // namespace lamina
