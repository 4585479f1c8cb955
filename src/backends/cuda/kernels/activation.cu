#include "backends/cuda/kernels/activation.cuh"
#include "backends/cuda/kernels/columns.cuh"
#include "backends/cuda/kernels/map.cuh"
#include "ops/activation.h"
#include "ops/plain/gelu_tanh.h"
#include "ops/reduce.h"

namespace lamina::cuda {
namespace {

using Kind = Activation::Kind;

template <class T, class Work>
void WithFunction(const Activation& f, const Work& work) {
  DispatchActivation(
      f.kind, [&]<Kind kKind>() { work(Function<kKind, T>{static_cast<Wide<T>>(f.parameter)}); });
}

template <class T, int kSize, class F>
__global__ void AddBiasKernel(DependentLaunch dependency, F function, const T* bias, int64_t width,
                              T* y, int64_t count) {
  dependency.Await();
  const int64_t i = GridThread() * kSize;
  if (i >= count) return;
  const auto before = Words<T, kSize>::Load(y + i);
  const auto added = Words<T, kSize>::Load(bias + i % width);
  Wide<T> after[kSize];
#pragma unroll
  for (int e = 0; e < kSize; ++e) after[e] = function(i, before[e] + added[e]);
  StoreNarrowed(after, y + i);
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

template <class T, class F>
__global__ void __launch_bounds__(kBlock, Columns::kBlocksTogether)
    TallGradientKernel(DependentLaunch dependency, F function, Columns columns, int64_t rows,
                       const T* y, const T* dy, T* dz, Wide<T>* parts) {
  constexpr int kSize = Pack<T>::kSize;
  dependency.Await();
  const int64_t c = columns.first_channel(kSize);
  Wide<T> sums[kSize] = {};
  if (c < columns.channels) {
    ForLines<kSize, true>(columns, rows, {y, dy}, [&](int64_t i, const auto& packs) {
      Pack<T> out;
#pragma unroll
      for (int e = 0; e < kSize; ++e) {
        const Wide<T> gradient = function(i, Widen(packs[0].at[e]), Widen(packs[1].at[e]));
        out.at[e] = Narrow<T>(gradient);
        sums[e] += gradient;
      }
      out.StoreWhole(dz + i);
    });
  }
  StorePart(sums, c < columns.channels, parts + columns.part() * columns.channels + c);
}

// The same as BiasGradientKernel, but at full memory bandwidth. The rows must be whole packs.
void TallGradient(const Activation& f, const Blob& y, const Blob& dy, const Blob& dz,
                  const Blob& sums) {
  Device& device = dy.device();
  const int64_t rows = dy.size() / sums.size();
  DispatchFloating(dy.dtype(), [&]<class T>() {
    const Columns columns(device, rows, sums.size(), Pack<T>::kSize, kMostSumParts);
    auto* parts = static_cast<Wide<T>*>(CudaDevice::Of(device).workspace());
    WithFunction<T>(f, [&]<class F>(F function) {
      Launch(TallGradientKernel<T, F>, device, columns.grid(), function, columns, rows, y.data<T>(),
             dy.data<T>(), dz.data<T>(), parts);
    });
    AddUpParts(parts, columns.parts, sums);
  });
}

template <class T>
struct GeluTanh {
  using W = Wide<T>;

  __device__ static W Gate(W x) { return Quotient<W>(1, 1 + ExpFor<T>(-plain::GeluTanhLogit(x))); }
  __device__ W operator()(int64_t, W x) const { return x * Gate(x); }
  __device__ W operator()(int64_t, W x, W dy) const {
    return dy * plain::GeluTanhDerivative(x, Gate(x));
  }
};

void ApplyGeluTanh(const GeluTanhOp& op) {
  DispatchFloating(op.x.dtype(), [&]<class T>() {
    op.dy.empty() ? Map<T>(GeluTanh<T>(), op.result, op.x)
                  : Map<T>(GeluTanh<T>(), op.result, op.x, op.dy);
  });
}

void Activate(const ActivationOp& op) {
  DispatchFloating(op.y.dtype(), [&]<class T>() {
    WithFunction<T>(op.f, [&](auto function) { Map<T>(function, op.y, op.x); });
  });
}

void ActivationGradient(const ActivationGradientOp& op) {
  DispatchFloating(op.dx.dtype(), [&]<class T>() {
    WithFunction<T>(op.f, [&](auto function) { Map<T>(function, op.dx, op.kept, op.dy); });
  });
}

void AddBiasAndActivate(const BiasActivationOp& op) {
  DispatchFloating(op.y.dtype(), [&]<class T>() {
    WithFunction<T>(op.f, [&]<class F>(F function) {
      constexpr int kSize = Pack<T>::kSize;
      const bool packed = op.bias.size() % kSize == 0 && Misalignment(op.y.raw()) == 0 &&
                          Misalignment(op.bias.raw()) == 0;
      Launch(packed ? AddBiasKernel<T, kSize, F> : AddBiasKernel<T, 1, F>, op.y.device(),
             {CeilDiv(op.y.size(), kBlock * (packed ? kSize : 1))}, function, op.bias.data<T>(),
             op.bias.size(), op.y.data<T>(), op.y.size());
    });
  });
}

void ActivationAndBiasGradient(const BiasGradientOp& op) {
  const int64_t width = op.bias_grad.size();
  const int64_t rows = op.dy.size() / width;
  if (IsTall(rows, width)) {
    if (op.f.kind == Kind::kIdentity) return RunOp(SumRowsOp{op.dy, op.bias_grad});
    if (width * SizeOf(op.dy.dtype()) % 16 == 0)
      return TallGradient(op.f, op.y, op.dy, op.dz, op.bias_grad);
  }
  // Narrow blocks fill the card when the columns are few.
  const unsigned columns = width >= 4096 ? kWarp : 8;
  const Grid grid{CeilDiv(width, columns), {columns, (rows > 256 ? 1024 : kBlock) / columns}};
  DispatchFloating(op.dy.dtype(), [&]<class T>() {
    WithFunction<T>(op.f, [&]<class F>(F function) {
      Launch(BiasGradientKernel<T, F>, op.dy.device(), grid, function, op.y.data<T>(),
             op.dy.data<T>(), op.dz.data<T>(), rows, width, op.bias_grad.data<Wide<T>>());
    });
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel(kCudaKernel, Activate);
  AddKernel(kCudaKernel, ApplyGeluTanh);
  AddKernel(kCudaKernel, ActivationGradient);
  AddKernel(kCudaKernel, AddBiasAndActivate);
  AddKernel(kCudaKernel, ActivationAndBiasGradient);
}

}  // namespace lamina::cuda
