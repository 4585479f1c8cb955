#pragma once

#include "ops/element_kernels.h"
#include "ops/loss_scale.h"
#include "ops/portable/portable.h"

namespace lamina::portable {

template <class Loop>
class Elements : public ElementKernels {
 public:
  void CopyRuns(const Runs& runs, const Blob& from, const Blob& to) const override {
    Loop::Dispatch(to.dtype(),
                   [&]<class T>() { Copy(to.device(), runs, DataOrNull<T>(from), to.data<T>()); });
  }
  void ZeroRuns(const Runs& runs, const Blob& to) const override { CopyRuns(runs, {}, to); }

  void Scale(const Blob& from, const Blob& loss_scale, bool divides,
             const Blob& to) const override {
    Loop::Dispatch(from.dtype(), [&]<class From>() {
      Loop::Dispatch(to.dtype(), [&]<class To>() {
        ScaleAll(to.device(), to.size(), from.data<From>(),
                 static_cast<const LossScale*>(loss_scale.raw()), divides, to.data<To>());
      });
    });
  }

  void Scaled(const Blob& from, double factor, const Blob& to) const override {
    Loop::Dispatch(to.dtype(), [&]<class T>() {
      MultiplyAll(to.device(), to.size(), from.data<T>(), static_cast<Accumulator<T>>(factor),
                  to.data<T>());
    });
  }

  void LookUp(const Blob& ids, int64_t vocabulary, const Blob& table,
              const Blob& y) const override {
    Loop::Dispatch(y.dtype(), [&]<class T>() {
      Dispatch<int32_t, Accumulator<T>>(ids.dtype(), [&]<class Id>() {
        LookUpRows(y.device(), ids.size(), y.size() / ids.size(), ids.data<Id>(), vocabulary,
                   DataOrNull<T>(table), y.data<T>());
      });
    });
  }

  void SigmoidLoss(const Blob& x, const Blob& t, double scale, const StepInfo* step, Metric* loss,
                   Metric* accuracy) const override {
    DispatchFullPrecision(x.dtype(), [&]<class T>() {
      Dispatch<int32_t, T>(t.dtype(), [&]<class Target>() {
        SumSigmoidLoss(x, x.data<T>(), t.data<Target>(), scale, step, loss, accuracy);
      });
    });
  }
  void SigmoidLossGradient(const Blob& x, const Blob& t, double scale, const StepInfo* step,
                           const Blob& dx, const Blob& dt) const override {
    DispatchFullPrecision(x.dtype(), [&]<class T>() {
      Dispatch<int32_t, T>(t.dtype(), [&]<class Target>() {
        WriteSigmoidLossGradient(x, t.data<Target>(), scale, step, dx.data<T>(), DataOrNull<T>(dt));
      });
    });
  }

  template <class T>
  static void Copy(Device& device, Runs runs, const T* from, T* to) {
    Loop::Run(device, runs.rows, runs.width, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
      to[row * runs.to_stride + i] = from != nullptr ? from[row * runs.from_stride + i] : T{};
    });
  }

  template <class From, class To>
  static void ScaleAll(Device& device, int64_t count, const From* from, const LossScale* by,
                       bool divides, To* to) {
    Loop::Run(device, count, 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
      Loop::Store(to + i, Loop::Load(from + i) * (divides ? 1 / by->scale : by->scale));
    });
  }

  template <class T>
  static void MultiplyAll(Device& device, int64_t count, const T* from, Accumulator<T> factor,
                          T* to) {
    Loop::Run(device, count, 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
      Loop::Store(to + i, Loop::Load(from + i) * factor);
    });
  }

  template <class Id, class T>
  static void LookUpRows(Device& device, int64_t rows, int64_t width, const Id* ids,
                         int64_t vocabulary, const T* table, T* y) {
    Loop::Run(device, rows, width, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
      const Id id = ids[row];
      const int64_t whole =
          id >= 0 && id < static_cast<Id>(vocabulary) ? static_cast<int64_t>(id) : 0;
      const Accumulator<T> value =
          table != nullptr ? Loop::Load(table + whole * width + i) : i == whole;
      Loop::Store(y + row * width + i, static_cast<Id>(whole) == id ? value : NAN);
    });
  }

  template <class T, class Target>
  static void SumSigmoidLoss(const Blob& scores, const T* x, const Target* t, double scale,
                             const StepInfo* step, Metric* loss, Metric* accuracy) {
    const int64_t width = scores.shape().row_size();
    Loop::Sum(scores.device(), scores.size(), loss, [=] LAMINA_HOST_DEVICE(int64_t i) {
      if (i >= step->rows * width) return Metric{};
      const T linear = x[i] * ((x[i] > 0 ? 1 : 0) - static_cast<T>(t[i]));
      return Metric{scale * (linear + std::log1p(std::exp(-std::abs(x[i])))), 1};
    });
    Loop::Sum(scores.device(), scores.size(), accuracy, [=] LAMINA_HOST_DEVICE(int64_t i) {
      if (i >= step->rows * width) return Metric{};
      return Metric{(x[i] > 0) == (t[i] > 0.5) ? 1.0 : 0.0, 1};
    });
  }

  template <class T, class Target>
  static void WriteSigmoidLossGradient(const Blob& scores, const Target* t, double scale,
                                       const StepInfo* step, T* dx, T* dt) {
    const int64_t width = scores.shape().row_size();
    const T* x = scores.data<T>();
    Loop::Run(scores.device(), scores.shape()[0], width,
              [=] LAMINA_HOST_DEVICE(int64_t row, int64_t column) {
                const int64_t i = row * width + column;
                const T weight = row < step->rows
                                     ? static_cast<T>(scale) / static_cast<T>(step->rows * width)
                                     : 0;
                dx[i] = weight * (Sigmoid(x[i]) - static_cast<T>(t[i]));
                if (dt != nullptr) dt[i] = -weight * x[i];
              });
  }
};

}  // namespace lamina::portable
