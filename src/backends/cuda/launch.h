// Launches kernels, and checks their needs against the card's limits.
#pragma once

#include <cuda.h>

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

// `arguments` holds a pointer to each of the kernel's arguments. `overlaps` asks for a programmatic
// dependent launch, in which the kernel itself waits for the previous one; see DependentLaunch.
// Throws RunError if the grid needs more than the card has.
void LaunchKernel(const void* kernel, Device& device, const Grid& grid, bool overlaps,
                  void** arguments);
// How many of the grid's clusters the card can run at one time. It is 0 if they are too large.
int ClustersAtOnce(const void* kernel, Device& device, const Grid& grid);
// As LaunchKernel, for a kernel that was loaded at run time. It must wait for the previous one
// itself.
void LaunchLoaded(CUfunction kernel, Device& device, const Grid& grid, void** arguments);

}  // namespace lamina::cuda
