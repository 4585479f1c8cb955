#include "backends/cuda/persistent/kernel.h"
#include "runtime/gpu_device.h"
#include "runtime/module.h"

namespace lamina::cuda::persistent {
namespace {

class CudaLauncher : public lamina::persistent::Launcher {
 public:
  Limits LimitsOf(Device& device) const override {
    const GpuSpec& card = SpecOf(device);
    if (!card.has_ampere_kernels()) return {};
    return {card.multiprocessors, card.dynamic_shared_bytes(),
            card.dynamic_shared_bytes() / 2 - GpuSpec::kStaticSharedBytes,
            card.has_cooperative_launch ? card.multiprocessors : 1};
  }

  void Launch(Device& device, const Work& work) const override { LaunchTeams(device, work); }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<CudaLauncher>(kBuiltIn, {.device = DeviceKind::kGpu}); }

}  // namespace lamina::cuda::persistent
