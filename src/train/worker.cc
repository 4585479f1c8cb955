#include "train/worker.h"

#include <algorithm>

#include "base/fail.h"
#include "model/model_file.h"

namespace lamina {
namespace {

constexpr const char* kMetricsTensor = "lamina/metrics";
constexpr const char* kLossScaleTensor = "lamina/loss_scale";

std::unique_ptr<DividedStep> DividedStepOf(const PlannedJob& planned) {
  if (planned.train_net().batches().division.whole()) return nullptr;
  return std::make_unique<DividedStep>(planned.train_net(), planned.params(), planned.ranks());
}

std::vector<Op> StepOps(const PlannedJob& planned, const DividedStep* divided) {
  std::vector<Op> ops = divided != nullptr ? divided->LastPass() : planned.train_net().ops();
  ops.push_back(planned.updater().op());
  return ops;
}

}  // namespace

std::string HistoryName(int index, const Param& param) {
  return fmt::format("lamina/history{}/{}", index, param.name);
}

Worker::Worker(const PlannedJob& planned)
    : planned_(&planned),
      first_step_(planned.job().proto().step()),
      divided_(DividedStepOf(planned)),
      pooled_metrics_(planned.ranks().several()
                          ? Blob(planned.train_net().metrics().spec(), planned.device())
                          : planned.train_net().metrics()),
      replayer_(StepOps(planned, divided_.get()), planned.device(),
                planned.train_net().plan().options.Enabled(kCapturePass)) {}

void Worker::Train(int64_t begin, int64_t end) {
  const auto describe = [&](int64_t step, int64_t pass = 0) { return Describe(step, pass); };
  divided_ ? divided_->Run(begin, end, replayer_, describe) : replayer_.Run(begin, end, describe);
}

StepRecord Worker::Describe(int64_t step, int64_t pass) const {
  // Only a benchmark runs past the end, where the rate could be 0 and the update skipped.
  const int64_t in_schedule = step % std::max<int64_t>(planned_->total_steps(), 1);
  const int64_t count = std::max<int64_t>(step - first_step_, 0) + 1;
  return planned_->updater().Describe(planned_->train_net().batches().ShareAt(step, pass), count,
                                      planned_->learning_rate().At(in_schedule));
}

NamedBlobs Worker::NameHistory(int index, const Blob& flat) const {
  NamedBlobs named;
  for (const Param& param : planned_->params().params()) {
    if (!param.has_histories()) continue;
    named[HistoryName(index, param)] = ParamStore::Slice(flat, param);
  }
  return named;
}

void Worker::PoolMetrics() const {
  if (!planned_->ranks().several()) return;
  const Blob sums = planned_->train_net().metrics().To(Cpu());
  planned_->ranks().Sum(sums);
  pooled_metrics_.CopyFrom(sums);
}

std::vector<Blob> Worker::State() const {
  std::vector<Blob> state{planned_->params().values(), pooled_metrics_};
  for (int i = 0; i < planned_->updater().num_histories(); ++i)
    state.push_back(planned_->updater().history(i));
  if (!planned_->params().loss_scale().empty()) state.push_back(planned_->params().loss_scale());
  return state;
}

Snapshot Worker::Name(int64_t step, const std::vector<Blob>& state) const {
  auto next = state.begin();
  Snapshot snapshot{step, planned_->params().Named(*next++)};
  snapshot.tensors[kMetricsTensor] = *next++;
  for (int i = 0; i < planned_->updater().num_histories(); ++i)
    snapshot.tensors.merge(NameHistory(i, *next++));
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
  for (int i = 0; i < planned_->updater().num_histories(); ++i) {
    rest.merge(NameHistory(i, planned_->updater().history(i)));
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
