// Sums the gradients of a batch's shards. Micro-batches are accumulated in a separate buffer. Ranks
// are all-reduced in buckets, and each bucket starts as soon as the backward pass has filled it.
#pragma once

#include <vector>

#include "net/neural_net.h"

namespace lamina {

// A range of the flat gradients, in elements.
struct Bucket {
  int64_t offset = 0;
  int64_t size = 0;
  size_t last_call = 0;  // The last layer call that writes to it.
};

// The buckets, in the order in which the backward pass fills them.
std::vector<Bucket> FindBuckets(const Plan& plan, const ParamStore& params);
std::vector<int64_t> BucketBytes(const Plan& plan, const ParamStore& params);

class GradientAllReduce {
 public:
  // `earlier` is zeros, as many as the gradients, or empty if there is one micro-batch. The nets of
  // several length buckets may share it.
  GradientAllReduce(const NeuralNet& net, const ParamStore& params, Ranks& ranks, Blob earlier)
      : net_(&net), params_(&params), ranks_(&ranks), earlier_(std::move(earlier)) {}

  // Both take an op for each of the net's calls. The last micro-batch leaves the sum in the
  // gradients.
  std::vector<Op> EarlyMicroBatch(std::vector<Op> ops) const;
  std::vector<Op> LastMicroBatch(const std::vector<Op>& ops) const;

 private:
  Op Send(const Bucket& bucket) const;
  Op SendStates() const;
  Op Wait() const;

  const NeuralNet* net_;
  const ParamStore* params_;
  Ranks* ranks_;
  Blob earlier_;  // The sum over a step's micro-batches so far. It is 0 between steps.
};

}  // namespace lamina
