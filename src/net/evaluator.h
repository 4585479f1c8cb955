#pragma once

#include <cstdint>
#include <map>

#include "net/neural_net.h"
#include "net/replayer.h"

namespace lamina {

// Scores a validation or test net on its data.
class Evaluator {
 public:
  // It takes `most_batches` batches, or with 0 all of them. Each rank takes some of those.
  Evaluator(const NeuralNet& net, int64_t most_batches, Ranks& ranks = Ranks::Alone());

  // Where batches wrap, each `round` goes on from the one before. Otherwise all take the first
  // rows.
  Scores Run(int64_t round = 0);
  // The same in two parts, for a caller that runs the steps of several nets together.
  Steps Begin(int64_t round);
  Scores End() const;
  int64_t batches() const { return batches_; }
  int64_t first_batch() const { return first_batch_; }  // Of the last run.

 private:
  bool IsShared() const;  // Among the ranks.
  void Replay(const NeuralNet& net, int64_t begin, int64_t end);

  const NeuralNet* net_;
  Ranks* ranks_;
  int64_t batches_;
  int64_t first_batch_ = 0;
  std::map<const NeuralNet*, Replayer> replayers_;  // For each length bucket that has run.
};

}  // namespace lamina
