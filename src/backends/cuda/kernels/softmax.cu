// Picks a softmax kernel by shape. The one here serves every shape, at the cost of reading a line
// again for each pass over it.
#include <bit>

#include "backends/cuda/kernels/softmax_math.cuh"
#include "ops/softmax.h"

namespace lamina::cuda {
namespace {

// A column of the block's threads shares a line.
template <class T, bool kGradient>
struct StreamedLine {
  static constexpr bool kLong = true;
  static constexpr bool kSplit = false;

  template <class Visit>
  __device__ void Visits(const Visit& visit) const {
#pragma unroll 4
    for (int64_t i = threadIdx.y; i < length; i += blockDim.y) {
      const int64_t at = start + i * blobs.task.inner;
      visit(at, Widen(blobs.a[at]), kGradient ? Widen(blobs.b[at]) : 0);
    }
  }
  template <class Visit>
  __device__ void Each(const Visit& visit) const {
    Visits([&](int64_t, Wide<T> a, Wide<T> b) { visit(a, b); });
  }
  template <class Make>
  __device__ void Write(const Make& make) const {
    Visits([&](int64_t at, Wide<T> a, Wide<T> b) { blobs.out[at] = Narrow<T>(make(a, b)); });
  }
  template <class W, class Combine>
  __device__ W All(W value, Combine combine, W) const {
    return ColumnAll(value, combine);
  }

  const SoftmaxBlobs<T>& blobs;
  int64_t start;
  int64_t length;  // 0 for a column past the last line.
};

template <class T, bool kGradient>
__global__ void __launch_bounds__(1024)
    StreamedKernel(const __grid_constant__ SoftmaxBlobs<T> blobs) {
  const SoftmaxTask& task = blobs.task;
  const int64_t index = GridThread();
  StreamedLine<T, kGradient> line{
      blobs, index / task.inner * task.length * task.inner + index % task.inner,
      index < task.outer * task.inner ? task.length : 0};
  SoftmaxLine<T, kGradient>(line, task.log);
}

template <class T, bool kGradient>
void Run(Device& device, const SoftmaxBlobs<T>& blobs) {
  const SoftmaxTask& task = blobs.task;
  if (task.outer * task.length * task.inner == 0) return;
  if constexpr (!std::is_same_v<T, double>) {
    if (SoftmaxOfShortLines<T, kGradient>(device, blobs)) return;
  }
  if (SoftmaxOfRows<T, kGradient>(device, blobs)) return;
  const auto round_up = [](int64_t count, int64_t most) {
    return static_cast<unsigned>(std::min<int64_t>(std::bit_ceil<uint64_t>(count), most));
  };
  const unsigned down = round_up(CeilDiv(task.length, 16), 1024 / round_up(task.inner, kWarp));
  const unsigned across = std::max(round_up(task.inner, kWarp), kBlock / down);
  Launch(StreamedKernel<T, kGradient>, device,
         {CeilDiv(task.outer * task.inner, across), {across, down}}, blobs);
}

void Softmax(const SoftmaxOp& op) {
  DispatchFloating(op.x.dtype(), [&]<class T>() {
    Run<T, false>(op.x.device(), {op.x.data<T>(), nullptr, op.y.data<T>(), op.task});
  });
}

void SoftmaxGradient(const SoftmaxGradientOp& op) {
  DispatchFloating(op.y.dtype(), [&]<class T>() {
    Run<T, true>(op.y.device(), {op.y.data<T>(), op.dy.data<T>(), op.dx.data<T>(), op.task});
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel(kCudaKernel, Softmax);
  AddKernel(kCudaKernel, SoftmaxGradient);
}

}  // namespace lamina::cuda
