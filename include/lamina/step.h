// What changes from step to step. It lives in the device's memory, because a captured CUDA graph
// freezes its kernels' arguments: a GPU layer passes these pointers on, and its kernel reads them.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define LAMINA_HOST_DEVICE __host__ __device__
#else
#define LAMINA_HOST_DEVICE
#endif

namespace lamina {

struct StepInfo {
  int64_t step;      // Updates finished so far; outside training, batches finished.
  int64_t epoch;     // Passes over the data finished so far.
  int64_t position;  // The position of the batch's first row in this epoch's order.
  int64_t rows;      // The batch's real rows. The rest is padding, which must count in nothing.
  // With several ranks or gradient accumulation, a layer gets one shard of the job's batch at a
  // time, and the fields above describe that shard. This is the shard's first row in the whole
  // batch.
  int64_t first_row = 0;
};

// A running mean, reported as sum / count. Each metric has kMetricSlots of these, which the engine
// adds up in order, so that GPU blocks need no atomics. A CPU layer can simply use the first.
struct Metric {
  double sum;
  double count;

  LAMINA_HOST_DEVICE void Add(double more_sum, double more_count) {
    sum += more_sum;
    count += more_count;
  }
};
inline constexpr int kMetricSlots = 128;

}  // namespace lamina
