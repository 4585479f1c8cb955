#pragma once

#include <vector>

#include "lamina/blob.h"

namespace lamina {

// A few numbers from a layer's settings, where its kernels can read them. They are copied at the
// first call, which comes before any capture, so that Setup allocates nothing.
class DeviceConstant {
 public:
  DeviceConstant() = default;
  explicit DeviceConstant(std::vector<double> values) : values_(std::move(values)) {}

  // Null if there are none.
  const double* On(Device& device) {
    return values_.empty() ? nullptr : BlobOn(device).data<double>();
  }
  const Blob& BlobOn(Device& device) {
    if (copy_.empty()) copy_ = Blob::From({std::ssize(values_)}, values_).To(device);
    return copy_;
  }

 private:
  std::vector<double> values_;
  Blob copy_;
};

}  // namespace lamina
