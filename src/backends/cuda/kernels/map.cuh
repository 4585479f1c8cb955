// Computes out[i] = function(i, in[0][i], in[1][i], ...) at full memory bandwidth.
#pragma once

#include "backends/cuda/kernels/common.cuh"

namespace lamina::cuda {

inline constexpr int kMapPacks = 2;  // Each thread loads all its packs before it uses any.

template <class T, int kInputs>
struct MapBlobs {
  const T* in[kInputs];
  T* out;
  int64_t count;
};

template <class T, int kInputs, int kSize, class Function>
__device__ inline Pack<T, kSize> MapPack(const Function& function, int64_t first,
                                         const Pack<T, kSize> (&in)[kInputs]) {
  Pack<T, kSize> out;
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    if constexpr (kInputs == 1) {
      out.at[i] = Narrow<T>(function(first + i, Widen(in[0].at[i])));
    } else {
      out.at[i] = Narrow<T>(function(first + i, Widen(in[0].at[i]), Widen(in[1].at[i])));
    }
  }
  return out;
}

// The last block, and every block of blobs that are not aligned, goes element by element.
template <class T, int kInputs, class Function>
__global__ void __launch_bounds__(kBlock) MapKernel(DependentLaunch dependency, Function function,
                                                    MapBlobs<T, kInputs> blobs, bool aligned) {
  dependency.Await();
  constexpr int kSize = Pack<T>::kSize;
  constexpr int kSpan = kBlock * kMapPacks * kSize;
  const int64_t begin = int64_t{blockIdx.x} * kSpan;
  if (aligned && begin + kSpan <= blobs.count) {
    const auto first = [&](int p) { return begin + (p * kBlock + threadIdx.x) * kSize; };
    Pack<T> in[kMapPacks][kInputs];
#pragma unroll
    for (int p = 0; p < kMapPacks; ++p) {
#pragma unroll
      for (int s = 0; s < kInputs; ++s) in[p][s] = Pack<T>::Load(blobs.in[s] + first(p));
    }
#pragma unroll
    for (int p = 0; p < kMapPacks; ++p)
      MapPack(function, first(p), in[p]).Store(blobs.out + first(p));
    return;
  }
#pragma unroll 1
  for (int64_t i = begin + threadIdx.x; i < min(begin + kSpan, blobs.count); i += kBlock) {
    Pack<T, 1> in[kInputs];
#pragma unroll
    for (int s = 0; s < kInputs; ++s) in[s].at[0] = blobs.in[s][i];
    MapPack(function, i, in).Store(blobs.out + i);
  }
}

template <class T, class Function, class... Blobs>
void Map(const Function& function, const Blob& out, const Blobs&... in) {
  const MapBlobs<T, sizeof...(in)> blobs{{in.template data<T>()...}, out.data<T>(), out.size()};
  const bool aligned = Misalignment(out.raw()) == 0 && ((Misalignment(in.raw()) == 0) && ...);
  Launch(MapKernel<T, sizeof...(in), Function>, out.device(),
         {CeilDiv(out.size(), kBlock * kMapPacks * Pack<T>::kSize)}, function, blobs, aligned);
}

}  // namespace lamina::cuda
