#include "dist/gradient_all_reduce.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "ops/elementwise.h"

namespace lamina {

std::vector<Bucket> FindBuckets(const Plan& plan, const ParamStore& params) {
  // The limits on a bucket's size. A small bucket costs more in latency than its overlap saves, and
  // with a few large ones, little of the all-reduce overlaps the backward pass.
  constexpr int64_t kLeastBytes = 256 << 10;
  constexpr int64_t kMostBytes = 25 << 20;
  const BlobSpec grads = params.grads_spec();
  const int64_t wanted =
      std::clamp(grads.bytes() / 8, kLeastBytes, kMostBytes) / SizeOf(grads.dtype);

  std::map<int64_t, size_t, std::greater<>> last_calls;  // By the param's offset.
  for (size_t i = 0; i < plan.calls.size(); ++i) {
    const Operands<int>& operands = plan.calls[i].operands;
    for (const std::vector<int>* written : {&operands.param_grads, &operands.outputs}) {
      for (const int id : *written) {
        if (id != kNoTensor && plan.tensors[id].home == Tensor::Home::kParamGrad)
          last_calls[plan.tensors[id].param->offset] = i;
      }
    }
  }
  std::vector<Bucket> buckets;
  int64_t end = grads.shape.size();
  size_t last_call = 0;
  for (const auto& [offset, call] : last_calls) {
    last_call = std::max(last_call, call);
    if (end - offset < wanted && offset > 0) continue;
    buckets.push_back({offset, end - offset, last_call});
    end = offset;
    last_call = 0;
  }
  std::ranges::stable_sort(buckets, {}, &Bucket::last_call);
  return buckets;
}

std::vector<int64_t> BucketBytes(const Plan& plan, const ParamStore& params) {
  std::vector<int64_t> bytes;
  for (const Bucket& bucket : FindBuckets(plan, params))
    bytes.push_back(bucket.size * SizeOf(params.dtype()));
  return bytes;
}

std::vector<Op> GradientAllReduce::EarlyMicroBatch(std::vector<Op> ops) const {
  if (earlier_.empty()) return ops;
  ops.push_back({"accumulate", [this](const StepRecord*) {
                   RunOp(AddOp{earlier_, params_->grads(), earlier_});
                 }});
  return ops;
}

std::vector<Op> GradientAllReduce::LastMicroBatch(const std::vector<Op>& ops) const {
  const std::vector<Bucket> buckets = FindBuckets(net_->plan(), *params_);
  std::vector<Op> all;
  auto next = buckets.begin();
  for (size_t i = 0; i < ops.size(); ++i) {
    Op op = ops[i];
    if (ranks_->several() && next != buckets.begin()) {
      // A host op ends a graph, and no all-reduce may continue past the end of one.
      if (op.on_host) all.push_back(Wait());
      op.run = [run = op.run, this](const StepRecord* step) {
        run(step);
        ranks_->all_reducer().Nudge();
      };
    }
    all.push_back(std::move(op));
    while (next != buckets.end() && next->last_call == i) all.push_back(Send(*next++));
  }
  if (!params_->drifting().empty()) all.push_back(SendStates());
  if (ranks_->several()) all.push_back(Wait());
  return all;
}

Op GradientAllReduce::Send(const Bucket& bucket) const {
  const Blob grads = params_->grads().Rows(bucket.offset, bucket.size);
  const Blob earlier = earlier_.empty() ? Blob() : earlier_.Rows(bucket.offset, bucket.size);
  return {"sum of " + FormatBytes(grads.bytes()), [this, grads, earlier](const StepRecord*) {
            if (!earlier.empty()) {
              RunOp(AddOp{grads, earlier, grads});
              earlier.Zero();
            }
            if (ranks_->several()) ranks_->all_reducer().Start(grads);
          }};
}

Op GradientAllReduce::SendStates() const {
  return {"rank 0's states", [this, states = params_->drifting()](const StepRecord*) {
            if (!ranks_->leads()) states.Zero();
            ranks_->all_reducer().Start(states);
          }};
}

Op GradientAllReduce::Wait() const {
  return {"wait for the sums", [this](const StepRecord*) { ranks_->all_reducer().Wait(); }};
}

}  // namespace lamina
