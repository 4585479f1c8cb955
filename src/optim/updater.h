#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lamina/job.h"
#include "lamina/updater.h"
#include "net/op.h"
#include "net/params.h"
#include "ops/update.h"
#include "optim/device_update.h"
#include "optim/param_average.h"
#include "optim/state_buffer.h"
#include "optim/user_update.h"

namespace lamina {

// The optimizer. As the last op of a training step, it updates all params from their gradients.
// With one element-wise rule for all, that is one kernel.
class ParamUpdater {
 public:
  // Allocates nothing. Throws Error if the settings are wrong.
  ParamUpdater(const Job& job, const Setting& setting);

  std::optional<BuiltInUpdate> built_in_update() const;
  // The optimizer state. Its buffers have their names at once, and their blobs after Allocate.
  const std::vector<StateBuffer>& states() const { return states_; }
  // Once the params are laid out, gives each to its param group. Throws Error if that fails.
  void AssignParams(const ParamStore& params);
  // The device memory that it needs beside the optimizer state.
  int64_t ScratchBytes(const ParamStore& params) const;

  // `metrics` are the train net's. The update checks that they are finite, as it does the params.
  void Allocate(const ParamStore& params, const Blob& metrics);
  Op op() const;
  const UpdateRule& rule() const { return task_.rule; }
  const std::optional<ParamAverage>& average() const { return average_; }

  // The first step after which something was not finite. Reading it waits for the device.
  std::optional<int64_t> FirstBadStep() const;
  void ForgetBadStep() const;

 private:
  void SetUpOnHost(const UpdaterProto& conf, const Setting& setting);
  void AddState(std::string name);
  void ReadClipping(const UpdaterProto& conf);

  bool on_host() const { return !built_in_ && device_update_ == nullptr; }

  std::string place_;
  std::unique_ptr<Updater> users_;  // One that runs on the host, until Allocate.
  bool built_in_ = true;
  std::vector<StateBuffer> states_;
  UpdateTask task_;
  double weight_decay_;
  bool has_work_ = false;  // It has none if the layers update all params themselves.
  std::unique_ptr<UserUpdate> user_update_;
  std::unique_ptr<DeviceUpdate> device_update_;
  std::optional<ParamAverage> average_;
};

}  // namespace lamina
