#pragma once

#include "ops/plain/loop.h"
#include "ops/sampling.h"
#include "runtime/step_random.h"
#include "runtime/step_record.h"

namespace lamina::plain {

template <class Loop, class T>
void Plain(const SampleOp& op) {
  const Random random = op.random;
  const StepInfo* step = op.step;
  const bool gaussian = op.gaussian;
  T* drawn = op.drawn.data<T>();
  const T* p = op.p.data<T>();
  const int64_t width = op.p.shape().row_size();
  Loop::Run(op.p.device(), op.p.shape()[0], width,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t column) {
              const Random stream = DrawsOf(random, *step, width);
              const int64_t i = row * width + column;
              drawn[i] = gaussian                   ? p[i] + static_cast<T>(stream.Normal(i))
                         : stream.Uniform(i) < p[i] ? 1
                                                    : 0;
            });
}

template <class Loop, class T>
void Plain(const ContrastOp& op) {
  const StepInfo* step = op.step;
  const T* model = op.model.data<T>();
  T* both = op.both.data<T>();
  const T* data = op.data.data<T>();
  const int64_t width = op.data.shape().row_size();
  const int64_t size = op.data.size();
  Loop::Run(op.data.device(), op.data.shape()[0], width,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t column) {
              const T weight = row < step->rows ? 1 / static_cast<T>(step->rows) : 0;
              const int64_t i = row * width + column;
              both[i] = -weight * data[i];
              both[size + i] = weight * model[i];
            });
}

template <class Loop, class T>
void Plain(const SquaredDistanceOp& op) {
  const StepInfo* step = op.step;
  const T* b = op.b.data<T>();
  const T* a = op.a.data<T>();
  const int64_t width = op.a.shape().row_size();
  Loop::Sum(op.a.device(), op.a.size(), op.metric, [=] LAMINA_HOST_DEVICE(int64_t i) {
    return Metric{i < step->rows * width ? (a[i] - b[i]) * (a[i] - b[i]) : 0,
                  i < step->rows ? 1.0 : 0.0};
  });
}

template <class Loop, class T>
void Plain(const RandomLossOp& op) {
  const Random random = op.random;
  const StepInfo* step = op.step;
  const T* x = op.x.data<T>();
  const int64_t width = op.x.shape().row_size();
  Loop::Sum(op.x.device(), op.x.size(), op.loss, [=] LAMINA_HOST_DEVICE(int64_t i) {
    const Random stream = DrawsOf(random, *step, width);
    return Metric{i < step->rows * width ? x[i] * stream.Uniform(i) : 0,
                  i == 0 && step->first_row == 0 ? 1.0 : 0.0};
  });
}

template <class Loop, class T>
void Plain(const RandomLossGradientOp& op) {
  const Random random = op.random;
  const StepInfo* step = op.step;
  T* dx = op.dx.data<T>();
  const int64_t width = op.dx.shape().row_size();
  Loop::Run(op.dx.device(), op.dx.shape()[0], width,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t column) {
              // This loss is a sum, but the engine weights each shard as if it were a mean, so the
              // weight is divided out here.
              const double fraction = RecordOf(*step).fraction_of_step;
              const float drawn = DrawsOf(random, *step, width).Uniform(row * width + column);
              dx[row * width + column] =
                  row < step->rows && fraction > 0 ? static_cast<T>(drawn / fraction) : 0;
            });
}

}  // namespace lamina::plain
