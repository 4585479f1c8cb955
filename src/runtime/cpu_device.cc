#include <omp.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "base/align.h"
#include "base/fail.h"
#include "base/machine.h"
#include "base/text.h"
#include "lamina/device.h"
#include "runtime/dispatch.h"

namespace lamina {
namespace {

class CpuDevice final : public Device {
 public:
  DeviceKind kind() const override { return DeviceKind::kCpu; }
  std::string name() const override { return "cpu"; }
  std::string description() const override { return Plural(Threads(), "thread"); }
  bool Computes(DType dtype) const override { return IsFullPrecision(dtype); }
  int64_t AvailableBytes() override { return UsableMemory(); }

  std::shared_ptr<void> Allocate(int64_t bytes) override {
    constexpr int64_t kLarge = 1 << 20;
    bytes = Aligned(std::max<int64_t>(bytes, 1));
    if (bytes < kLarge) {
      if (void* memory = std::aligned_alloc(kAlignment, bytes)) {
        return {std::memset(memory, 0, bytes), [](void* block) { std::free(block); }};
      }
    } else if (void* memory =  // Fresh pages are zero, and cost nothing until they are touched.
               mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
               memory != MAP_FAILED) {
      madvise(memory, bytes, MADV_HUGEPAGE);
      return {memory, [bytes](void* block) { munmap(block, bytes); }};
    }
    FailRun("out of memory: {} more was needed", FormatBytes(bytes));
  }

  std::shared_ptr<void> Map(std::shared_ptr<void> host, int64_t) override { return host; }
  void Copy(void* to, const void* from, int64_t bytes) override {
    if (bytes > 0) std::memmove(to, from, bytes);
  }
  void CopyAside(void* to, const void* from, int64_t bytes) override { Copy(to, from, bytes); }
  void Zero(void* memory, int64_t bytes) override {
    if (bytes > 0) std::memset(memory, 0, bytes);
  }
  void Synchronize() override {}
  std::function<void()> Fence() override {
    return [] {};
  }
  std::function<void()> Record(std::function<void()> enqueue) override { return enqueue; }
  void* stream() override { return nullptr; }
};

// OMP_NUM_THREADS lowers the default, as it does in other numerical programs.
int DefaultThreads() {
  static const int threads = std::min(UsableCores(), omp_get_max_threads());
  return threads;
}

std::atomic<int> chosen_threads = 0;

}  // namespace

Device& Cpu() {
  static auto* const device = new CpuDevice;  // Blobs in static storage may outlive any destructor.
  return *device;
}

void SetThreads(int threads) {
  constexpr int kMostThreads = 1024;
  if (threads < 0 || threads > kMostThreads) {
    Fail("the number of threads is {}, and must be in [0, {}]", threads, kMostThreads);
  }
  chosen_threads = threads;
}

int Threads() {
  const int threads = chosen_threads;
  return threads > 0 ? threads : DefaultThreads();
}

}  // namespace lamina
