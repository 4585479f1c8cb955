// Pooling, with a thread for each pack of channels of each pixel that is written.
#include "backends/cuda/kernels/columns.cuh"
#include "backends/cuda/kernels/pooling.cuh"

namespace lamina::cuda {
namespace {

template <class T, int kSize>
__global__ void __launch_bounds__(kBlock)
    PoolKernel(DependentLaunch dependency, Windows w, const T* x, T* y, uint8_t* argmax) {
  using W = Wide<T>;
  dependency.Await();
  const unsigned thread = blockIdx.x * kBlock + threadIdx.x;
  if (thread >= w.threads) return;
  if (!w.average) {
    const Maxima<T, kSize> maxima(w, thread, x, [](int) { return W{1}; });
    StoreNarrowed(maxima.values, y + thread * kSize);
    if (argmax != nullptr) maxima.StoreTaps(argmax + thread * kSize);
    return;
  }
  W sums[kSize] = {};
  ForWindow<kSize>(w, thread, x, [&](int, const auto& values) {
#pragma unroll
    for (int e = 0; e < kSize; ++e) sums[e] += values[e];
  });
  const unsigned pixel = thread / w.packs;
  const W share = W{1} / w.Counted(pixel / w.x.out % w.y.out, pixel % w.x.out);
  for (int e = 0; e < kSize; ++e) sums[e] *= share;
  StoreNarrowed(sums, y + thread * kSize);
}

// A block takes some channels of one image, and its rows of threads share the pixels.
template <class T, int kSize>
__global__ void __launch_bounds__(kBlock)
    GlobalAverageKernel(DependentLaunch dependency, int pixels, int channels, int tiles, const T* x,
                        T* y) {
  dependency.Await();
  const int image = blockIdx.x / tiles;
  const int c = (blockIdx.x % tiles * blockDim.x + threadIdx.x) * kSize;
  Wide<T> sums[kSize] = {};
  ForLoaded<8>(
      threadIdx.y, c < channels ? pixels : 0, blockDim.y,
      [&](int pixel) {
        return Words<T, kSize>::Load(x + ((image * pixels + pixel) * channels + c));
      },
      [&](int, const auto& values) {
#pragma unroll
        for (int e = 0; e < kSize; ++e) sums[e] += values[e];
      });
  SumOverRows(sums, c < channels,
              [&](int e, Wide<T> sum) { y[image * channels + c + e] = Narrow<T>(sum / pixels); });
}

template <class T, int kSize, bool kAverage>
__global__ void __launch_bounds__(kBlock)
    PoolGradientKernel(DependentLaunch dependency, Windows w, const T* dy, const uint8_t* argmax,
                       const T* earlier, T* dx) {
  using Loaded = Words<T, kSize>;
  dependency.Await();
  const unsigned thread = blockIdx.x * kBlock + threadIdx.x;
  if (thread >= w.threads) return;
  const Loaded before = earlier != nullptr ? Loaded::Load(earlier + thread * kSize) : Loaded{};
  Wide<T> sums[kSize] = {};
  AddPooledGradients<kAverage>(w, thread, dy, argmax, sums);
  for (int e = 0; e < kSize; ++e) sums[e] += before[e];
  StoreNarrowed(sums, dx + thread * kSize);
}

void Pool(const PoolingOp& op) {
  const Window& w = op.task.window;
  DispatchFloating(op.y.dtype(), [&]<class T>() {
    DispatchPack<T>(w.channels, [&]<int kSize>() {
      if (op.task.average && w.y.whole() && w.x.whole()) {
        const unsigned lanes = LanesFor(w.channels / kSize, w.in_pixels() > kBlock ? 8 : kWarp);
        const int64_t tiles = CeilDiv(w.channels / kSize, lanes);
        return Launch(GlobalAverageKernel<T, kSize>, op.y.device(),
                      {w.images * tiles, {lanes, kBlock / lanes}}, w.in_pixels(), w.channels, tiles,
                      op.x.data<T>(), op.y.data<T>());
      }
      const Windows windows(op.task, kSize, w.out_pixels());
      Launch(PoolKernel<T, kSize>, op.y.device(), windows.grid(), windows, op.x.data<T>(),
             op.y.data<T>(), DataOrNull<uint8_t>(op.argmax));
    });
  });
}

void PoolGradient(const PoolingGradientOp& op) {
  DispatchFloating(op.dx.dtype(), [&]<class T>() {
    DispatchPack<T>(op.task.window.channels, [&]<int kSize>() {
      const Windows windows(op.task, kSize, op.task.window.in_pixels());
      Launch(op.task.average ? PoolGradientKernel<T, kSize, true>
                             : PoolGradientKernel<T, kSize, false>,
             op.dx.device(), windows.grid(), windows, op.dy.data<T>(),
             DataOrNull<uint8_t>(op.argmax), DataOrNull<T>(op.earlier), op.dx.data<T>());
    });
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  constexpr auto kSupports = [](const auto& op) {
    return op.task.window.FitsIn32Bits(op.task.window.channels) && !HoldsPixels(op.argmax);
  };
  AddKernel<PoolingOp>(kCudaKernel, Pool, kSupports);
  AddKernel<PoolingGradientOp>(kCudaKernel, PoolGradient, kSupports);
}

}  // namespace lamina::cuda
