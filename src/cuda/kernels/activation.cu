#include <numbers>

#include "cuda/kernels/map.cuh"

namespace lamina::cuda {
namespace {

using Kind = Activation::Kind;

template <Kind kKind, class T>
struct Function {
  using W = Wide<T>;

  __device__ W operator()(int64_t, W x) const {
    if constexpr (kKind == Kind::kRelu)
      return x <= 0 ? 0 : x;
    else if constexpr (kKind == Kind::kLeakyRelu)
      return x < 0 ? x * parameter : x;
    else if constexpr (kKind == Kind::kSigmoid)
      return 1 / (1 + ExpFor<T>(-x));
    else if constexpr (kKind == Kind::kTanh)
      return std::tanh(x);
    else if constexpr (kKind == Kind::kScaledTanh)
      return W{kScaledTanhHeight} * std::tanh(W{kScaledTanhSlope} * x);
    else if constexpr (kKind == Kind::kGelu)
      return x * normcdf(x);
    else
      return x;
  }

  // The gradient. `v` is the input or the output, as Activation::gradient_reads_input says.
  __device__ W operator()(int64_t, W v, W dy) const {
    constexpr W kPeakDensity = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    constexpr W kPeakSlope = kScaledTanhSlope * kScaledTanhHeight;
    if constexpr (kKind == Kind::kRelu)
      return v <= 0 ? 0 : dy;
    else if constexpr (kKind == Kind::kLeakyRelu)
      return v > 0 ? dy : dy * parameter;
    else if constexpr (kKind == Kind::kSigmoid)
      return dy * v * (1 - v);
    else if constexpr (kKind == Kind::kTanh)
      return dy * (1 - v * v);
    else if constexpr (kKind == Kind::kScaledTanh)
      return dy * (kPeakSlope - W{kScaledTanhSlope / kScaledTanhHeight} * v * v);
    else if constexpr (kKind == Kind::kGelu)
      return dy * (normcdf(v) + v * kPeakDensity * ExpFor<T>(-v * v / 2));
    else
      return dy;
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
  if (i < count) y[i] = function(i, y[i] + bias[i % width]);
}

// A block takes a few columns, and all of their rows.
template <class T, class F>
__global__ void __launch_bounds__(1024)
    BiasGradientKernel(F function, const T* __restrict__ y, const T* __restrict__ dy,
                       T* __restrict__ dz, int64_t rows, int64_t width, T* sums) {
  const int64_t column = GridThread();
  T sum = 0;
#pragma unroll 4
  for (int64_t row = threadIdx.y; row < rows && column < width; row += blockDim.y) {
    const int64_t i = row * width + column;
    if constexpr (std::is_same_v<F, Function<Kind::kIdentity, T>>) {
      sum += dy[i];
    } else {
      sum += dz[i] = function(i, y[i], dy[i]);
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
  DispatchReal(y.dtype(), [&]<class T>() {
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
  DispatchReal(dy.dtype(), [&]<class T>() {
    WithFunction<T>(f, [&]<class F>(F function) {
      Launch(BiasGradientKernel<T, F>, dy.device(), grid, function, y.data<T>(), dy.data<T>(),
             dz.data<T>(), rows, width, sums.data<T>());
    });
  });
}

}  // namespace lamina::cuda
