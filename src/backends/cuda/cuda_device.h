#pragma once

#include <atomic>

#include "backends/cuda/status.h"
#include "runtime/gpu_device.h"

namespace lamina::cuda {

class CudaDevice final : public GpuDevice {
 public:
  explicit CudaDevice(int index);
  static CudaDevice& Of(Device& device) { return static_cast<CudaDevice&>(device); }

  DeviceKind kind() const override { return DeviceKind::kGpu; }
  std::string name() const override { return "gpu:" + std::to_string(index_); }
  std::string description() const override { return spec_.name; }
  bool Computes(DType dtype) const override {
    return dtype != DType::kBFloat16 || spec_.has_tf32_and_bf16();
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

  const GpuSpec& spec() const override { return spec_; }
  bool capturing() const { return capturing_; }

  void OnSideStream(const std::function<void()>& enqueue) override;
  void Join() override;

  // Scratch for one library call or kernel at a time, on each of the main and side streams. The
  // first use must come before any graph capture.
  static constexpr int64_t kWorkspaceBytes = 32 << 20;
  void* workspace();

 private:
  int index_;
  GpuSpec spec_;
  std::atomic<int64_t> allocated_bytes_ = 0;
  Owned<cudaStream_t, cudaStreamDestroy> stream_, side_stream_;
  Owned<cudaEvent_t, cudaEventDestroy> meeting_;
  std::shared_ptr<void> workspace_, side_workspace_;
  bool capturing_ = false;
  bool on_side_stream_ = false;
  bool forked_ = false;
};

}  // namespace lamina::cuda
