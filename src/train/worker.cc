#include "train/worker.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "model/model_file.h"
#include "net/net_buckets.h"

namespace lamina {
namespace {

std::vector<Op> StepOps(const NeuralNet& net, const PlannedJob& planned,
                        const DataParallelStep* data_parallel) {
  std::vector<Op> ops = data_parallel != nullptr ? data_parallel->LastMicroBatch() : net.ops();
  ops.push_back(planned.updater().op());
  return ops;
}

}  // namespace

Worker::Executor::Executor(const NeuralNet& net, const PlannedJob& planned, const Blob& accumulated)
    : data_parallel(net.batches().split.whole()
                        ? nullptr
                        : std::make_unique<DataParallelStep>(net, planned.params(), planned.ranks(),
                                                             accumulated)),
      replayer(StepOps(net, planned, data_parallel.get()), planned.device(),
               net.plan().options.Enabled(kCapturePass)) {}

Worker::Worker(const PlannedJob& planned)
    : planned_(&planned),
      first_step_(planned.job().proto().step()),
      accumulated_(planned.train_net().batches().split.micro_batches > 1
                       ? Blob(planned.params().grads_spec(), planned.device())
                       : Blob()),
      reduced_metrics_(planned.ranks().several()
                           ? Blob(planned.train_net().metrics().spec(), planned.device())
                           : planned.train_net().metrics()) {
  ExecutorOf(planned.train_net());
}

Worker::Executor& Worker::ExecutorOf(const NeuralNet& net) {
  return executors_.try_emplace(&net, net, *planned_, accumulated_).first->second;
}

void Worker::Replay(const NeuralNet& net, int64_t begin, int64_t end) {
  const auto describe = [&](int64_t step, int64_t micro_batch = 0) {
    return Describe(step, micro_batch);
  };
  auto& [data_parallel, replayer] = ExecutorOf(net);
  data_parallel ? data_parallel->Run(begin, end, replayer, describe)
                : replayer.Run(begin, end, describe);
}

void Worker::Train(int64_t begin, int64_t end) { RunSteps(std::array{StepsOf(begin, end)}); }

Steps Worker::StepsOf(int64_t begin, int64_t end) {
  const auto replay = [=, this] {
    ForEachBucketRun(planned_->train_net(), begin, end, std::bind_front(&Worker::Replay, this));
  };
  return {&planned_->train_net(), begin, end, replay, first_step_, [this](int64_t step) {
            return RateAt(step);
          }};
}

// Only a benchmark runs past the end, where the rate could be 0 and the update skipped.
double Worker::RateAt(int64_t step) const {
  return rate_factor_ *
         planned_->learning_rate().At(step % std::max<int64_t>(planned_->total_steps(), 1));
}

StepRecord Worker::Describe(int64_t step, int64_t micro_batch) const {
  return planned_->updater().rule().Describe(
      planned_->train_net().batches().ShardAt(step, micro_batch),
      std::max<int64_t>(step - first_step_, 0) + 1, RateAt(step));
}

void Worker::AllReduceMetrics() const {
  if (!planned_->ranks().several()) return;
  const Blob sums = planned_->train_net().metrics().To(Cpu());
  planned_->ranks().AllReduce(sums);
  reduced_metrics_.CopyFrom(sums);
}

std::vector<StateBuffer> Worker::StateBesideParams(const Blob& metrics) const {
  using enum StateBuffer::Layout;
  std::vector<StateBuffer> state = planned_->updater().states();
  state.push_back({"metrics", "lamina/metrics", kWhole, metrics});
  // It is not required, since a run may go on in another precision than it began in.
  if (const Blob& scale = planned_->params().loss_scale(); !scale.empty())
    state.push_back({"loss_scale", "lamina/loss_scale", kWhole, scale, false});
  return state;
}

std::vector<StateBuffer> Worker::State() const {
  std::vector<StateBuffer> state = StateBesideParams(reduced_metrics_);
  state.push_back({"params", "", StateBuffer::Layout::kValues, planned_->params().values()});
  return state;
}

Snapshot Worker::Save(int64_t step) const {
  std::vector<StateBuffer> state = State();
  for (StateBuffer& buffer : state) buffer.blob = buffer.blob.To(Cpu());
  return {step, CheckpointTensors(state, planned_->params())};
}

void Worker::Restore(const NamedBlobs& tensors) const {
  FillParams(planned_->params(), tensors);
  for (const StateBuffer& buffer : StateBesideParams(planned_->train_net().metrics())) {
    for (const auto& [name, blob] : CheckpointTensors({buffer}, planned_->params())) {
      if (buffer.required || tensors.contains(name)) FillFrom(tensors, name, blob);
    }
  }
  if (!planned_->ranks().leads()) planned_->train_net().metrics().Zero();
  planned_->updater().ForgetBadStep();
}

}  // namespace lamina
