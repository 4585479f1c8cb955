#include "train/saver.h"

#include <chrono>
#include <utility>

#include "model/merge_lora.h"
#include "train/divergence.h"

namespace lamina {
namespace {

Blob Fetched(const Blob& blob) {
  if (blob.device().kind() == DeviceKind::kCpu) return blob;
  Blob copy(blob.spec());
  blob.device().CopyAside(copy.raw(), blob.raw(), blob.bytes());
  return copy;
}

}  // namespace

Saver::Saver(const PlannedJob& planned, const Worker& worker, const Workspace& workspace,
             const RunLog& log, const Job& model_job, std::optional<int64_t> saved_step)
    : planned_(&planned),
      worker_(&worker),
      workspace_(&workspace),
      log_(&log),
      model_job_(&model_job),
      saved_step_(saved_step) {}

void Saver::Start(Checkpoint checkpoint) {
  Wait();
  std::vector<StateBuffer> state = CopyState();
  writing_ = std::async(
      std::launch::async, [this, waiting = std::move(checkpoint), state = std::move(state),
                           wait_for_copy = planned_->device().Fence()]() mutable {
        wait_for_copy();
        // The future keeps this function, and should not keep the tensors too.
        Checkpoint whole = std::move(waiting);
        for (StateBuffer& buffer : state) buffer.blob = Fetched(buffer.blob);
        whole.snapshot.tensors = CheckpointTensors(std::exchange(state, {}), planned_->params());
        RequireFinite(*planned_, whole.snapshot);
        Store(whole);
      });
}

std::vector<StateBuffer> Saver::CopyState() {
  std::vector<StateBuffer> state = worker_->State();
  Device& device = planned_->device();
  int64_t bytes = 0;
  for (const StateBuffer& buffer : state) bytes += buffer.blob.bytes();
  if (staging_.empty() && device.kind() != DeviceKind::kCpu &&
      bytes + kForLibraries < device.AvailableBytes()) {
    for (const StateBuffer& buffer : state) staging_.emplace_back(buffer.blob.spec(), device);
  }
  for (size_t i = 0; i < state.size(); ++i) {
    const Blob copy = staging_.empty() ? Blob(state[i].blob.spec()) : staging_[i];
    copy.CopyFrom(std::exchange(state[i].blob, copy));
  }
  return state;
}

void Saver::Write(const Checkpoint& checkpoint) {
  Wait();
  if (saved_step_ < checkpoint.snapshot.step) Store(checkpoint);
}

void Saver::Store(const Checkpoint& checkpoint) {
  const JobProto& conf = planned_->job().proto();
  const int64_t step = checkpoint.snapshot.step;
  log_->Sync();
  WriteCheckpoint(workspace_->checkpoint(step), *model_job_, checkpoint);
  saved_step_ = step;
  WriteBest(checkpoint.best);
  if (conf.has_keep_checkpoints()) workspace_->KeepCheckpoints(step, conf.keep_checkpoints());
  since_saved_ = {};
}

void Saver::WriteBest(const BestSoFar& best) {
  if (!planned_->job().proto().has_keep_checkpoints() || !best.step ||
      best.step == saved_best_step_)
    return;
  WriteModel(workspace_->best(), MergedIfAsked({*model_job_, *best.step, best.params}));
  saved_best_step_ = best.step;
}

bool Saver::TimeIsUp() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return false;
  Wait();
  const JobProto& conf = planned_->job().proto();
  return conf.has_checkpoint_seconds() && since_saved_.seconds() > conf.checkpoint_seconds();
}

void Saver::Wait() {
  if (writing_.valid()) writing_.get();
}

}  // namespace lamina
