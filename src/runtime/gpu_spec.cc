#include "runtime/gpu_spec.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "base/fail.h"

namespace lamina {

std::optional<GpuSpec> EmulatedGpu() {
  const char* asked = std::getenv("LAMINA_EMULATE_GPU");
  if (asked == nullptr || *asked == 0) return std::nullopt;
  constexpr int kKiB = 1 << 10;
  constexpr int64_t kGiB = 1 << 30;
  // The limits are those of the CUDA programming guide's table of compute capabilities.
  const std::vector<std::pair<std::string, GpuSpec>> cards{
      {"t4", {"T4", 75, 40, 64 * kKiB, 1, 15 * kGiB}},
      {"a100", {"A100", 80, 108, 163 * kKiB, 1, 40 * kGiB}},
      {"rtx3060", {"RTX 3060", 86, 28, 99 * kKiB, 1, 12 * kGiB}},
      {"rtx4090", {"RTX 4090", 89, 128, 99 * kKiB, 1, 24 * kGiB}},
      {"rtx5070", {"RTX 5070", 120, 48, 99 * kKiB, 8, 12 * kGiB, true}}};
  std::vector<std::string> names;
  for (const auto& [name, spec] : cards) {
    if (name == asked) return spec;
    names.push_back(name);
  }
  Fail("LAMINA_EMULATE_GPU is \"{}\", and must be one of: {}", asked, fmt::join(names, ", "));
}

GpuSpec HeldTo(const GpuSpec& real, const GpuSpec& emulated) {
  const auto require = [&](const char* what, int has, int needs) {
    if (has >= needs) return;
    Fail("LAMINA_EMULATE_GPU needs a larger card: the {} has {} {}, and the {} has only {}",
         emulated.name, needs, what, real.name, has);
  };
  require("as its kernels' architecture", CodePathOf(real.capability),
          CodePathOf(emulated.capability));
  require("multiprocessors", real.multiprocessors, emulated.multiprocessors);
  require("bytes of shared memory for a block", real.shared_bytes, emulated.shared_bytes);
  GpuSpec held = emulated;
  held.name = fmt::format("{}, emulated on {}", emulated.name, real.name);
  held.largest_cluster = std::min(real.largest_cluster, emulated.largest_cluster);
  held.memory_bytes = std::min(real.memory_bytes, emulated.memory_bytes);
  held.has_tma = real.has_tma && emulated.has_tma;
  held.has_cooperative_launch = real.has_cooperative_launch;
  held.architecture = std::min(real.architecture, emulated.architecture);
  return held;
}

}  // namespace lamina
