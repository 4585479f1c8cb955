#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "data/batches.h"
#include "lamina/driver.h"
#include "net/op.h"
#include "net/persistent_net.h"
#include "net/plan.h"
#include "runtime/ranks.h"

namespace lamina {

class Stream;

// What one input layer reads.
struct BoundInput {
  Dataset data;  // Where the device can read it.
  std::shared_ptr<Stream> stream{};
};

// One of a job's nets, planned in full when it is made, and given its memory afterwards.
class NeuralNet {
 public:
  // Allocates nothing. Throws Error if the layers do not fit together.
  NeuralNet(NetSpec spec, std::vector<DataSpec> inputs, PlanOptions options, ParamStore& params);
  NeuralNet(const NeuralNet&) = delete;
  NeuralNet& operator=(const NeuralNet&) = delete;

  const Plan& plan() const { return plan_; }
  Device& device() const { return *plan_.options.setting.device; }
  const Batches& batches() const { return batches_; }

  // The params must be allocated. Nets that take turns can share an `arena`: nothing in it lasts
  // from one step to the next.
  void Bind(std::vector<BoundInput> inputs, const Blob& arena);
  const std::vector<BoundInput>& inputs() const { return inputs_; }

  // The net that runs that step's batch: this one, or its copy for a shorter length bucket. They
  // share their inputs, arena and metrics.
  const NeuralNet& For(int64_t step) const;

  // One op, and its blobs, for each of the plan's calls.
  const std::vector<Op>& ops() const { return ops_; }
  const std::vector<Bindings>& bindings() const { return bindings_; }
  const PersistentNet* persistent() const { return persistent_ ? &*persistent_ : nullptr; }
  Blob result(size_t index) const { return *BlobOf(plan_.results[index]); }

  // The running sums of all metrics, and the means that they stand for. Reading waits for the
  // device.
  const Blob& metrics() const { return metrics_; }
  Scores ReadScores(int64_t rows, Ranks& ranks = Ranks::Alone()) const;
  std::vector<std::string> ScoreNames() const;

 private:
  void FindBatches();
  void CheckBatchAxis() const;
  void PlanBuckets(ParamStore& params);  // In net_buckets.cc, as For is.
  std::optional<Blob> BlobOf(int id) const;
  Bindings BindCall(const Call& call) const;

  Plan plan_;
  const ParamStore* params_;
  Batches batches_;
  std::vector<BoundInput> inputs_;
  Blob arena_;
  Blob metrics_;
  std::vector<Bindings> bindings_;
  std::vector<Op> ops_;
  std::optional<PersistentNet> persistent_;
  std::list<NeuralNet> shorter_;  // In rising order.
};

}  // namespace lamina
