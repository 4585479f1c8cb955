#pragma once

#include <string>
#include <vector>

#include "lamina/blob.h"
#include "lamina/updater.h"

namespace lamina {

// One param in any step. The blobs are on the job's device, have the master dtype, and stay where
// they are for the whole run.
struct DeviceParamUpdate {
  std::string name;

  // These have the param's shape.
  Blob value{};
  // Clipped as the job says, and averaged over the layers that share it. It may be overwritten.
  Blob grad{};
  std::vector<Blob> states{};   // The optimizer state. It starts at 0, and checkpoints keep it.
  std::vector<Blob> scratch{};  // It lasts for one call.

  // These have no axes, so the ops broadcast them. Do not change the first two.
  Blob learning_rate{};         // With the param's lr_scale.
  Blob step{};                  // Updates finished before this one.
  std::vector<Blob> scalars{};  // Scratch.

  double weight_decay = 0;  // With the param's wd_scale. Applying it is up to the updater.
};

// An optimizer that runs on the job's device, inside the captured step. It computes with the ops of
// lamina/ops.h, or with ops of its own.
class DeviceUpdater : public Updater {
 public:
  struct Needs {
    std::vector<std::string> states{};  // A name for each blob of optimizer state.
    int scratch = 0;
    int scalars = 0;
    // Each weight's update depends on no other weight. Neighbouring params with the same lr_scale
    // and wd_scale then come as one, which takes fewer kernels: flat, with the first one's name,
    // and with some padding whose gradient is 0.
    bool elementwise = false;
  };

  // Throws Error if the settings are wrong.
  virtual Needs Configure(const UpdaterProto& conf) = 0;
  // Enqueues the change of the value and of the optimizer state. On a GPU it is captured and then
  // replayed, so it may not wait for the device, allocate a blob, or read one on the host.
  virtual void Enqueue(const DeviceParamUpdate& param) const = 0;

  bool Supports(DType dtype) const override {
    return dtype == DType::kFloat32 || dtype == DType::kFloat64;
  }

 private:
  // The host's interface, which Lamina does not call on this class.
  int Setup(const UpdaterProto&) final { return 0; }
  void Update(const ParamUpdate&) final {}
};

}  // namespace lamina
