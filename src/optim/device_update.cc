#include "optim/device_update.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/fail.h"
#include "ops/elementwise.h"

namespace lamina {

std::vector<std::string> DeviceUpdate::StateNames() const {
  std::vector<std::string> names;
  for (const UpdateGroup& group : groups_) {
    for (size_t i = 0; const std::string& name : group.needs.states) {
      if (i == names.size()) names.push_back(name);
      if (names[i] != name) names[i] = fmt::format("history{}", i);
      ++i;
    }
  }
  return names;
}

void DeviceUpdate::AssignParams(const ParamStore& params) {
  AssignToGroups(params, groups_);
  std::map<const Param*, const UpdateGroup*> group_of;
  for (const UpdateGroup& group : groups_) {
    for (const Param* param : group.params) group_of[param] = &group;
    scratch_ = std::max(scratch_, group.needs.scratch);
    scalars_ = std::max(scalars_, group.needs.scalars);
  }
  const UpdateGroup* previous = nullptr;
  for (const Param* param : UpdatedParams(params)) {
    const UpdateGroup* group = group_of.at(param);
    const bool follows = std::exchange(previous, group) == group;
    if (group->updater == nullptr) continue;
    const UpdateChunk chunk = WholeChunk(*param, group->weight_decay);
    if (follows && group->needs.elementwise && calls_.back().chunk.lr_scale == chunk.lr_scale &&
        calls_.back().chunk.weight_decay == chunk.weight_decay) {
      calls_.back().shape = {chunk.offset + chunk.count - calls_.back().chunk.offset};
    } else {
      calls_.push_back({group, chunk, {param->name}, param->shape});
    }
    largest_call_ = std::max(largest_call_, calls_.back().shape.size());
  }
}

int64_t DeviceUpdate::ScratchBytes(const ParamStore& params) const {
  const bool has_loss_scale = params.half_copy_spec().dtype == DType::kFloat16;
  const int64_t backups = has_loss_scale ? 1 + std::ssize(StateNames()) : 0;
  return scratch_ * largest_call_ * SizeOf(params.dtype()) + backups * params.grads_spec().bytes();
}

// It sees gradients that are clipped already, and EndUpdateOp checks its results.
void DeviceUpdate::AddKernel(const UpdateGroup& group, const UpdateTask& whole) {
  Device& device = whole.values.device();
  UpdateTask task = whole;
  task.rule = group.rule;
  task.chunks = ChunksOf(group.params, group.weight_decay, false, device);
  task.states.resize(group.needs.states.size());
  task.half_copy = task.loss_scale = {};
  task.first_bad_step = Blob(whole.first_bad_step.spec(), device);
  kernels_.push_back({&group, std::move(task), Blob({sizeof(StepRecord)}, DType::kUInt8, device)});
}

void DeviceUpdate::Allocate(const UpdateTask& task) {
  Device& device = task.values.device();
  const DType dtype = task.values.dtype();
  const auto make = [&](int64_t count, const Shape& shape) {
    std::vector<Blob> blobs;
    while (std::ssize(blobs) < count) blobs.emplace_back(shape, dtype, device);
    return blobs;
  };
  std::vector<double> lr_scales;
  for (const Call& call : calls_) lr_scales.push_back(call.chunk.lr_scale * call.group->rate_scale);
  buffers_ = {.lr_scales = Blob::From({std::ssize(calls_)}, lr_scales).To(device),
              .rates = Blob({std::ssize(calls_)}, dtype, device),
              .step = Blob(Shape(), dtype, device),
              .outcome = Blob({sizeof(GradientOutcome)}, DType::kUInt8, device),
              .backups = make(task.loss_scale.empty() ? 0 : 1 + std::ssize(task.states),
                              task.grads.shape())};
  const std::vector<Blob> scratch = make(scratch_, {largest_call_});
  const std::vector<Blob> scalars = make(scalars_, Shape());

  for (int64_t i = 0; Call & call : calls_) {
    const DeviceUpdater::Needs& needs = call.group->needs;
    const auto slice = [&](const Blob& flat) {
      return flat.View({call.shape, dtype}, call.chunk.offset * SizeOf(dtype));
    };
    DeviceParamUpdate& operands = call.operands;
    operands.value = slice(task.values);
    operands.grad = slice(task.grads);
    operands.learning_rate = buffers_.rates.Rows(i++, 1).Reshaped(Shape());
    operands.step = buffers_.step;
    operands.scalars.assign(scalars.begin(), scalars.begin() + needs.scalars);
    operands.weight_decay = call.chunk.weight_decay;
    for (const Blob& state : std::span(task.states).first(needs.states.size()))
      operands.states.push_back(slice(state));
    for (const Blob& flat : std::span(scratch).first(needs.scratch))
      operands.scratch.push_back(flat.View({call.shape, dtype}, 0));
  }
  for (const UpdateGroup& group : groups_) {
    if (group.updater == nullptr && !group.params.empty()) AddKernel(group, task);
  }
}

void DeviceUpdate::Run(const UpdateTask& task, const StepRecord* step) const {
  RunOp(BeginUpdateOp{task, buffers_, step});
  for (const Call& call : calls_)
    At(call.group->place, [&] { call.group->updater->Enqueue(call.operands); });
  for (const Kernel& kernel : kernels_) {
    RunOp(GroupStepOp{kernel.task, kernel.group->rate_scale, step, kernel.record});
    RunOp(UpdateOp{kernel.task, static_cast<const StepRecord*>(kernel.record.raw())});
  }
  RunOp(EndUpdateOp{task, buffers_, step});
  if (!task.half_copy.empty()) RunOp(ConvertOp{task.values, task.half_copy});
}

}  // namespace lamina
