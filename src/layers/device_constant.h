#pragma once

#include <vector>

#include "lamina/blob.h"

namespace lamina {

// A few numbers from a layer's settings, where its kernels can read them. They are copied at the
// first call, which comes before any capture, so that Setup allocates nothing.
class DeviceConstant {
 public:
  DeviceConstant() = default;
  explicit DeviceConstant(Blob values) : values_(std::move(values)) {}
  explicit DeviceConstant(const std::vector<double>& values)
      : values_(Blob::From({std::ssize(values)}, values)) {}

  // Null if there are none.
  const double* On(Device& device) {
    return values_.empty() ? nullptr : BlobOn(device).data<double>();
  }
  const Blob& BlobOn(Device& device) {
    if (copy_.empty()) copy_ = values_.To(device);
    return copy_;
  }

 private:
  Blob values_;
  Blob copy_;
};

}  // namespace lamina
