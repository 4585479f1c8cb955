// A loss gives the gradient of the mean over the rows that it sees. If those are one shard of the
// batch, the gradient is weighted by the shard's fraction of the whole mean, so that the shards'
// gradients add up to the batch's. That is usually its fraction of the rows. With class weights or
// an ignored label, it depends on the labels of all shards, which are then counted before the step.
#pragma once

#include <optional>
#include <vector>

#include "net/neural_net.h"
#include "net/replayer.h"

namespace lamina {

class LossWeights {
 public:
  LossWeights(const NeuralNet& net, Ranks& ranks);

  // The net's ops, with the gradients weighted.
  std::vector<Op> Ops() const;

  bool needs_counting() const { return !by_labels_.empty(); }
  // Both do nothing unless needs_counting(). Count waits for the device.
  void Count(int64_t step);
  void Select(int64_t micro_batch) const;

 private:
  double WeightOfLabels(size_t call, int64_t rows) const;

  const NeuralNet* net_;
  Ranks* ranks_;
  // The gradient calls of the losses whose weights depend on labels.
  std::vector<size_t> by_labels_;
  std::optional<Replayer> labels_;  // The ops that make their labels.
  Blob fractions_;                  // [micro-batches, those losses], on the CPU.
  Blob selected_;                   // One row of that, on the device.
};

}  // namespace lamina
