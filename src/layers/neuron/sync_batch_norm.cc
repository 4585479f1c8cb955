#include "layers/neuron/sync_batch_norm.h"

#include "ops/elementwise.h"
#include "runtime/dispatch.h"
#include "runtime/step_record.h"

namespace lamina {

SyncBatchNorm::SyncBatchNorm(SetupContext& net, int64_t channels)
    : pairs_(net.AddScratch({{2, channels}, MasterType(net.dtype())})),
      moments_(net.AddScratch({{2, channels}, DType::kFloat64})) {}

// The pairs take the place of the running statistics. With a momentum of 1, the kernels write the
// statistics of this rank's rows there. After the all-reduce they are those of all rows, and the
// kernels apply them.
void SyncBatchNorm::Forward(const BatchNormTask& task, const Pass& pass) const {
  const Blob& pairs = pass.buffer(pairs_);
  const Blob& moments = pass.buffer(moments_);
  BatchNormTask half = task;
  half.running_mean = pairs.Rows(0, 1);
  half.running_var = pairs.Rows(1, 1);
  half.momentum = 1;
  half.writes = false;
  pairs.Zero();
  RunOp(BatchNormOp{half});

  RunOp(ToMomentsOp{task, pairs, moments});
  pass.AllReduce(moments);
  RunOp(FromMomentsOp{task, moments, pairs});

  half.from_batch = false;
  half.writes = true;
  RunOp(BatchNormOp{half});
}

// dx needs the means of the params' gradients over all rows. The kernels divide by this rank's
// number of rows, so they are given the all-reduced sums times this rank's fraction of the rows.
void SyncBatchNorm::Backward(BatchNormTask task, const Pass& pass) const {
  const Blob& pairs = pass.buffer(pairs_);
  task.writes = false;
  RunOp(BatchNormGradientOp{task});

  pairs.Rows(0, 1).CopyFrom(task.weight_grad);
  pairs.Rows(1, 1).CopyFrom(task.bias_grad);
  pass.AllReduce(pairs);
  RunOp(WeighOp{&RecordOf(*pass.step()).fraction_of_micro_batch, false, pairs});

  task.weight_grad = pairs.Rows(0, 1);
  task.bias_grad = pairs.Rows(1, 1);
  task.sums = false;
  task.writes = true;
  RunOp(BatchNormGradientOp{task});
}

}  // namespace lamina
