#pragma once

#include "cuda/status.h"

namespace lamina::cuda {

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int index);
  static CudaDevice& Of(Device& device) { return static_cast<CudaDevice&>(device); }

  DeviceKind kind() const override { return DeviceKind::kGpu; }
  std::string name() const override { return "gpu:" + std::to_string(index_); }
  std::string description() const override { return properties_.name; }
  bool Computes(DType dtype) const override {
    return dtype != DType::kBFloat16 || properties_.major >= 8;
  }
  int64_t AvailableBytes() override;
  std::shared_ptr<void> Allocate(int64_t bytes) override;
  std::shared_ptr<void> Map(std::shared_ptr<void> host, int64_t bytes) override;
  void Copy(void* to, const void* from, int64_t bytes) override;
  void Zero(void* memory, int64_t bytes) override;
  void Synchronize() override;
  std::function<void()> Fence() override;
  void CopyAside(void* to, const void* from, int64_t bytes) override;
  std::function<void()> Record(std::function<void()> enqueue) override;
  // Also makes this the calling thread's current device.
  void* stream() override;

  const cudaDeviceProp& properties() const { return properties_; }

  // Scratch for one library call or kernel at a time. The first use must come before any capture.
  static constexpr int64_t kWorkspaceBytes = 32 << 20;
  void* workspace();

 private:
  int index_;
  cudaDeviceProp properties_{};
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  std::shared_ptr<void> workspace_;
};

}  // namespace lamina::cuda
