#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/blob.h"
#include "lamina/registry.h"

namespace lamina {

class UpdaterProto;

// One param in one step. The blobs are on the CPU, and have the param's shape.
struct ParamUpdate {
  std::string name;
  Blob value;
  Blob grad;  // Clipped as the job says, and averaged over the layers that share it.
  std::vector<Blob> histories;  // The optimizer state. It starts at 0, and checkpoints keep it.
  double learning_rate = 0;     // With the param's lr_scale.
  double weight_decay = 0;      // With its wd_scale. Applying it is up to the updater.
  int64_t step = 0;             // Updates finished before this one.
};

// An optimizer that is not built in. It runs on the host, even in a GPU job, unless it derives from
// the DeviceUpdater of lamina/device_updater.h.
class Updater : public Component {
 public:
  static constexpr std::string_view kFamily = "updater";

  // Throws Error if the settings are wrong. Returns how many blobs of optimizer state (`histories`)
  // it keeps for each param.
  virtual int Setup(const UpdaterProto& conf) = 0;
  // Changes the value and the optimizer state. For resuming to be exact, nothing else may change.
  virtual void Update(const ParamUpdate& param) = 0;

  // Whether it can update params of this type.
  virtual bool Supports(DType dtype) const { return dtype == DType::kFloat32; }
};

}  // namespace lamina
