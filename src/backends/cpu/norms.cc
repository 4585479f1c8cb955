#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cpu/kernels.h"
#include "base/align.h"
#include "base/parallel.h"
#include "ops/batch_norm.h"
#include "ops/layer_norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/norms.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// A line is all the channels of one pixel of one batch row.
template <class T>
class BatchNormIn {
 public:
  using V = Vector<T>;

  explicit BatchNormIn(const BatchNormTask& task)
      : task_(task),
        channels_(task.channels()),
        lines_(task.x.size() / channels_),
        real_lines_(task.step->rows * task.pixels),
        x_(task.x.data<T>()),
        weight_(task.weight.data<T>()),
        bias_(task.bias.data<T>()),
        mean_(task.mean().data<T>()),
        inverse_(task.inverse().data<T>()) {}

  void Forward() const {
    if (task_.sums) task_.from_batch ? Measure() : Recall();
    if (!task_.writes) return;
    const T* residual = task_.has_residual ? task_.residual.data<T>() : nullptr;
    T* y = task_.y.data<T>();
    ForLines(lines_, [&](int64_t i, int64_t c, int64_t n) {
      V z = Affine(i, c, n);
      if (residual != nullptr) z += Load(residual + i, n);
      Store(task_.f.is_relu() ? hn::IfThenZeroElse(z < Splat<V>(0), z) : z, y + i, n);
    });
  }

  void Backward() const {
    // dx holds the gradient before the ReLU until it is finished.
    T* dz = (task_.has_residual ? task_.residual_grad : task_.dx).template data<T>();
    if (task_.sums) SumGradients(dz);
    if (task_.writes) WriteGradient(dz);
  }

 private:
  void SumGradients(T* dz) const {
    const T* dy = task_.dy.data<T>();
    const T* y = task_.f.is_relu() && task_.has_residual ? task_.y.data<T>() : nullptr;
    T* weight_grad = task_.weight_grad.data<T>();
    T* bias_grad = task_.bias_grad.data<T>();
    Sum(
        [&](int64_t i, int64_t c, int64_t n) {
          V gradient = Load(dy + i, n);
          if (task_.f.is_relu())
            gradient = hn::IfThenElseZero(
                (y != nullptr ? Load(y + i, n) : Affine(i, c, n)) > Splat<V>(0), gradient);
          Store(gradient, dz + i, n);
          return std::pair(gradient, gradient * Normal(i, c, n));
        },
        [&](int64_t c, double gradients, double products) {
          bias_grad[c] = static_cast<T>(gradients);
          weight_grad[c] = static_cast<T>(products);
        });
  }

  void WriteGradient(T* dz) const {
    T* dx = task_.dx.data<T>();
    const T* weight_grad = task_.weight_grad.data<T>();
    const T* bias_grad = task_.bias_grad.data<T>();
    const V inverse_count = Splat<V>(task_.from_batch ? 1 / static_cast<double>(real_lines_) : 0);
    ForLines(real_lines_, [&](int64_t i, int64_t c, int64_t n) {
      const V common = Load(bias_grad + c, n) + Normal(i, c, n) * Load(weight_grad + c, n);
      Store(
          (Load(dz + i, n) - inverse_count * common) * Load(weight_ + c, n) * Load(inverse_ + c, n),
          dx + i, n);
    });
    for (T* grad : {dx, dz})
      std::fill(grad + real_lines_ * channels_, grad + lines_ * channels_, T{0});
  }

  HWY_INLINE V Normal(int64_t i, int64_t c, int64_t n) const {
    return (Load(x_ + i, n) - Load(mean_ + c, n)) * Load(inverse_ + c, n);
  }
  HWY_INLINE V Affine(int64_t i, int64_t c, int64_t n) const {
    return hn::MulAdd(Normal(i, c, n), Load(weight_ + c, n), Load(bias_ + c, n));
  }

  template <class Work>
  void ForLines(int64_t lines, const Work& work) const {
    ParallelFor(lines, channels_, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        ForVectors<T>(0, channels_,
                      [&](int64_t c, int64_t n) { work(line * channels_ + c, c, n); });
      }
    });
  }

  // Sums pairs of terms over the lines that are not padding. The partial sums are split in the same
  // way for any number of threads.
  template <class Terms, class Finish>
  void Sum(const Terms& terms, const Finish& finish) const {
    constexpr int64_t kLeastLines = 32;
    const int64_t count = std::min(BatchNormTask::kParts, CeilDiv(real_lines_, kLeastLines));
    T* parts = task_.parts.data<T>();
    ParallelFor(count, real_lines_ / count * channels_, [&](int64_t begin, int64_t end) {
      for (int64_t p = begin; p < end; ++p) {
        T* first = parts + 2 * p * channels_;
        T* second = first + channels_;
        std::fill_n(first, 2 * channels_, T{0});
        for (int64_t line = real_lines_ * p / count; line < real_lines_ * (p + 1) / count; ++line) {
          ForVectors<T>(0, channels_, [&](int64_t c, int64_t n) {
            const auto [a, b] = terms(line * channels_ + c, c, n);
            Store(Load(first + c, n) + a, first + c, n);
            Store(Load(second + c, n) + b, second + c, n);
          });
        }
      }
    });
    ParallelSpans(channels_, 2 * count, [&](int64_t begin, int64_t end) {
      for (int64_t c = begin; c < end; ++c) {
        double first = 0;
        double second = 0;
        for (int64_t p = 0; p < count; ++p) {
          first += parts[2 * p * channels_ + c];
          second += parts[(2 * p + 1) * channels_ + c];
        }
        finish(c, first, second);
      }
    });
  }

  // The sums are of differences from the first line, so that a large mean costs no precision.
  void Measure() const {
    const auto count = static_cast<double>(real_lines_);
    Sum(
        [&](int64_t i, int64_t c, int64_t n) {
          const V difference = Load(x_ + i, n) - Load(x_ + c, n);
          return std::pair(difference, difference * difference);
        },
        [&](int64_t c, double sum, double squares) {
          const double variance = std::abs(squares / count - sum / count * (sum / count));
          Keep(c, x_[c] + sum / count, variance);
          Track(task_.momentum, count, mean_[c], variance, task_.running_mean.data<T>()[c],
                task_.running_var.data<T>()[c]);
        });
  }

  void Recall() const {
    for (int64_t c = 0; c < channels_; ++c)
      Keep(c, task_.running_mean.data<T>()[c], task_.running_var.data<T>()[c]);
  }

  void Keep(int64_t c, double mean, double variance) const {
    mean_[c] = static_cast<T>(mean);
    inverse_[c] = static_cast<T>(1 / std::sqrt(variance + task_.epsilon));
  }

  const BatchNormTask& task_;
  int64_t channels_, lines_, real_lines_;
  const T *x_, *weight_, *bias_;
  T *mean_, *inverse_;
};

void BatchNorm(const BatchNormTask& task, bool gradient) {
  DispatchFullPrecision(task.x.dtype(), [&]<class T>() {
    const BatchNormIn<T> norm(task);
    gradient ? norm.Backward() : norm.Forward();
  });
}

template <class T>
void NormalizeRow(const LayerNormTask& task, int64_t row) {
  const int64_t width = task.weight.size();
  const T* x = task.x.data<T>() + row * width;
  const T* weight = task.weight.data<T>();
  const T* bias = task.bias.data<T>();
  T* y = task.y.data<T>() + row * width;
  double sum = 0;
  double squares = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < width; ++i) sum += x[i];
  const auto mean = static_cast<T>(sum / width);
#pragma omp simd reduction(+ : squares)
  for (int64_t i = 0; i < width; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const auto inverse = static_cast<T>(1 / std::sqrt(squares / width + task.epsilon));
#pragma omp simd
  for (int64_t i = 0; i < width; ++i) y[i] = (x[i] - mean) * inverse * weight[i] + bias[i];
  task.statistics.data<T>()[2 * row] = mean;
  task.statistics.data<T>()[2 * row + 1] = inverse;
}

template <class T>
void NormalizeRowGradient(const LayerNormTask& task, int64_t row) {
  const int64_t width = task.weight.size();
  const T* x = task.x.data<T>() + row * width;
  const T* dy = task.dy.data<T>() + row * width;
  const T* weight = task.weight.data<T>();
  T* dx = task.dx.data<T>() + row * width;
  const T mean = task.statistics.data<T>()[2 * row];
  const T inverse = task.statistics.data<T>()[2 * row + 1];
  T mean_grad = 0;
  T mean_product = 0;
#pragma omp simd reduction(+ : mean_grad, mean_product)
  for (int64_t i = 0; i < width; ++i) {
    mean_grad += dy[i] * weight[i];
    mean_product += dy[i] * weight[i] * (x[i] - mean) * inverse;
  }
  mean_grad /= static_cast<T>(width);
  mean_product /= static_cast<T>(width);
  const auto gradient = [&](int64_t i) {
    return inverse * (dy[i] * weight[i] - mean_grad - (x[i] - mean) * inverse * mean_product);
  };
  if (task.addend.empty()) {
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) dx[i] = gradient(i);
  } else {
    const T* addend = task.addend.data<T>() + row * width;
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) dx[i] = gradient(i) + addend[i];
  }
}

template <class T>
void SumParamGradients(const LayerNormTask& task, int64_t begin, int64_t end) {
  const int64_t width = task.weight.size();
  const T* x = task.x.data<T>();
  const T* dy = task.dy.data<T>();
  const T* statistics = task.statistics.data<T>();
  T* weight_grad = task.weight_grad.data<T>();
  T* bias_grad = task.bias_grad.data<T>();
  std::fill(weight_grad + begin, weight_grad + end, 0);
  std::fill(bias_grad + begin, bias_grad + end, 0);
  for (int64_t left = task.x.size(); left > 0;
       left -= width, x += width, dy += width, statistics += 2) {
    const T mean = statistics[0];
    const T inverse = statistics[1];
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) {
      weight_grad[i] += dy[i] * (x[i] - mean) * inverse;
      bias_grad[i] += dy[i];
    }
  }
}

void LayerNormParams(const LayerNormTask& task) {
  DispatchFullPrecision(task.x.dtype(), [&]<class T>() {
    ParallelSpans(task.weight.size(), task.statistics.size(),
                  [&](int64_t begin, int64_t end) { SumParamGradients<T>(task, begin, end); });
  });
}

void LayerNorm(const LayerNormTask& task, bool gradient) {
  const int64_t width = task.weight.size();
  DispatchFullPrecision(task.x.dtype(), [&]<class T>() {
    ParallelFor(task.x.size() / width, width, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        gradient ? NormalizeRowGradient<T>(task, row) : NormalizeRow<T>(task, row);
      }
    });
  });
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(BatchNorm);
HWY_EXPORT(LayerNorm);
HWY_EXPORT(LayerNormParams);

LAMINA_REGISTER_KERNELS() {
  constexpr auto kSupports = [](const auto& op) { return op.task.f.is_relu_or_none(); };
  AddKernel<BatchNormOp>(
      kVectorKernel,
      [](const auto& op) {
        HWY_DYNAMIC_DISPATCH(BatchNorm)
        (op.task, false);
      },
      kSupports);
  AddKernel<BatchNormGradientOp>(
      kVectorKernel,
      [](const auto& op) {
        HWY_DYNAMIC_DISPATCH(BatchNorm)
        (op.task, true);
      },
      kSupports);
  AddKernel<LayerNormOp>(kVectorKernel, [](const auto& op) {
    HWY_DYNAMIC_DISPATCH(LayerNorm)(op.task, false);
  });
  AddKernel<LayerNormGradientOp>(kVectorKernel, [](const auto& op) {
    HWY_DYNAMIC_DISPATCH(LayerNorm)(op.task, true);
  });
  AddKernel<LayerNormParamGradientOp>(kVectorKernel, [](const auto& op) {
    HWY_DYNAMIC_DISPATCH(LayerNormParams)(op.task);
  });
}

}  // namespace lamina::cpu
#endif
