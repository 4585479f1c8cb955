#include "optim/user_update.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "ops/elementwise.h"
#include "ops/loss_scale.h"
#include "runtime/dispatch.h"
#include "runtime/finite.h"

namespace lamina {

UserUpdate::UserUpdate(std::unique_ptr<Updater> updater, std::string place,
                       const ParamStore& params, const std::vector<Blob>& states,
                       double weight_decay)
    : updater_(std::move(updater)),
      place_(std::move(place)),
      values_(params.values().Rows(0, params.grads().size())),
      grads_(params.grads()),
      states_(states) {
  if (&values_.device() != &Cpu()) {
    values_ = Blob(values_.spec());
    grads_ = Blob(grads_.spec());
  }
  for (const ParamGroup& group : params.groups()) {
    if (group.kind != ParamGroup::Kind::kByUpdater) continue;
    for (const Param* param : group.params) Add(*param, weight_decay);
  }
}

void UserUpdate::Add(const Param& param, double weight_decay) {
  Entry entry{{param.name, ParamStore::Slice(values_, param), ParamStore::Slice(grads_, param), {}},
              WholeChunk(param, weight_decay)};
  for (const Blob& state : states_)
    entry.update.histories.push_back(ParamStore::Slice(state, param));
  entry.update.weight_decay = entry.whole.weight_decay;
  entries_.push_back(std::move(entry));
}

void UserUpdate::Prepare(const UpdateRule& rule, const StepRecord& step, double loss_scale) const {
  DispatchFullPrecision(grads_.dtype(), [&]<class T>() {
    double squares = 0;
    for (const Entry& entry : entries_) {
      const ElementUpdate<T> element(rule, entry.whole, step, 1, loss_scale);
      for (T& g : entry.update.grad.span<T>()) {
        g = element.Prepare(g);
        squares += static_cast<double>(g) * g;
      }
    }
    if (rule.clip_norm == 0) return;
    const auto factor = static_cast<T>(ClipFactor(rule.clip_norm, squares));
    for (T& g : grads_.span<T>()) g *= factor;
  });
}

void UserUpdate::Apply(const UpdateTask& task, const StepRecord& step, double loss_scale) {
  Prepare(task.rule, step, loss_scale);
  for (Entry& entry : entries_) {
    entry.update.learning_rate = step.learning_rate * entry.whole.lr_scale;
    entry.update.step = step.step;
    At(place_, [&] { updater_->Update(entry.update); });
  }
  Device& device = task.values.device();
  if (&device != &Cpu()) device.Copy(task.values.raw(), values_.raw(), values_.bytes());
  if (!task.half_copy.empty()) RunOp(ConvertOp{task.values, task.half_copy});
}

void UserUpdate::Run(const UpdateTask& task, const StepRecord* step) {
  Device& device = task.values.device();
  StepRecord record{};
  device.Copy(&record, step, sizeof record);
  if (&device != &Cpu()) {
    device.Copy(values_.raw(), task.values.raw(), values_.bytes());
    grads_.CopyFrom(task.grads);
  }
  LossScale scale{1};
  device.Copy(&scale, task.loss_scale.raw(), task.loss_scale.bytes());
  const bool overflowed = !task.loss_scale.empty() && FirstNonFinite(grads_);
  if (!overflowed) Apply(task, record, scale.scale);
  const bool hopeless = !scale.Advance(overflowed);
  device.Copy(task.loss_scale.raw(), &scale, task.loss_scale.bytes());

  const auto bad = [](const Blob& blob) { return FirstNonFinite(blob).has_value(); };
  const bool diverged = hopeless || bad(values_) || bad(task.metrics) ||
                        std::any_of(states_.begin(), states_.end(), bad);
  if (diverged && task.first_bad_step.ToVector<int64_t>()[0] < 0) {
    device.Copy(task.first_bad_step.raw(), &record.step, sizeof record.step);
  }
}

}  // namespace lamina
