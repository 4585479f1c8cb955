#include "train/worker.h"

#include <algorithm>

#include "base/fail.h"
#include "model/model_file.h"

namespace lamina {
namespace {

constexpr const char* kMetricsTensor = "lamina/metrics";
constexpr const char* kLossScaleTensor = "lamina/loss_scale";

std::unique_ptr<DataParallelStep> DataParallelStepOf(const PlannedJob& planned) {
  if (planned.train_net().batches().split.whole()) return nullptr;
  return std::make_unique<DataParallelStep>(planned.train_net(), planned.params(), planned.ranks());
}

std::vector<Op> StepOps(const PlannedJob& planned, const DataParallelStep* divided) {
  std::vector<Op> ops = divided != nullptr ? divided->LastMicroBatch() : planned.train_net().ops();
  ops.push_back(planned.updater().op());
  return ops;
}

}  // namespace

std::string OptimizerStateName(int index, const Param& param) {
  return fmt::format("lamina/history{}/{}", index, param.name);
}

Worker::Worker(const PlannedJob& planned)
    : planned_(&planned),
      first_step_(planned.job().proto().step()),
      divided_(DataParallelStepOf(planned)),
      reduced_metrics_(planned.ranks().several()
                           ? Blob(planned.train_net().metrics().spec(), planned.device())
                           : planned.train_net().metrics()),
      replayer_(StepOps(planned, divided_.get()), planned.device(),
                planned.train_net().plan().options.Enabled(kCapturePass)) {}

void Worker::Train(int64_t begin, int64_t end) {
  const auto describe = [&](int64_t step, int64_t micro_batch = 0) {
    return Describe(step, micro_batch);
  };
  divided_ ? divided_->Run(begin, end, replayer_, describe) : replayer_.Run(begin, end, describe);
}

StepRecord Worker::Describe(int64_t step, int64_t micro_batch) const {
  // Only a benchmark runs past the end, where the rate could be 0 and the update skipped.
  const int64_t in_schedule = step % std::max<int64_t>(planned_->total_steps(), 1);
  const int64_t count = std::max<int64_t>(step - first_step_, 0) + 1;
  return planned_->updater().Describe(planned_->train_net().batches().ShardAt(step, micro_batch),
                                      count, planned_->learning_rate().At(in_schedule));
}

NamedBlobs Worker::NameOptimizerState(int index, const Blob& flat) const {
  NamedBlobs named;
  for (const Param& param : planned_->params().params()) {
    if (!param.has_optimizer_state()) continue;
    named[OptimizerStateName(index, param)] = ParamStore::Slice(flat, param);
  }
  return named;
}

void Worker::PoolMetrics() const {
  if (!planned_->ranks().several()) return;
  const Blob sums = planned_->train_net().metrics().To(Cpu());
  planned_->ranks().AllReduce(sums);
  reduced_metrics_.CopyFrom(sums);
}

std::vector<Blob> Worker::State() const {
  std::vector<Blob> state{planned_->params().values(), reduced_metrics_};
  for (int i = 0; i < planned_->updater().num_states(); ++i)
    state.push_back(planned_->updater().state(i));
  if (!planned_->params().loss_scale().empty()) state.push_back(planned_->params().loss_scale());
  return state;
}

Snapshot Worker::Name(int64_t step, const std::vector<Blob>& state) const {
  auto next = state.begin();
  Snapshot snapshot{step, planned_->params().Named(*next++)};
  snapshot.tensors[kMetricsTensor] = *next++;
  for (int i = 0; i < planned_->updater().num_states(); ++i)
    snapshot.tensors.merge(NameOptimizerState(i, *next++));
  if (next != state.end()) snapshot.tensors[kLossScaleTensor] = *next;
  return snapshot;
}

Snapshot Worker::Save(int64_t step) const {
  std::vector<Blob> state = State();
  for (Blob& blob : state) blob = blob.To(Cpu());
  return Name(step, state);
}

void Worker::Restore(const NamedBlobs& tensors) const {
  FillParams(planned_->params(), tensors);
  NamedBlobs rest{{kMetricsTensor, planned_->train_net().metrics()}};
  for (int i = 0; i < planned_->updater().num_states(); ++i) {
    rest.merge(NameOptimizerState(i, planned_->updater().state(i)));
  }
  // A run may go on in another precision, or on a device that lacks fp16.
  const Blob& loss_scale = planned_->params().loss_scale();
  if (!loss_scale.empty() && tensors.contains(kLossScaleTensor))
    rest[kLossScaleTensor] = loss_scale;
  for (const auto& [name, blob] : rest) FillFrom(tensors, name, blob);
  if (!planned_->ranks().leads()) planned_->train_net().metrics().Zero();
  planned_->updater().ForgetBadStep();
}

}  // namespace lamina
