#pragma once

#include "ops/portable/portable.h"
#include "ops/shard_kernels.h"
#include "runtime/step_record.h"

namespace lamina::portable {

template <class Loop>
class Shards : public ShardKernels {
 public:
  void Weigh(const double* share, bool divides, const Blob& blob) const override {
    Loop::Dispatch(blob.dtype(), [&]<class T>() {
      WeighAll(blob.device(), blob.shape()[0], blob.shape().row_size(), share, divides,
               blob.data<T>());
    });
  }
  void ToMoments(const BatchNormTask& task, const Blob& own, const Blob& moments) const override {
    DispatchFullPrecision(own.dtype(),
                          [&]<class T>() { Raise(task, own.data<T>(), moments.data<double>()); });
  }
  void FromMoments(const BatchNormTask& task, const Blob& moments, const Blob& all) const override {
    DispatchFullPrecision(all.dtype(),
                          [&]<class T>() { Center(task, moments.data<double>(), all.data<T>()); });
  }

  template <class T>
  static void WeighAll(Device& device, int64_t rows, int64_t width, const double* share,
                       bool divides, T* values) {
    Loop::Run(device, rows, width, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t column) {
      T* at = values + row * width + column;
      const auto by = static_cast<Accumulator<T>>(*share);
      Loop::Store(at, by == 0 ? 0 : divides ? Loop::Load(at) / by : Loop::Load(at) * by);
    });
  }

  template <class T>
  static void Raise(const BatchNormTask& task, const T* own, double* moments) {
    const StepInfo* step = task.step;
    const int64_t channels = task.channels();
    const int64_t pixels = task.pixels;
    Loop::Run(task.x.device(), 1, channels, [=] LAMINA_HOST_DEVICE(int64_t, int64_t c) {
      const auto count = static_cast<double>(step->rows * pixels);
      const double mean = own[c];
      const double share = RecordOf(*step).fraction_of_micro_batch;
      moments[c] = share * mean;
      moments[channels + c] = share * (mean * mean + own[channels + c] * (count - 1) / count);
    });
  }

  template <class T>
  static void Center(const BatchNormTask& task, const double* moments, T* all) {
    const StepInfo* step = task.step;
    const int64_t channels = task.channels();
    const int64_t pixels = task.pixels;
    const double momentum = task.momentum;
    T* running_mean = task.running_mean.data<T>();
    T* running_var = task.running_var.data<T>();
    Loop::Run(task.x.device(), 1, channels, [=] LAMINA_HOST_DEVICE(int64_t, int64_t c) {
      const double mean = moments[c];
      const double variance = std::abs(moments[channels + c] - mean * mean);
      all[c] = static_cast<T>(mean);
      all[channels + c] = static_cast<T>(variance);
      Track(momentum, static_cast<double>(RecordOf(*step).rows_in_micro_batch * pixels), mean,
            variance, running_mean[c], running_var[c]);
    });
  }
};

}  // namespace lamina::portable
