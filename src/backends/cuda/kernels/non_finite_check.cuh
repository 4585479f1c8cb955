// The non-finite check, by which an update reports the first step after which something is NaN or
// infinite.
#pragma once

#include "backends/cuda/kernels/common.cuh"
#include "ops/update.h"

namespace lamina::cuda {

class NonFiniteCheck {
 public:
  NonFiniteCheck() = default;
  explicit NonFiniteCheck(const UpdateTask& task)
      : metrics_(task.metrics.data<double>()),
        num_metrics_(task.metrics.size()),
        first_bad_step_(task.first_bad_step.data<int64_t>()) {}

  // One block calls this. Each thread gets 0, or NaN if a metric that it checked is not finite.
  __device__ double CheckMetrics() const {
    double check = 0;
    for (int64_t i = threadIdx.x; i < num_metrics_; i += blockDim.x) check += metrics_[i] * 0;
    return check;
  }
  // As an unsigned number, -1 is above every step.
  __device__ void FlagBad(const StepRecord& step) const {
    atomicMin(reinterpret_cast<unsigned long long*>(first_bad_step_), step.step);
  }

 private:
  const double* metrics_ = nullptr;
  int64_t num_metrics_ = 0;
  int64_t* first_bad_step_ = nullptr;
};

}  // namespace lamina::cuda
