#include "optim/updater.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/log.h"
#include "job/settings.h"

namespace lamina {
namespace {

// The rule, and which block of settings it reads.
std::pair<UpdateRule, std::string> RuleOf(const UpdaterProto& conf) {
  using R = UpdateRule;
  const AdamProto& adam = conf.type() == kAdamMax ? conf.adammax_conf() : conf.adam_conf();
  switch (conf.type()) {
    case kSGD:
      return {{conf.momentum() == 0 ? R::kSgd : R::kMomentum, conf.momentum()}, ""};
    case kNesterov:
      return {{R::kNesterov, conf.momentum()}, ""};
    case kAdaGrad:
      return {{R::kAdaGrad}, ""};
    case kRMSProp:
      return {{R::kRmsProp, conf.rmsprop_conf().rho()}, "rmsprop_conf"};
    case kAdaDelta:
      return {{R::kAdaDelta, conf.adadelta_conf().rho()}, "adadelta_conf"};
    case kAdam:
      return {{R::kAdam, adam.beta1(), adam.beta2()}, "adam_conf"};
    case kAdamW:
      return {{R::kAdamW, adam.beta1(), adam.beta2()}, "adam_conf"};
    case kAdamMax:
      return {{R::kAdaMax, adam.beta1(), adam.beta2()}, "adammax_conf"};
    case kUserUpdater:
      break;
  }
  Fail("the job needs an updater with a type, such as updater {{ type: kAdam }}");
}

// The names of the buffers that the rule keeps, in the order in which the kernels take them.
std::vector<std::string> StateNamesOf(UpdateRule::Kind kind) {
  using R = UpdateRule;
  switch (kind) {
    case R::kMomentum:
    case R::kNesterov:
      return {"momentum"};
    case R::kAdaGrad:
      return {"sum_of_squares"};
    case R::kRmsProp:
      return {"mean_square"};
    case R::kAdaDelta:
      return {"mean_square", "mean_square_update"};
    case R::kAdam:
    case R::kAdamW:
      return {"first_moment", "second_moment"};
    case R::kAdaMax:
      return {"first_moment", "infinity_norm"};
    case R::kSgd:
      break;
  }
  return {};
}

Blob ChunksOf(const ParamStore& params, double weight_decay) {
  std::vector<UpdateChunk> chunks;
  for (const ParamGroup& group : params.groups()) {
    if (group.kind != ParamGroup::Kind::kByUpdater) continue;
    for (const Param* param : group.params) {
      UpdateChunk chunk = WholeChunk(*param, weight_decay);
      for (int64_t left = chunk.count; left > 0; left -= chunk.count, chunk.offset += chunk.count) {
        chunk.count = std::min<int64_t>(left, UpdateChunk::kLength);
        chunks.push_back(chunk);
      }
    }
  }
  Blob blob({std::ssize(chunks), sizeof(UpdateChunk)}, DType::kUInt8, params.values().device());
  blob.device().Copy(blob.raw(), chunks.data(), blob.bytes());
  return blob;
}

}  // namespace

ParamUpdater::ParamUpdater(const Job& job, const Setting& setting)
    : weight_decay_(job.proto().updater().weight_decay()) {
  const JobProto& whole = job.proto();
  if (!whole.has_updater() && whole.train_steps() == 0 && whole.epochs() == 0) return;
  const UpdaterProto& conf = whole.updater();
  place_ = fmt::format("{}: updater ({})", job.Where("updater"), TypeOf(conf));
  if (conf.has_user_type()) {
    At(place_, [&] { ChooseUsers(conf, setting); });
  } else {
    ChooseBuiltIn(job);
  }
  ReadClipping(conf);
}

void ParamUpdater::ChooseBuiltIn(const Job& job) {
  const UpdaterProto& conf = job.proto().updater();
  const auto [rule, block] = At(job.Where("updater"), [&] { return RuleOf(conf); });
  WarnOfUnreadBlocks(conf, {.settings = {block}}, place_);
  const bool adaptive = conf.type() != kSGD && conf.type() != kNesterov;
  if (adaptive ? conf.momentum() != 0 : conf.has_delta()) {
    Warn("{}: {} has no effect on this type", place_, adaptive ? "momentum" : "delta");
  }
  task_.rule = rule;
  task_.rule.epsilon = conf.delta();
  for (std::string& name : StateNamesOf(rule.kind)) AddState(std::move(name));
}

void ParamUpdater::AddState(std::string name) {
  states_.push_back({std::move(name), fmt::format("lamina/history{}/", states_.size()),
                     StateBuffer::Layout::kOptimizer});
}

void ParamUpdater::ChooseUsers(const UpdaterProto& conf, const Setting& setting) {
  built_in_ = false;
  users_ = Registry::Global().Create<Updater>(conf.user_type());
  if (!users_->Supports(MasterType(setting.dtype))) {
    Fail("it cannot compute in {}; change the job's precision", NameOf(MasterType(setting.dtype)));
  }
  WarnOfUnreadBlocks(conf, Registry::Global().Find<Updater>(conf.user_type())->about, place_);
  if (dynamic_cast<DeviceUpdater*>(users_.get()) != nullptr) {
    std::unique_ptr<DeviceUpdater> updater(static_cast<DeviceUpdater*>(users_.release()));
    device_update_ = std::make_unique<DeviceUpdate>(std::move(updater), conf);
    for (const std::string& name : device_update_->state_names()) AddState(name);
    return;
  }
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
  if (!built_in_) return std::nullopt;
  return BuiltInUpdate{&task_, weight_decay_};
}

int64_t ParamUpdater::ScratchBytes(const ParamStore& params) const {
  if (!device_update_) return 0;
  const bool has_loss_scale = params.half_copy_spec().dtype == DType::kFloat16;
  return device_update_->ScratchBuffers(has_loss_scale) * params.grads_spec().bytes();
}

void ParamUpdater::Allocate(const ParamStore& params, const Blob& metrics) {
  Device& device = params.values().device();
  task_.chunks = ChunksOf(params, weight_decay_);
  task_.values = params.master_values();
  task_.grads = params.grads();
  task_.half_copy = params.half_copy();
  task_.loss_scale = params.loss_scale();
  for (StateBuffer& state : states_) {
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
  if (device_update_) device_update_->Allocate(params, task_, weight_decay_);
  if (on_host())
    user_update_ = std::make_unique<UserUpdate>(std::move(users_), place_, params, task_.states,
                                                weight_decay_);
}

Op ParamUpdater::op() const {
  const auto run = [this](const StepRecord* step) {
    if (!has_work_) return;
    if (device_update_) return At(place_, [&] { device_update_->Run(task_, step); });
    built_in_ ? RunOp(UpdateOp{task_, step}) : user_update_->Run(task_, step);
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
