// Every kernel is launched through here, where its needs are checked against the card's limits.
#pragma once

#include <cstdint>

#include "backends/cuda/cuda_device.h"

namespace lamina::cuda {

inline constexpr int kBlock = 256;

struct Grid {
  int64_t blocks;
  dim3 threads = kBlock;
  int cluster = 1;  // The blocks of a thread-block cluster.
  int shared_bytes = 0;
  bool cooperative = false;  // All blocks run at once, so that they may wait for each other.
};

// `arguments` points to each of the kernel's. If `overlaps`, the kernel waits by itself for the one
// before it; see DependentLaunch. Throws RunError if the grid needs more than the card has.
void LaunchKernel(const void* kernel, Device& device, const Grid& grid, bool overlaps,
                  void** arguments);

}  // namespace lamina::cuda
