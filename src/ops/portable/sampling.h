#pragma once

#include "ops/portable/portable.h"
#include "ops/ranking.h"
#include "ops/sampling_kernels.h"
#include "runtime/step_random.h"
#include "runtime/step_record.h"

namespace lamina::portable {

template <class Loop, class T>
struct SamplingIn {
  static void Sample(Random random, const StepInfo* step, bool gaussian, const Blob& chances,
                     T* drawn) {
    const T* p = chances.data<T>();
    const int64_t width = chances.shape().row_size();
    Loop::Run(chances.device(), chances.shape()[0], width,
              [=] LAMINA_HOST_DEVICE(int64_t row, int64_t column) {
                const Random stream = DrawsOf(random, *step, width);
                const int64_t i = row * width + column;
                drawn[i] = gaussian                   ? p[i] + static_cast<T>(stream.Normal(i))
                           : stream.Uniform(i) < p[i] ? 1
                                                      : 0;
              });
  }

  static void Contrast(const Blob& batch, const T* model, const StepInfo* step, T* both) {
    const T* data = batch.data<T>();
    const int64_t width = batch.shape().row_size();
    const int64_t size = batch.size();
    Loop::Run(batch.device(), batch.shape()[0], width,
              [=] LAMINA_HOST_DEVICE(int64_t row, int64_t column) {
                const T weight = row < step->rows ? 1 / static_cast<T>(step->rows) : 0;
                const int64_t i = row * width + column;
                both[i] = -weight * data[i];
                both[size + i] = weight * model[i];
              });
  }

  static void SumSquaredDistances(const Blob& batch, const T* b, const StepInfo* step,
                                  Metric* metric) {
    const T* a = batch.data<T>();
    const int64_t width = batch.shape().row_size();
    Loop::Sum(batch.device(), batch.size(), metric, [=] LAMINA_HOST_DEVICE(int64_t i) {
      return Metric{i < step->rows * width ? (a[i] - b[i]) * (a[i] - b[i]) : 0,
                    i < step->rows ? 1.0 : 0.0};
    });
  }

  static void RandomLoss(Random random, const StepInfo* step, const Blob& batch, Metric* loss) {
    const T* x = batch.data<T>();
    const int64_t width = batch.shape().row_size();
    Loop::Sum(batch.device(), batch.size(), loss, [=] LAMINA_HOST_DEVICE(int64_t i) {
      const Random stream = DrawsOf(random, *step, width);
      return Metric{i < step->rows * width ? x[i] * stream.Uniform(i) : 0,
                    i == 0 && step->first_row == 0 ? 1.0 : 0.0};
    });
  }

  static void RandomLossGradient(Random random, const StepInfo* step, const Blob& batch) {
    T* dx = batch.data<T>();
    const int64_t width = batch.shape().row_size();
    Loop::Run(batch.device(), batch.shape()[0], width,
              [=] LAMINA_HOST_DEVICE(int64_t row, int64_t column) {
                // It is a sum, and the engine weighs a part of a batch as if it were a mean.
                const double share = RecordOf(*step).fraction_of_step;
                const float drawn = DrawsOf(random, *step, width).Uniform(row * width + column);
                dx[row * width + column] =
                    row < step->rows && share > 0 ? static_cast<T>(drawn / share) : 0;
              });
  }

  static void Rank(const Blob& batch, int64_t wanted, T* best) {
    const T* scores = batch.data<T>();
    const int64_t classes = batch.shape().row_size();
    Loop::Run(batch.device(), batch.shape()[0], classes,
              [=] LAMINA_HOST_DEVICE(int64_t row, int64_t c) {
                const T* x = scores + row * classes;
                int64_t above = 0;
                for (int64_t other = 0; other < classes && above < wanted; ++other)
                  above += Outranks(x[other], other, x[c], c);
                if (above < wanted) best[row * wanted + above] = static_cast<T>(c);
              });
  }
};

template <class Loop>
class Sampling : public SamplingKernels {
 public:
  void Sample(Random random, const StepInfo* step, bool gaussian, const Blob& p,
              const Blob& drawn) const override {
    DispatchFullPrecision(p.dtype(), [&]<class T>() {
      SamplingIn<Loop, T>::Sample(random, step, gaussian, p, drawn.data<T>());
    });
  }
  void Contrast(const Blob& data, const Blob& model, const StepInfo* step,
                const Blob& both) const override {
    DispatchFullPrecision(data.dtype(), [&]<class T>() {
      SamplingIn<Loop, T>::Contrast(data, model.data<T>(), step, both.data<T>());
    });
  }
  void SumSquaredDistances(const Blob& a, const Blob& b, const StepInfo* step,
                           Metric* metric) const override {
    DispatchFullPrecision(a.dtype(), [&]<class T>() {
      SamplingIn<Loop, T>::SumSquaredDistances(a, b.data<T>(), step, metric);
    });
  }
  void RandomLoss(Random random, const StepInfo* step, const Blob& x, Metric* loss) const override {
    DispatchFullPrecision(
        x.dtype(), [&]<class T>() { SamplingIn<Loop, T>::RandomLoss(random, step, x, loss); });
  }
  void RandomLossGradient(Random random, const StepInfo* step, const Blob& dx) const override {
    DispatchFullPrecision(
        dx.dtype(), [&]<class T>() { SamplingIn<Loop, T>::RandomLossGradient(random, step, dx); });
  }
  void Rank(const Blob& scores, const Blob& best) const override {
    best.Zero();  // A NaN leaves places unfilled.
    DispatchFullPrecision(scores.dtype(), [&]<class T>() {
      SamplingIn<Loop, T>::Rank(scores, best.shape()[1], best.data<T>());
    });
  }
};

}  // namespace lamina::portable
