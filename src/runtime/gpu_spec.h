// The one description of a GPU from which every kernel and launch size is chosen.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lamina {

struct GpuSpec {
  // Kernels with dynamic shared memory keep this much free for their static shared memory.
  static constexpr int kStaticSharedBytes = 2048;

  std::string name;
  int capability = 0;  // The compute capability, as in 86 for sm_86.
  int multiprocessors = 0;
  int shared_bytes = 0;     // The most that one block may use, static and dynamic together.
  int largest_cluster = 1;  // In blocks. It is 1 without thread-block clusters.
  int64_t memory_bytes = 0;
  bool has_tma = false;  // The tensor memory accelerator copies tiles to shared memory.
  bool has_cooperative_launch = true;
  // The newest architecture whose instructions Lamina's kernels may use. It is lower than the
  // capability if the build has only older code.
  int architecture = capability;

  int dynamic_shared_bytes() const { return shared_bytes - kStaticSharedBytes; }
  // What cuBLASLt and cuDNN can use depends on the card alone.
  bool has_tf32_and_bf16() const { return capability >= 80; }
  // TF32 tensor-core instructions and asynchronous copies, which the fused kernels need.
  bool has_ampere_kernels() const { return architecture >= 80; }
  bool has_dependent_launch() const { return architecture >= 90; }
  // Only Hopper has these tensor-core instructions; later cards do not.
  bool has_wgmma() const { return capability == 90 && architecture == 90; }
};

// The kernels have three code paths, for sm_75, sm_80 and sm_90. Returns the one that a card runs.
constexpr int CodePathOf(int capability) {
  return capability >= 90 ? 90 : capability >= 80 ? 80 : 75;
}

// The card that LAMINA_EMULATE_GPU names, if it is set. Throws Error if it names none.
std::optional<GpuSpec> EmulatedGpu();

// The limits of the `real` card, lowered to those of `emulated`. Throws Error if the real card is
// the smaller of the two.
GpuSpec HeldTo(const GpuSpec& real, const GpuSpec& emulated);

}  // namespace lamina
