#include <numbers>

#include "cuda/kernels/map.cuh"

namespace lamina::cuda {
namespace {

using Kind = Activation::Kind;

// The hardware's quick division is good to two units in the last place of a float.
template <class W>
__device__ inline W Quotient(W a, W b) {
  if constexpr (std::is_same_v<W, float>) return __fdividef(a, b);
  return a / b;
}

template <class T>
__device__ inline Wide<T> Sigmoid(Wide<T> x) {
  const Wide<T> small = ExpFor<T>(-std::abs(x));
  return Quotient<Wide<T>>(x < 0 ? small : 1, 1 + small);
}

// ln(1 + e) for e in [0, 1], as 2 atanh(e / (2 + e)): the library's log1pf would be slower than
// memory.
template <class T>
__device__ inline Wide<T> LogOnePlus(Wide<T> e) {
  if constexpr (std::is_same_v<T, double>) return std::log1p(e);
  constexpr int kLastPower = sizeof(T) == 2 ? 9 : 15;
  const Wide<T> s = Quotient<Wide<T>>(e, 2 + e);
  Wide<T> series = 0;
#pragma unroll
  for (int power = kLastPower; power > 0; power -= 2) series = series * (s * s) + 2.0F / power;
  return s * series;
}

template <Kind kKind, class T>
struct Function {
  using W = Wide<T>;

  __device__ W operator()(int64_t, W x) const {
    if (kKind == Kind::kRelu) return x <= 0 ? 0 : x;
    if (kKind == Kind::kLeakyRelu) return x < 0 ? x * parameter : x;
    if (kKind == Kind::kSigmoid) return Sigmoid<T>(x);
    if (kKind == Kind::kTanh) return std::tanh(x);
    if (kKind == Kind::kScaledTanh)
      return W{kScaledTanhHeight} * std::tanh(W{kScaledTanhSlope} * x);
    if (kKind == Kind::kSoftRelu || kKind == Kind::kSoftReluByOutput) {
      // max(c, 0) + ln(1 + exp(-|c|)), in which nothing overflows.
      const W size = std::abs(x) > parameter ? parameter : std::abs(x);
      return (x > 0 ? size : 0) + LogOnePlus<T>(ExpFor<T>(-size));
    }
    return kKind == Kind::kGelu ? x * normcdf(x) : x;
  }

  // The gradient. `v` is the input or the output, as Activation::gradient_reads_input says.
  __device__ W operator()(int64_t, W v, W dy) const {
    constexpr W kPeakDensity = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    constexpr W kPeakSlope = kScaledTanhSlope * kScaledTanhHeight;
    constexpr W kFlattening = kScaledTanhSlope / kScaledTanhHeight;
    if (kKind == Kind::kRelu) return v <= 0 ? 0 : dy;
    if (kKind == Kind::kLeakyRelu) return v > 0 ? dy : dy * parameter;
    if (kKind == Kind::kSigmoid) return dy * v * (1 - v);
    if (kKind == Kind::kTanh) return dy * (1 - v * v);
    if (kKind == Kind::kScaledTanh) return dy * (kPeakSlope - kFlattening * v * v);
    if (kKind == Kind::kSoftRelu) return std::abs(v) > parameter ? 0 : dy * Sigmoid<T>(v);
    if (kKind == Kind::kSoftReluByOutput) return std::abs(v) < parameter ? -dy * std::expm1(-v) : 0;
    return kKind == Kind::kGelu ? dy * (normcdf(v) + v * kPeakDensity * ExpFor<T>(-v * v / 2)) : dy;
  }

  W parameter;
};

template <class T, class Work>
void WithFunction(const Activation& f, const Work& work) {
  DispatchActivation(
      f.kind, [&]<Kind kKind>() { work(Function<kKind, T>{static_cast<Wide<T>>(f.parameter)}); });
}

template <class T, class F>
__global__ void AddBiasKernel(F function, const T* bias, int64_t width, T* y, int64_t count) {
  const int64_t i = GridThread();
  if (i < count) y[i] = Narrow<T>(function(i, Widen(y[i]) + Widen(bias[i % width])));
}

// A block takes a few columns, and all of their rows.
template <class T, class F>
__global__ void __launch_bounds__(1024)
    BiasGradientKernel(F function, const T* __restrict__ y, const T* __restrict__ dy,
                       T* __restrict__ dz, int64_t rows, int64_t width, Wide<T>* sums) {
  const int64_t column = GridThread();
  Wide<T> sum = 0;
#pragma unroll 4
  for (int64_t row = threadIdx.y; row < rows && column < width; row += blockDim.y) {
    const int64_t i = row * width + column;
    if constexpr (std::is_same_v<F, Function<Kind::kIdentity, T>>) {
      sum += Widen(dy[i]);
    } else {
      const Wide<T> gradient = function(i, Widen(y[i]), Widen(dy[i]));
      dz[i] = Narrow<T>(gradient);
      sum += gradient;
    }
  }
  sum = ColumnAll(sum, Plus());
  if (threadIdx.y == 0 && column < width) sums[column] = sum;
}

}  // namespace

void Activate(const Activation& f, const Blob& x, const Blob& y) {
  DispatchFloating(y.dtype(), [&]<class T>() {
    WithFunction<T>(f, [&](auto function) { Map<T>(function, y, x); });
  });
}

void ActivationGradient(const Activation& f, const Blob& kept, const Blob& dy, const Blob& dx) {
  DispatchFloating(dx.dtype(), [&]<class T>() {
    WithFunction<T>(f, [&](auto function) { Map<T>(function, dx, kept, dy); });
  });
}

void AddBiasAndActivate(const Activation& f, const Blob& bias, const Blob& y) {
  DispatchFloating(y.dtype(), [&]<class T>() {
    WithFunction<T>(f, [&]<class F>(F function) {
      Launch(AddBiasKernel<T, F>, y.device(), {CeilDiv(y.size(), kBlock)}, function, bias.data<T>(),
             bias.size(), y.data<T>(), y.size());
    });
  });
}

void ActivationAndBiasGradient(const Activation& f, const Blob& y, const Blob& dy, const Blob& dz,
                               const Blob& sums) {
  const int64_t width = sums.size();
  const int64_t rows = dy.size() / width;
  // Narrow blocks fill the card when the columns are few.
  const unsigned columns = width >= 4096 ? kWarp : 8;
  const Grid grid{CeilDiv(width, columns), {columns, (rows > 256 ? 1024 : kBlock) / columns}};
  DispatchFloating(dy.dtype(), [&]<class T>() {
    WithFunction<T>(f, [&]<class F>(F function) {
      Launch(BiasGradientKernel<T, F>, dy.device(), grid, function, y.data<T>(), dy.data<T>(),
             dz.data<T>(), rows, width, sums.data<Wide<T>>());
    });
  });
}

}  // namespace lamina::cuda
