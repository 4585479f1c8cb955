// The weighted sums of resizing and padding. A thread takes a pack of one pixel's channels.
#include "backends/cuda/kernels/columns.cuh"
#include "ops/plain/resample.h"

namespace lamina::cuda {
namespace {

// Of the result: the packs of a pixel, the pixels of a row, and the rows of an image.
struct ResampledExtents {
  Divisor packs, width, height;
  unsigned count;
};

template <class T, int kSize>
__global__ void __launch_bounds__(kBlock)
    ResampleKernel(DependentLaunch dependency, plain::TapList<Wide<T>> y, plain::TapList<Wide<T>> x,
                   ResampledExtents extents, Wide<T> fill, const T* from, T* to) {
  dependency.Await();
  const unsigned i = blockIdx.x * kBlock + threadIdx.x;
  if (i >= extents.count) return;
  const unsigned pixel = i / extents.packs, line = pixel / extents.width;
  const int64_t inner = extents.packs.value() * kSize;
  from += line / extents.height * y.in * x.in * inner + i % extents.packs * kSize;
  Wide<T> sums[kSize] = {};
  bool has_taps = false;
  plain::ForTaps(y, x, line % extents.height, pixel % extents.width,
                 [&](int64_t source, Wide<T> weight) {
                   const auto values = Words<T, kSize>::Load(from + source * inner);
#pragma unroll
                   for (int e = 0; e < kSize; ++e) sums[e] += weight * values[e];
                   has_taps = true;
                 });
#pragma unroll
  for (int e = 0; e < kSize; ++e) sums[e] = has_taps ? sums[e] : fill;
  StoreNarrowed<T>(sums, to + int64_t{i} * kSize);
}

bool SuitsResample(const ResampleOp& op) {
  return op.mode == ResampleOp::Mode::kWeightedSum && !op.to.empty() && op.to.size() < INT32_MAX &&
         Misalignment(op.from.raw()) == 0 && Misalignment(op.to.raw()) == 0;
}

void Resample(const ResampleOp& op) {
  DispatchFloating(op.to.dtype(), [&]<class T>() {
    DispatchPack<T>(op.inner, [&]<int kSize>() {
      const ResampledExtents extents{Divisor(op.inner / kSize), Divisor(op.x.out()),
                                     Divisor(op.y.out()),
                                     static_cast<unsigned>(op.to.size() / kSize)};
      Launch(ResampleKernel<T, kSize>, op.to.device(), {CeilDiv(op.to.size() / kSize, kBlock)},
             plain::TapList<Wide<T>>(op.y), plain::TapList<Wide<T>>(op.x), extents,
             static_cast<Wide<T>>(op.fill), op.from.data<T>(), op.to.data<T>());
    });
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() { AddKernel(kCudaKernel, Resample, SuitsResample); }

}  // namespace lamina::cuda
