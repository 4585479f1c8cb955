#include "backends/cuda/cuda_device.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include <cstring>
#include "backends/cuda/describe_gpu.h"
#include "backends/cuda/kernels/kernels.h"
#include "base/fail.h"
#include "base/text.h"
#include "lamina/plugin.h"
#include "runtime/module.h"

namespace lamina::cuda {
namespace {

cudaMemoryType TypeOf(const void* memory) {
  cudaPointerAttributes attributes{};
  Check(cudaPointerGetAttributes(&attributes, memory), "cudaPointerGetAttributes");
  return attributes.type;
}

class CudaBackend : public Backend {
 public:
  Device& Open(int index) override {
    static std::mutex mutex;
    // The devices are never destroyed, because the CUDA runtime may shut down first.
    static std::map<int, CudaDevice*> devices;
    const std::lock_guard lock(mutex);
    if (devices.contains(index)) return *devices[index];
    int count = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
      Fail("CUDA says: {}", cudaGetErrorString(status));
    }
    if (index >= count) Fail("this machine has {}, counted from 0", Plural(count, "GPU"));
    auto device = std::make_unique<CudaDevice>(index);
    return *(devices[index] = device.release());
  }

  int Count() override {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
  }
};

}  // namespace

CudaDevice::CudaDevice(int index) : index_(index) {
  Check(cudaSetDevice(index), "cudaSetDevice");
  spec_ = DescribeGpu(index);
  stream_ = NewStream();
  side_stream_ = NewStream();
  meeting_ = NewEvent();
}

void* CudaDevice::stream() {
  Check(cudaSetDevice(index_), "cudaSetDevice");
  return on_side_stream_ && capturing_ ? side_stream_.get() : stream_.get();
}

void* CudaDevice::workspace() {
  std::shared_ptr<void>& own = on_side_stream_ ? side_workspace_ : workspace_;
  if (!own) own = Allocate(kWorkspaceBytes);
  return own.get();
}

void CudaDevice::OnSideStream(const std::function<void()>& enqueue) {
  if (capturing_) Follow(side_stream_.get(), StreamOf(*this), meeting_.get());
  forked_ = capturing_;
  on_side_stream_ = true;
  try {
    enqueue();
  } catch (...) {
    on_side_stream_ = false;
    throw;
  }
  on_side_stream_ = false;
}

void CudaDevice::Join() {
  if (std::exchange(forked_, false)) Follow(StreamOf(*this), side_stream_.get(), meeting_.get());
}

int64_t CudaDevice::AvailableBytes() {
  stream();
  size_t available = 0;
  size_t total = 0;
  Check(cudaMemGetInfo(&available, &total), "cudaMemGetInfo");
  return std::min(static_cast<int64_t>(available), spec_.memory_bytes - allocated_bytes_);
}

std::shared_ptr<void> CudaDevice::Allocate(int64_t bytes) {
  stream();
  void* memory = nullptr;
  const cudaError_t status = bytes > spec_.memory_bytes - allocated_bytes_
                                 ? cudaErrorMemoryAllocation
                                 : cudaMalloc(&memory, std::max<int64_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    FailRun("{} is out of memory: {} more was needed, and {} is free", name(), FormatBytes(bytes),
            FormatBytes(AvailableBytes()));
  }
  Check(status, "cudaMalloc");
  allocated_bytes_ += bytes;
  std::shared_ptr<void> owned(memory, [this, bytes](void* block) {
    cudaFree(block);
    allocated_bytes_ -= bytes;
  });
  Zero(memory, bytes);
  return owned;
}

std::shared_ptr<void> CudaDevice::Map(std::shared_ptr<void> host, int64_t bytes) {
  stream();
  Check(cudaHostRegister(host.get(), bytes, cudaHostRegisterMapped), "cudaHostRegister");
  std::shared_ptr<void> registered(host.get(), [this, host](void* memory) {
    cudaStreamSynchronize(stream_.get());
    cudaHostUnregister(memory);
  });
  void* mapped = nullptr;
  Check(cudaHostGetDevicePointer(&mapped, host.get(), 0), "cudaHostGetDevicePointer");
  return {registered, mapped};
}

void CudaDevice::Copy(void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  const bool to_device = TypeOf(to) == cudaMemoryTypeDevice;
  const cudaMemoryType source = TypeOf(from);
  if (to_device && source == cudaMemoryTypeUnregistered && bytes <= kMaxSmallCopy)
    return SmallCopy(*this, to, from, bytes);
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, StreamOf(*this)), "cudaMemcpyAsync");
  if (!to_device || source != cudaMemoryTypeDevice) Synchronize();
}

void CudaDevice::Zero(void* memory, int64_t bytes) {
  if (bytes > 0) Check(cudaMemsetAsync(memory, 0, bytes, StreamOf(*this)), "cudaMemsetAsync");
}

void CudaDevice::Synchronize() { Check(cudaStreamSynchronize(StreamOf(*this)), "a kernel"); }

std::function<void()> CudaDevice::Fence() {
  cudaStream_t stream = StreamOf(*this);
  const std::shared_ptr<CUevent_st> event = NewEvent();
  Check(cudaEventRecord(event.get(), stream), "cudaEventRecord");
  return [index = index_, event] {
    Check(cudaSetDevice(index), "cudaSetDevice");
    Check(cudaEventSynchronize(event.get()), "a kernel");
  };
}

// Copies in pieces, because the driver may block other threads' calls during a copy to pageable
// memory.
void CudaDevice::CopyAside(void* to, const void* from, int64_t bytes) {
  constexpr int64_t kPiece = 1 << 20;
  Check(cudaSetDevice(index_), "cudaSetDevice");
  for (int64_t at = 0; at < bytes; at += kPiece) {
    const int64_t count = std::min(kPiece, bytes - at);
    char* piece = static_cast<char*>(to) + at;
    std::memset(piece, 0, count);  // Takes the page faults outside the driver.
    Check(cudaMemcpyAsync(piece, static_cast<const char*>(from) + at, count, cudaMemcpyDeviceToHost,
                          cudaStreamPerThread),
          "cudaMemcpyAsync");
  }
  Check(cudaStreamSynchronize(cudaStreamPerThread), "cudaMemcpyAsync");
}

std::function<void()> CudaDevice::Record(std::function<void()> enqueue) {
  Check(cudaStreamBeginCapture(StreamOf(*this), cudaStreamCaptureModeThreadLocal),
        "cudaStreamBeginCapture");
  std::exception_ptr failure;
  capturing_ = true;
  try {
    enqueue();
    Join();
  } catch (...) {
    failure = std::current_exception();  // The capture must end either way.
  }
  capturing_ = forked_ = false;
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream_.get(), &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  if (failure) {
    cudaGetLastError();
    std::rethrow_exception(failure);
  }
  Check(status,
        "capturing the step (a layer may only enqueue work; disable_pass: \"capture\" lifts that)");
  cudaGraphExec_t made = nullptr;
  Check(cudaGraphInstantiate(&made, graph.get(), 0), "cudaGraphInstantiate");
  const std::shared_ptr<CUgraphExec_st> executable(made, Destroyer<cudaGraphExecDestroy>());
  return [this, executable] {
    Check(cudaGraphLaunch(executable.get(), StreamOf(*this)), "cudaGraphLaunch");
  };
}

LAMINA_REGISTER(registry) { registry.Add<CudaBackend>("gpu", {.device = DeviceKind::kGpu}); }

}  // namespace lamina::cuda
