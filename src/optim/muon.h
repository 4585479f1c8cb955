#pragma once

#include "lamina/device_updater.h"

namespace lamina {

// Momentum whose update is made nearly orthogonal by Newton-Schulz iterations (Jordan et al.,
// 2024), with the numbers of torch.optim.Muon. A param is a matrix of its first axis by all the
// others.
class Muon : public DeviceUpdater {
 public:
  explicit Muon(bool allows_tf32) : allows_tf32_(allows_tf32) {}

  Needs Configure(const UpdaterProto& conf) override;
  void Enqueue(const DeviceParamUpdate& param) const override;

 private:
  // Returns the blob that holds the result: the gradient's, or one of the scratch.
  Blob Orthogonalize(const DeviceParamUpdate& param) const;

  bool allows_tf32_;
  double momentum_ = 0;
  int steps_ = 0;
  bool nesterov_ = false;
  bool normalize_ = false;
};

}  // namespace lamina
