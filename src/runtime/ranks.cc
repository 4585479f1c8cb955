#include "runtime/ranks.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/fail.h"
#include "base/log.h"
#include "base/machine.h"
#include "runtime/module.h"

namespace lamina {
namespace {

// Divides the machine among its ranks. A launcher may have given each process cores of its own, or
// the same cores to several.
void ShareMachine(Ranks& ranks, int processes) {
  const std::string own = HostName() + ' ' + AllowedCores();
  const auto rivals = std::ranges::count(ranks.Gather(own, Ranks::Timeout::kUsual), own);
  ShareCores(static_cast<int>(rivals));
  ShareMemory(processes);
}

}  // namespace

Ranks& Ranks::Alone() {
  static Ranks alone;
  return alone;
}

int Ranks::Launched() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* value = std::getenv(name);
    if (value == nullptr) continue;
    const std::string_view text = value;
    int count = 0;
    std::from_chars(text.data(), text.data() + text.size(), count);
    if (count > 0) return count;
  }
  return 0;
}

Ranks& Ranks::Join() {
  try {
    LoadOwnModule("mpi");
  } catch (const Error& error) {
    Fail("{} processes were launched, but {}", Launched(), error.what());
  }
  // It is never destroyed, because a run that fails must not wait for MPI to shut down.
  Ranks& ranks = *Registry::Global().Create<Ranks>(kBuiltIn).release();
  if (ranks.size() != Launched()) {
    Fail(
        "{} processes were launched, and MPI sees {}; use Open MPI's mpirun, or srun --mpi=pmix. "
        "With --ranks 1, each runs on its own",
        Launched(), ranks.size());
  }
  SilenceLog(!ranks.leads());
  ShareMachine(ranks, ranks.local_size_);
  return ranks;
}

void Ranks::Connect(Device& device) {
  if (!several()) return;
  if (device.kind() == DeviceKind::kGpu)
    At("several GPUs need NCCL", [] { LoadOwnModule("nccl"); });
  all_reducer_ = Registry::Global().Create<AllReducer>(kBuiltIn, device.kind());
  all_reducer_->Connect(*this, device);
}

}  // namespace lamina
