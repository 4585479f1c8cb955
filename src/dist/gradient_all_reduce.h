// Adds up the gradients of a batch's parts: over the passes in a buffer of its own, and over the
// ranks in buckets, each of which leaves as soon as the backward pass has filled it.
#pragma once

#include <vector>

#include "net/neural_net.h"

namespace lamina {

// A run of the flat gradients, in elements.
struct Bucket {
  int64_t offset = 0;
  int64_t size = 0;
  size_t last_call = 0;  // That writes to it.
};

// In the order in which they fill.
std::vector<Bucket> FindBuckets(const Plan& plan, const ParamStore& params);
std::vector<int64_t> BucketBytes(const Plan& plan, const ParamStore& params);

class GradientAllReduce {
 public:
  GradientAllReduce(const NeuralNet& net, const ParamStore& params, Ranks& ranks);

  // Both take an op for each of the net's calls. The last pass leaves the sum in the gradients.
  std::vector<Op> EarlyMicroBatch(std::vector<Op> ops) const;
  std::vector<Op> LastMicroBatch(const std::vector<Op>& ops) const;

 private:
  Op Send(const Bucket& bucket) const;
  Op SendStates() const;
  Op Wait() const;

  const NeuralNet* net_;
  const ParamStore* params_;
  Ranks* ranks_;
  Blob earlier_;  // The sum over a step's passes so far. It is 0 between steps.
};

}  // namespace lamina
