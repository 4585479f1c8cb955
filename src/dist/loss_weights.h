// A loss gives the gradient of the mean over the rows that it sees. Where those are a part of the
// batch, that gradient is weighed by the part's share of the whole mean, so that the parts add up.
// The share is usually that of the rows. With class weights or an ignored label it depends on the
// labels of all parts, which are then counted before the step.
#pragma once

#include <optional>
#include <vector>

#include "net/neural_net.h"
#include "net/replayer.h"

namespace lamina {

class LossWeights {
 public:
  LossWeights(const NeuralNet& net, Ranks& ranks);

  // The net's ops, with the gradients weighed.
  std::vector<Op> Ops() const;

  bool needs_counting() const { return !by_labels_.empty(); }
  // Both do nothing unless it does. Counting waits for the device.
  void Count(int64_t step);
  void Select(int64_t micro_batch) const;

 private:
  double WeightOfLabels(size_t call, int64_t rows) const;

  const NeuralNet* net_;
  Ranks* ranks_;
  std::vector<size_t> by_labels_;   // The gradient calls of such losses.
  std::optional<Replayer> labels_;  // The ops that make their labels.
  Blob shares_;                     // [passes, those losses], on the CPU.
  Blob selected_;                   // One row of that, on the device.
};

}  // namespace lamina
