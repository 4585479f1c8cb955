#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "lamina/dtype.h"

namespace lamina {

enum class DeviceKind { kCpu, kGpu };

// Memory, and one queue of work that runs in order. A device lives as long as the process.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual DeviceKind kind() const = 0;
  virtual std::string name() const = 0;         // "cpu", "gpu:0"
  virtual std::string description() const = 0;  // "2 threads", "NVIDIA H100 80GB HBM3"
  // Whether jobs can compute in this floating-point type here.
  virtual bool Computes(DType dtype) const = 0;
  virtual int64_t AvailableBytes() = 0;

  // Zeroed memory, aligned to 256 bytes.
  virtual std::shared_ptr<void> Allocate(int64_t bytes) = 0;
  // Lets this device's kernels read host memory in place, for as long as the result is held.
  virtual std::shared_ptr<void> Map(std::shared_ptr<void> host, int64_t bytes) = 0;
  // Either side may be host memory, which the caller may use again as soon as this returns.
  virtual void Copy(void* to, const void* from, int64_t bytes) = 0;
  virtual void Zero(void* memory, int64_t bytes) = 0;
  virtual void Synchronize() = 0;
  // Returns a function, for any thread, that waits for the work that is enqueued by now.
  virtual std::function<void()> Fence() = 0;
  // Copies to the host on a side stream, from any thread. The copy and the device's queue do not
  // wait for each other.
  virtual void CopyAside(void* to, const void* from, int64_t bytes) = 0;

  // Returns a function that repeats what `enqueue` enqueues. A GPU captures it as a CUDA graph.
  virtual std::function<void()> Record(std::function<void()> enqueue) = 0;
  // The cudaStream_t on which a GPU layer launches its kernels. Null on the CPU.
  virtual void* stream() = 0;
};

Device& Cpu();

// `name` is "cpu", "gpu", "gpu:N", or "auto" for a GPU if one is usable and else the CPU.
// Throws Error, with the reason, if the GPU that was asked for cannot be used.
Device& OpenDevice(const std::string& name);

// The threads that CPU kernels use. The default, and 0, is every core that the process may use.
void SetThreads(int threads);
int Threads();

}  // namespace lamina
