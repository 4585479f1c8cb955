// OpenBLAS takes its first buffers as it is loaded. This runs before that, and before C++ is set
// up.
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <string_view>

#include "backends/cpu/blas_memory.h"

namespace lamina::cli {
namespace {

void RequireRoomForBlas(int, char**, char** environment) {
  constexpr std::string_view kThreads = "OMP_NUM_THREADS=";
  constexpr std::string_view kMessage =
      "error: the limit on memory (ulimit -v) is too low to start: OpenBLAS reserves addresses for "
      "each core. Raise it, or set OMP_NUM_THREADS lower\n";
  constexpr int kMostBuffers = 64;
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return;
  int threads = kMostBuffers;
  for (char** entry = environment; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with(kThreads))
      std::from_chars(text.data() + kThreads.size(), text.data() + text.size(), threads);
  }
  if (cpu::HasRoomForBlas(std::clamp(std::min(threads, CPU_COUNT(&cores)), 1, kMostBuffers)))
    return;
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(1);
}

[[gnu::used, gnu::section(".preinit_array")]] const auto kHook = RequireRoomForBlas;

}  // namespace
}  // namespace lamina::cli
