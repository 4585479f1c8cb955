#include "optim/device_update.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "ops/elementwise.h"

namespace lamina {
namespace {

// What one call of the updater gets: a param, or several neighbours as one.
struct UpdatedRange {
  std::string name;
  Shape shape;
  UpdateChunk chunk;
};

std::vector<UpdatedRange> UpdatedRanges(const ParamStore& params, double weight_decay, bool joins) {
  std::vector<UpdatedRange> ranges;
  for (const ParamGroup& group : params.groups()) {
    if (group.kind != ParamGroup::Kind::kByUpdater) continue;
    for (const Param* param : group.params) {
      const UpdateChunk chunk = WholeChunk(*param, weight_decay);
      UpdatedRange* last = joins && !ranges.empty() ? &ranges.back() : nullptr;
      if (last != nullptr && last->chunk.lr_scale == chunk.lr_scale &&
          last->chunk.weight_decay == chunk.weight_decay) {
        last->shape = {chunk.offset + chunk.count - last->chunk.offset};
      } else {
        ranges.push_back({param->name, param->shape, chunk});
      }
    }
  }
  return ranges;
}

}  // namespace

DeviceUpdate::DeviceUpdate(std::unique_ptr<DeviceUpdater> updater, const UpdaterProto& conf)
    : updater_(std::move(updater)), needs_(updater_->Configure(conf)) {
  if (needs_.scratch < 0 || needs_.scalars < 0)
    Fail("its Configure asks for {} scratch blobs and {} scalars", needs_.scratch, needs_.scalars);
  for (const std::string& name : needs_.states) {
    if (name.empty() || std::ranges::count(needs_.states, name) > 1)
      Fail("its Configure names a state \"{}\"; each needs a name of its own", name);
  }
}

int64_t DeviceUpdate::ScratchBuffers(bool has_loss_scale) const {
  return needs_.scratch + (has_loss_scale ? 1 + std::ssize(needs_.states) : 0);
}

void DeviceUpdate::Allocate(const ParamStore& params, const UpdateTask& task, double weight_decay) {
  Device& device = task.values.device();
  const DType dtype = params.dtype();
  const auto make = [&](int64_t count, const Shape& shape) {
    std::vector<Blob> blobs;
    while (std::ssize(blobs) < count) blobs.emplace_back(shape, dtype, device);
    return blobs;
  };
  const std::vector<UpdatedRange> ranges = UpdatedRanges(params, weight_decay, needs_.elementwise);
  std::vector<double> lr_scales;
  for (const UpdatedRange& part : ranges) lr_scales.push_back(part.chunk.lr_scale);
  buffers_ = {.lr_scales = Blob::From({std::ssize(ranges)}, lr_scales).To(device),
              .rates = Blob({std::ssize(ranges)}, dtype, device),
              .step = Blob(Shape(), dtype, device),
              .outcome = Blob({sizeof(GradientOutcome)}, DType::kUInt8, device),
              .backups = make(task.loss_scale.empty() ? 0 : 1 + std::ssize(task.states),
                              task.grads.shape())};
  const std::vector<Blob> scratch = make(needs_.scratch, task.grads.shape());
  const std::vector<Blob> scalars = make(needs_.scalars, Shape());

  for (const UpdatedRange& part : ranges) {
    const auto slice = [&](const Blob& flat) {
      return flat.View({part.shape, dtype}, part.chunk.offset * SizeOf(dtype));
    };
    DeviceParamUpdate call{
        .name = part.name,
        .value = slice(task.values),
        .grad = slice(task.grads),
        .learning_rate = buffers_.rates.Rows(std::ssize(calls_), 1).Reshaped(Shape()),
        .step = buffers_.step,
        .scalars = scalars,
        .weight_decay = part.chunk.weight_decay};
    for (const Blob& state : task.states) call.states.push_back(slice(state));
    for (const Blob& flat : scratch) call.scratch.push_back(slice(flat));
    calls_.push_back(std::move(call));
  }
}

void DeviceUpdate::Run(const UpdateTask& task, const StepRecord* step) const {
  RunOp(BeginUpdateOp{task, buffers_, step});
  for (const DeviceParamUpdate& call : calls_) updater_->Enqueue(call);
  RunOp(EndUpdateOp{task, buffers_, step});
  if (!task.half_copy.empty()) RunOp(ConvertOp{task.values, task.half_copy});
}

}  // namespace lamina
