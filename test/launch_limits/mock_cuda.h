#pragma once

namespace lamina::test {

// The most that the kernels launched so far have asked of the mock runtime.
struct LaunchRecord {
  int count = 0;
  int most_shared_bytes = 0;
  int largest_cluster = 1;
  int most_cooperative_blocks = 0;
  bool overlaps = false;  // Programmatic dependent launch.
};

LaunchRecord& Launches();

}  // namespace lamina::test
