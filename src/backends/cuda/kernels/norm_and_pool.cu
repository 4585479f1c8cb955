#include "backends/cuda/kernels/norm_and_pool.h"

#include "backends/cuda/kernels/batch_norm.cuh"
#include "backends/cuda/kernels/pooling.cuh"

namespace lamina::cuda {
namespace {

// `lines` are those of y.
template <class T, int kSize>
__global__ void __launch_bounds__(kBlock, Columns::kBlocksTogether)
    NormAndPoolKernel(DependentLaunch dependency, NormArguments<T> a, Columns columns, int lines,
                      Windows w, T* chosen, uint8_t* argmax) {
  dependency.Await();
  const auto c = static_cast<int>(columns.first_channel(kSize));
  if (c >= columns.channels) return;
  Channel<Wide<T>> channels[kSize];
  LoadChannels(a, c, channels);
  for (int line = columns.first_line(); line < lines; line += columns.line_step()) {
    const unsigned element = line * w.packs.value() + c / kSize;
    Maxima<T, kSize> maxima(w, element, a.x, [&](int e) { return channels[e].scale; });
    if (chosen != nullptr) {
      StoreNarrowed(maxima.values, chosen + element * kSize);
      maxima.StoreTaps(argmax + element * kSize);
    }
    for (int e = 0; e < kSize; ++e) maxima.values[e] = channels[e].Affine(maxima.values[e]);
    a.f.Apply(maxima.values);
    StoreNarrowed(maxima.values, a.y + element * kSize);
  }
}

template <class T, int kSize>
__global__ void __launch_bounds__(kBlock, Columns::kBlocksTogether)
    NormAndPoolGradientKernel(DependentLaunch dependency, NormArguments<T> a, Windows w,
                              const uint8_t* argmax) {
  dependency.Await();
  const int64_t c = a.columns.first_channel(kSize);
  if (c >= a.columns.channels) return;
  const NormGradient<T, kSize> gradient(a, c);
  ForLines<kSize>(a.columns, a.lines, {a.x}, [&](int64_t i, const auto& packs) {
    Wide<T> dy[kSize] = {};
    AddPooledGradients<false>(w, static_cast<unsigned>(i) / kSize, a.dy, argmax, dy);
    gradient.Write(a, i, packs[0], dy);
  });
}

template <class Work>
void DispatchTask(const BatchNormTask& norm, const Work& work) {
  Dispatch<float, Float16, BFloat16>(norm.x.dtype(), [&]<class T>() {
    DispatchPack<T>(norm.channels(), [&]<int kSize>() { work.template operator()<T, kSize>(); });
  });
}

}  // namespace

void NormAndPool::Run() const {
  Device& device = norm.x.device();
  BatchNormTask statistics = norm;
  statistics.writes = false;
  RunOp(BatchNormOp{statistics});
  DispatchTask(norm, [&]<class T, int kSize>() {
    const Window& window = pooling.window;
    const int64_t lines = window.images * window.out_pixels();
    // Each line is several of x.
    const Columns columns(device, lines * 4, window.channels, kSize, INT32_MAX);
    Launch(NormAndPoolKernel<T, kSize>, device, columns.grid(), NormArgumentsOf<T>(norm, kSize),
           columns, lines, Windows(pooling, kSize, window.out_pixels()), DataOrNull<T>(chosen),
           DataOrNull<uint8_t>(argmax));
  });
}

void NormAndPool::RunGradient() const {
  BatchNormTask sums = norm;
  sums.x = chosen;
  sums.pixels = pooling.window.out_pixels();
  sums.writes = false;
  RunOp(BatchNormGradientOp{sums});
  DispatchTask(norm, [&]<class T, int kSize>() {
    const NormArguments<T> a = NormArgumentsOf<T>(norm, kSize);
    Launch(NormAndPoolGradientKernel<T, kSize>, norm.x.device(), a.columns.grid(), a,
           Windows(pooling, kSize, pooling.window.in_pixels()), argmax.data<uint8_t>());
  });
}

}  // namespace lamina::cuda
