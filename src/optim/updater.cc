#include "optim/updater.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/log.h"
#include "job/schema.h"
#include "optim/rules.h"

namespace lamina {

ParamUpdater::ParamUpdater(const Job& job, const Setting& setting)
    : weight_decay_(job.proto().updater().weight_decay()) {
  const JobProto& whole = job.proto();
  if (!whole.has_updater() && whole.train_steps() == 0 && whole.epochs() == 0) return;
  const UpdaterProto& conf = whole.updater();
  place_ = fmt::format("{}: updater ({})", job.Where("updater"), TypeOf(conf));
  if (conf.param_size() > 0)
    Fail("{}: param belongs in a group; the updater itself takes what its groups leave", place_);
  if (conf.has_user_type())
    users_ = At(place_, [&] { return CreateUpdater(conf, place_, setting); });
  built_in_ = users_ == nullptr && conf.type() != kMuon && conf.group().empty();
  if (built_in_) {
    task_.rule = At(job.Where("updater"), [&] { return ReadRule(conf, place_); });
    for (std::string& name : StateNamesOf(task_.rule.kind)) AddState(std::move(name));
  } else if (users_ != nullptr && conf.group().empty() &&
             dynamic_cast<DeviceUpdater*>(users_.get()) == nullptr) {
    At(place_, [&] { SetUpOnHost(conf, setting); });
  } else {
    device_update_ = std::make_unique<DeviceUpdate>(ReadGroups(job, setting, std::move(users_)));
    for (std::string& name : device_update_->StateNames()) AddState(std::move(name));
  }
  ReadClipping(conf);
  if (!whole.has_ema()) return;
  average_.emplace(whole.ema());
  states_.push_back({"average", "lamina/average/", StateBuffer::Layout::kOptimizer});
}

void ParamUpdater::AddState(std::string name) {
  states_.push_back({std::move(name), fmt::format("lamina/history{}/", states_.size()),
                     StateBuffer::Layout::kOptimizer});
}

void ParamUpdater::SetUpOnHost(const UpdaterProto& conf, const Setting& setting) {
  const int count = users_->Setup(conf);
  if (count < 0) Fail("its Setup asks for {} buffers of optimizer state", count);
  for (int i = 0; i < count; ++i) AddState(fmt::format("history{}", i));
  if (setting.device->kind() == DeviceKind::kCpu) return;
  Warn(
      "{} runs on the host: each step stops the GPU for it, and copies all gradients one way and "
      "all params both ways",
      place_);
}

void ParamUpdater::ReadClipping(const UpdaterProto& conf) {
  task_.rule.clip_norm = conf.clip_norm();
  if (conf.clip_high() > conf.clip_low()) {
    task_.rule.clip_low = conf.clip_low();
    task_.rule.clip_high = conf.clip_high();
    if (!conf.has_clip_low() || !conf.has_clip_high()) {
      Warn("{}: the missing one of clip_low and clip_high is 0, so gradients keep one sign only",
           place_);
    }
  } else if (conf.clip_low() != 0 || conf.clip_high() != 0) {
    Warn("{}: clip_high is not above clip_low, so they have no effect", place_);
  }
}

std::optional<BuiltInUpdate> ParamUpdater::built_in_update() const {
  if (!built_in_ || average_) return std::nullopt;
  return BuiltInUpdate{&task_, weight_decay_};
}

void ParamUpdater::AssignParams(const ParamStore& params) {
  if (device_update_) device_update_->AssignParams(params);
}

int64_t ParamUpdater::ScratchBytes(const ParamStore& params) const {
  return (device_update_ ? device_update_->ScratchBytes(params) : 0) +
         (average_ ? params.grads_spec().bytes() : 0);
}

void ParamUpdater::Allocate(const ParamStore& params, const Blob& metrics) {
  Device& device = params.values().device();
  task_.chunks = ChunksOf(UpdatedParams(params), weight_decay_, true, device);
  task_.values = params.master_values();
  task_.grads = params.grads();
  task_.half_copy = params.half_copy();
  task_.loss_scale = params.loss_scale();
  if (average_) states_.back().blob = average_->Allocate(params);
  for (StateBuffer& state : std::span(states_).first(states_.size() - (average_ ? 1 : 0))) {
    state.blob = Blob(params.optimizer_state_spec(), on_host() ? Cpu() : device);
    task_.states.push_back(state.blob);
  }
  task_.norm_parts = Blob({UpdateTask::kNormParts}, DType::kFloat64, device);
  task_.metrics = metrics;
  task_.first_bad_step = Blob({1}, DType::kInt64, device);
  ForgetBadStep();
  const auto any = [&](ParamGroup::Kind kind) {
    return std::ranges::count(params.groups(), kind, &ParamGroup::kind) > 0;
  };
  using enum ParamGroup::Kind;
  has_work_ = !any(kByLayer) || any(kByUpdater) || any(kInGemm);
  if (device_update_) device_update_->Allocate(task_);
  if (on_host())
    user_update_ = std::make_unique<UserUpdate>(std::move(users_), place_, params, task_.states,
                                                weight_decay_);
}

Op ParamUpdater::op() const {
  const auto run = [this](const StepRecord* step) {
    if (!has_work_) return;
    if (device_update_) {
      device_update_->Run(task_, step);
    } else {
      built_in_ ? RunOp(UpdateOp{task_, step}) : user_update_->Run(task_, step);
    }
    if (average_) average_->Update(step);
  };
  return {"update", run, on_host()};
}

std::optional<int64_t> ParamUpdater::FirstBadStep() const {
  int64_t step = -1;
  task_.first_bad_step.device().Copy(&step, task_.first_bad_step.raw(), sizeof step);
  return step < 0 ? std::nullopt : std::optional(step);
}

void ParamUpdater::ForgetBadStep() const {
  task_.first_bad_step.CopyFrom(Blob::From<int64_t>({1}, {-1}));
}

}  // namespace lamina
