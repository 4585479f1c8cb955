// The GPU's AllReducer. NCCL runs on a side stream, which forks from the device's stream and joins
// it again through events. So in a captured step, the all-reduces form a branch that overlaps the
// backward pass.
#include <nccl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "backends/cuda/status.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/machine.h"
#include "lamina/plugin.h"
#include "runtime/backend_report.h"
#include "runtime/module.h"
#include "runtime/ranks.h"

namespace lamina::cuda {
namespace {

void Check(ncclResult_t status, const char* doing) {
  if (status == ncclSuccess) return;
  FailRun("NCCL failed in {}: {}; NCCL_DEBUG=WARN may say more", doing, ncclGetErrorString(status));
}
using cuda::Check;

// NCCL refuses two ranks on one card, unless it takes them for two machines.
void AllowSharedCards(Ranks& ranks) {
  int index = 0;
  cudaDeviceProp card{};
  Check(cudaGetDevice(&index), "cudaGetDevice");
  Check(cudaGetDeviceProperties(&card, index), "cudaGetDeviceProperties");
  std::vector<std::string> cards =
      ranks.Gather(std::string(card.uuid.bytes, sizeof card.uuid.bytes), Ranks::Timeout::kLong);
  std::ranges::sort(cards);
  if (std::ranges::adjacent_find(cards) == cards.end()) return;
  Warn("some ranks share a GPU, which is slower than one rank on it");
  setenv("NCCL_HOSTID", fmt::format("{}-{}", HostName(), ranks.rank()).c_str(), 0);
}

class NcclAllReducer : public AllReducer {
 public:
  void Connect(Ranks& ranks, Device& device) override {
    device_ = &device;
    StreamOf(device);  // Makes it the current device.
    AllowSharedCards(ranks);
    ncclUniqueId id{};
    if (ranks.leads()) Check(ncclGetUniqueId(&id), "ncclGetUniqueId");
    std::memcpy(id.internal, ranks.FromLeader({id.internal, sizeof id.internal}).data(),
                sizeof id.internal);

    // All-reduces get the highest priority, since other GPUs wait for them.
    int least = 0;
    int greatest = 0;
    Check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "cudaDeviceGetStreamPriorityRange");
    stream_ = NewStream(greatest);
    event_ = NewEvent();
    ranks.Guard([&] { Meet(ranks, id); }, Ranks::Timeout::kLong, [] {});
  }

  void Start(const Blob& blob) override {
    Follow(stream_.get(), StreamOf(*device_), event_.get());
    Check(ncclAllReduce(blob.raw(), blob.raw(), blob.size(),
                        blob.dtype() == DType::kFloat64 ? ncclFloat64 : ncclFloat32, ncclSum,
                        communicator_.get(), stream_.get()),
          "ncclAllReduce");
    forked_ = true;
  }

  void Wait() override {
    if (std::exchange(forked_, false)) Follow(StreamOf(*device_), stream_.get(), event_.get());
  }

  // A communicator runs one collective at a time, so this comes after the all-reduces that have
  // already started.
  void AllReduce(const Blob& blob) override {
    Start(blob);
    Wait();
  }

 private:
  // NCCL connects the ranks during the first all-reduce, which can take longer than a step is
  // allowed to.
  void Meet(const Ranks& ranks, const ncclUniqueId& id) {
    ncclComm_t communicator = nullptr;
    Check(ncclCommInitRank(&communicator, ranks.size(), id, ranks.rank()), "ncclCommInitRank");
    communicator_.reset(communicator);
    const Blob zeros({1 << 18}, DType::kFloat32, *device_);
    AllReduce(zeros);
    device_->Synchronize();
  }

  Device* device_ = nullptr;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<cudaEvent_t, cudaEventDestroy> event_;
  Owned<ncclComm_t, ncclCommDestroy> communicator_;
  bool forked_ = false;
};

class NcclReport : public BackendReport {
 public:
  std::string Describe() const override {
    int version = 0;
    Check(ncclGetVersion(&version), "ncclGetVersion");
    return fmt::format("NCCL {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<NcclAllReducer>(kBuiltIn, {.device = DeviceKind::kGpu});
  registry.Add<NcclReport>("nccl");
}

}  // namespace lamina::cuda
