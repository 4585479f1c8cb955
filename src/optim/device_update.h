#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lamina/device_updater.h"
#include "net/params.h"
#include "ops/custom_update.h"

namespace lamina {

// Runs a user's DeviceUpdater in place of the built-in kernel. It only enqueues work.
class DeviceUpdate {
 public:
  // Allocates nothing. Throws Error if the settings are wrong, or what the updater asks for is.
  DeviceUpdate(std::unique_ptr<DeviceUpdater> updater, const UpdaterProto& conf);

  const std::vector<std::string>& state_names() const { return needs_.states; }
  // How many buffers of the gradients' size it needs, beside the optimizer state.
  int64_t ScratchBuffers(bool has_loss_scale) const;

  void Allocate(const ParamStore& params, const UpdateTask& task, double weight_decay);
  void Run(const UpdateTask& task, const StepRecord* step) const;

 private:
  std::unique_ptr<DeviceUpdater> updater_;
  DeviceUpdater::Needs needs_;
  CustomUpdateBuffers buffers_;
  std::vector<DeviceParamUpdate> calls_;
};

}  // namespace lamina
