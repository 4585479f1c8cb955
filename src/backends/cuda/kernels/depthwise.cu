// Depthwise convolution, in which each filter sees one channel. It is bound by memory, and cuDNN's
// repeatable engines take tens of times as long as reading and writing the images does.
//
// A thread takes a few channels of a strip of neighbouring pixels in one row, and goes through the
// filter row by row. For the usual widths and strides, it loads each pixel under the strip once,
// and uses it for all of that row's taps. A block's strips lie one below another, so that they
// share their pixels in the L1 cache.
#include "backends/cuda/kernels/columns.cuh"
#include "backends/cuda/kernels/window.cuh"
#include "ops/convolution.h"
#include "ops/reduce.h"

namespace lamina::cuda {
namespace {

constexpr int kStrip = 8;
constexpr int kLanes = 16;    // The most threads along the channels.
constexpr int kMostRows = 7;  // Of a filter whose weights a block keeps in shared memory.

// What a kernel knows of the shapes when it is compiled. With one tap at a time it knows nothing,
// and takes any filter, stride, dilation, and number of filters for each channel.
template <class T, int kChannels, int kTapsAtOnce = 1, int kStep = 1>
struct Form {
  using Element = T;
  using Loaded = Words<T, kChannels>;
  static constexpr int kSize = kChannels, kTaps = kTapsAtOnce, kStride = kStep;
  static constexpr int kUnder = (kStrip - 1) * kStride + kTaps;  // The pixels under a strip.
  static constexpr int kBlocksTogether = kUnder > 12 ? 2 : 3;
};

struct Strip {
  int image, row, left;
};

// The strips that cover the images of x, or those of y.
struct Strips {
  Strips(int64_t images, int64_t height, int64_t width, int first_column)
      : rows(height),
        in_row(CeilDiv(width - first_column, kStrip)),
        count(static_cast<int>(images * height * in_row.value())),
        start(first_column) {}

  __device__ Strip operator[](unsigned i) const {
    return {static_cast<int>(i / rows / in_row), static_cast<int>(i % rows),
            static_cast<int>(i / rows % in_row) * kStrip + start};
  }

  Divisor rows, in_row;
  int count, start;
};

struct Sizes {
  Slide32 y, x;
  int channels, filters, multiplier;
  Strips strips;
  int tiles;  // The blocks along the channels.
};

// Some channels of one row of an image.
template <class F>
struct Row {
  __device__ Row(const typename F::Element* images, int image, int row, int height, int row_width,
                 int all_channels, int c)
      : first(images + ((image * height + row) * row_width * all_channels + c)),
        width(row_width),
        channels(all_channels) {}

  // It is 0 outside the row.
  __device__ typename F::Loaded operator[](int column) const {
    return static_cast<unsigned>(column) < static_cast<unsigned>(width)
               ? F::Loaded::Load(first + column * channels)
               : typename F::Loaded{};
  }

  const typename F::Element* first;
  int width, channels;
};

// Adds the products of one row of the filter to a strip of y, or if it is transposed to one of dx.
template <class F, bool kTransposed, class W>
__device__ void AddFilterRow(const Slide32& x, const Row<F>& source, int left,
                             const Pack<W, F::kSize> (&weights)[F::kTaps][kLanes],
                             W (&sums)[kStrip][F::kSize]) {
  constexpr int kHalf = F::kTaps / 2;
  constexpr int kBefore = kHalf / F::kStride;  // In dy, the pixels to the left of the strip.
  constexpr int kLoads = kTransposed ? kBefore + (kStrip - 1 + kHalf) / F::kStride + 1 : F::kUnder;
  const int first =
      kTransposed ? (left + x.pad - kHalf) / F::kStride - kBefore : left * F::kStride - x.pad;
  typename F::Loaded pixels[kLoads];
#pragma unroll
  for (int i = 0; i < kLoads; ++i) pixels[i] = source[first + i];
  Pack<W, F::kSize> taps[F::kTaps];
#pragma unroll
  for (int tap = 0; tap < F::kTaps; ++tap) taps[tap] = weights[tap][threadIdx.x];
#pragma unroll
  for (int i = 0; i < kLoads; ++i) {
#pragma unroll
    for (int j = 0; j < kStrip; ++j) {
      const int tap = kTransposed ? j + kHalf - (i - kBefore) * F::kStride : i - j * F::kStride;
      if (tap < 0 || tap >= F::kTaps) continue;
#pragma unroll
      for (int e = 0; e < F::kSize; ++e) sums[j][e] += pixels[i][e] * taps[tap].at[e];
    }
  }
}

// The same for any filter, a tap at a time. `weights` points to that row of the first filter.
template <class F, bool kTransposed, class W>
__device__ void AddAnyFilterRow(const Sizes& s, const Row<F>& source, int left,
                                const typename F::Element* weights, W (&sums)[kStrip][F::kSize]) {
#pragma unroll 1
  for (int tap = 0; tap < s.x.kernel; ++tap) {
    typename F::Loaded pixels[kStrip];
#pragma unroll
    for (int j = 0; j < kStrip; ++j)
      pixels[j] = source[kTransposed ? s.x.WindowOver(left + j, tap) : s.x.Pixel(left + j, tap)];
#pragma unroll
    for (int e = 0; e < F::kSize; ++e) {
      const W weight = Widen(weights[e * s.y.kernel * s.x.kernel + tap]);
#pragma unroll
      for (int j = 0; j < kStrip; ++j) sums[j][e] += pixels[j][e] * weight;
    }
  }
}

// Makes y from x, or if it is transposed dx from dy.
template <class F, bool kTransposed, class T = typename F::Element>
__global__ void __launch_bounds__(kBlock, F::kBlocksTogether)
    DepthwiseKernel(DependentLaunch dependency, Sizes s, const T* source, const T* weight,
                    const T* bias, bool adds, T* target) {
  using W = Wide<T>;
  __shared__ Pack<W, F::kSize> weights[kMostRows][F::kTaps][kLanes];
  const int c = (blockIdx.x % s.tiles * blockDim.x + threadIdx.x) * F::kSize;
  const int channels = kTransposed ? s.channels : s.filters;
  const int taps = s.y.kernel * s.x.kernel;
  dependency.Await();
  if constexpr (F::kTaps > 1) {
    for (int tap = threadIdx.y; tap < taps && c < channels; tap += blockDim.y) {
      for (int e = 0; e < F::kSize; ++e)
        weights[tap / F::kTaps][tap % F::kTaps][threadIdx.x].at[e] =
            Widen(weight[(c + e) * taps + tap]);
    }
    __syncthreads();
  }
  if (c >= channels) return;
  const int width = (kTransposed ? s.x.in : s.x.out).value();
  const int step = gridDim.x / s.tiles * blockDim.y;
  for (int i = blockIdx.x / s.tiles * blockDim.y + threadIdx.y; i < s.strips.count; i += step) {
    const Strip strip = s.strips[i];
    const Row<F> before(target, strip.image, strip.row, s.strips.rows.value(), width, channels, c);
    typename F::Loaded start{};
    if (!kTransposed && bias != nullptr) start = F::Loaded::Load(bias + c);
    W sums[kStrip][F::kSize];
#pragma unroll
    for (int j = 0; j < kStrip; ++j) {
      if (kTransposed && adds) start = before[strip.left + j];
      for (int e = 0; e < F::kSize; ++e) sums[j][e] = start[e];
    }
#pragma unroll 1
    for (int tap = 0; tap < s.y.kernel; ++tap) {
      const int row = kTransposed ? s.y.WindowOver(strip.row, tap) : s.y.PixelUnder(strip.row, tap);
      if (row < 0) continue;
      const auto row_at = [&](int first) {
        return Row<F>(source, strip.image, row, (kTransposed ? s.y.out : s.y.in).value(),
                      (kTransposed ? s.x.out : s.x.in).value(),
                      kTransposed ? s.filters : s.channels, first);
      };
      if constexpr (F::kTaps > 1) {
        AddFilterRow<F, kTransposed>(s.x, row_at(c), strip.left, weights[tap], sums);
      } else {
#pragma unroll 1
        for (int m = 0; m < (kTransposed ? s.multiplier : 1); ++m) {
          const int filter = kTransposed ? c * s.multiplier + m : c;
          AddAnyFilterRow<F, kTransposed>(s, row_at(kTransposed ? filter : c / s.multiplier),
                                          strip.left, weight + filter * taps + tap * s.x.kernel,
                                          sums);
        }
      }
    }
    T* to = target + ((strip.image * s.strips.rows.value() + strip.row) * width * channels + c);
#pragma unroll
    for (int j = 0; j < kStrip; ++j) {
      if (static_cast<unsigned>(strip.left + j) < static_cast<unsigned>(width))
        StoreNarrowed(sums[j], to + (strip.left + j) * channels);
    }
  }
}

// A block's threads lie along the channels, the filter's runs of F::kTaps taps, and the strips.
// There are `run_tiles` blocks along the runs, and each block writes a part of one partial sum.
template <class F, class T = typename F::Element>
__global__ void __launch_bounds__(kBlock, F::kBlocksTogether)
    DepthwiseWeightKernel(DependentLaunch dependency, Sizes s, int run_tiles, const T* x,
                          const T* dy, Wide<T>* parts) {
  using W = Wide<T>;
  const int taps = s.y.kernel * s.x.kernel;
  const int filter = (blockIdx.x % s.tiles * blockDim.x + threadIdx.x) * F::kSize;
  const int first_tap = (blockIdx.x / s.tiles % run_tiles * blockDim.y + threadIdx.y) * F::kTaps;
  const int part = blockIdx.x / s.tiles / run_tiles;
  const int tap_row = first_tap / s.x.kernel;
  const int tap_column = first_tap % s.x.kernel;
  const int c = filter / s.multiplier;
  const bool inside = filter < s.filters && first_tap < taps;
  const int step = gridDim.x / s.tiles / run_tiles * blockDim.z;
  W sums[F::kTaps][F::kSize] = {};
  dependency.Await();
  for (int i = part * blockDim.z + threadIdx.z; inside && i < s.strips.count; i += step) {
    const Strip strip = s.strips[i];
    const int row = s.y.PixelUnder(strip.row, tap_row);
    if (row < 0) continue;
    const Row<F> above(dy, strip.image, strip.row, s.y.out.value(), s.x.out.value(), s.filters,
                       filter);
    const Row<F> under(x, strip.image, row, s.y.in.value(), s.x.in.value(), s.channels, c);
    const int first = s.x.Pixel(strip.left, tap_column);
    typename F::Loaded gradients[kStrip], pixels[F::kUnder];
#pragma unroll
    for (int j = 0; j < kStrip; ++j) gradients[j] = above[strip.left + j];
#pragma unroll
    for (int k = 0; k < F::kUnder; ++k)
      pixels[k] = under[first + k * (F::kTaps > 1 ? 1 : s.x.stride.value())];
#pragma unroll
    for (int e = 0; e < F::kSize; ++e) {
#pragma unroll
      for (int j = 0; j < kStrip; ++j) {
#pragma unroll
        for (int tap = 0; tap < F::kTaps; ++tap)
          sums[tap][e] += gradients[j][e] * pixels[j * F::kStride + tap][e];
      }
    }
  }

  __shared__ W shared[F::kTaps * F::kSize][kBlock];
  const int layer = blockDim.x * blockDim.y;
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
  for (int k = 0; k < F::kTaps * F::kSize; ++k)
    shared[k][threadIdx.z * layer + thread] = sums[k % F::kTaps][k / F::kTaps];
  __syncthreads();
  for (int k = threadIdx.z; inside && k < F::kTaps * F::kSize; k += blockDim.z) {
    W sum = 0;
    for (unsigned z = 0; z < blockDim.z; ++z) sum += shared[k][z * layer + thread];
    parts[(part * s.filters + filter + k / F::kTaps) * taps + first_tap + k % F::kTaps] = sum;
  }
}

// Calls `work.operator()<Form>()` with the fastest form that suits the shapes.
template <class Work>
void DispatchForm(const ConvolutionGeometry& g, DType dtype, const Work& work) {
  DispatchFloating(dtype, [&]<class T>() {
    if constexpr (sizeof(T) < sizeof(double)) {
      const Slide& x = g.window.x;
      const auto with_stride = [&]<int kTaps>() {
        x.stride == 1 ? work.template operator()<Form<T, 4, kTaps, 1>>()
                      : work.template operator()<Form<T, 4, kTaps, 2>>();
      };
      if (g.filters == g.groups && g.filters % 4 == 0) {
        if (x.dilation == 1 && x.stride <= 2 && g.window.y.kernel <= kMostRows) {
          if (x.kernel == 3) return with_stride.template operator()<3>();
          if (x.kernel == 5) return with_stride.template operator()<5>();
          if (x.kernel == 7) return with_stride.template operator()<7>();
        }
        return work.template operator()<Form<T, 4>>();
      }
    }
    work.template operator()<Form<T, 1>>();
  });
}

template <class F>
unsigned LanesAlong(int64_t channels) {
  constexpr int kSector = 32;
  return F::kSize == 1
             ? LanesFor(channels, 4 * kLanes, kSector / 2)
             : LanesFor(channels / F::kSize, kLanes, kSector / sizeof(typename F::Loaded));
}

Sizes SizesOf(const ConvolutionGeometry& g, const Strips& strips, int64_t tiles) {
  return {Slide32(g.window.y),
          Slide32(g.window.x),
          static_cast<int>(g.window.channels),
          static_cast<int>(g.filters),
          static_cast<int>(g.group_filters()),
          strips,
          static_cast<int>(tiles)};
}

// The blocks along the strips, which take turns if they are too few. All are resident at once.
template <class F>
int64_t BlocksAlong(const Strips& strips, unsigned in_block, int64_t across, Device& device) {
  const int64_t wanted = CeilDiv(strips.count, in_block);
  const int64_t room =
      std::max<int64_t>(F::kBlocksTogether * SpecOf(device).multiprocessors / across, 1);
  return CeilDiv(wanted, CeilDiv(wanted, room));
}

template <bool kTransposed>
void Sweep(const ConvolutionGeometry& g, const Blob& source, const Blob& weight, const Blob& bias,
           bool adds, const Blob& target) {
  const Window& w = g.window;
  DispatchForm(g, target.dtype(), [&]<class F>() {
    using T = typename F::Element;
    // A strip of dx starts at a pixel that is under the middle tap of a window.
    const int start = (w.x.pad - F::kTaps / 2) % F::kStride == 0 ? 0 : -1;
    const Strips strips = kTransposed ? Strips(w.images, w.y.in, w.x.in, start)
                                      : Strips(w.images, w.y.out, w.x.out, 0);
    const int64_t channels = kTransposed ? w.channels : g.filters;
    const unsigned lanes = LanesAlong<F>(channels);
    const int64_t tiles = CeilDiv(channels / F::kSize, lanes);
    const int64_t blocks = tiles * BlocksAlong<F>(strips, kBlock / lanes, tiles, target.device());
    Launch(DepthwiseKernel<F, kTransposed>, target.device(), {blocks, {lanes, kBlock / lanes}},
           SizesOf(g, strips, tiles), source.data<T>(), weight.data<T>(), DataOrNull<T>(bias), adds,
           target.data<T>());
  });
}

void WeightGradient(const ConvolutionGradientOp& op) {
  constexpr unsigned kMostDepth = 64;  // CUDA's limit on a block's third dimension.
  const ConvolutionGeometry& g = op.geometry;
  Device& device = op.dy.device();
  DispatchForm(g, op.dy.dtype(), [&]<class F>() {
    using T = typename F::Element;
    const Strips strips(g.window.images, g.window.y.out, g.window.x.out, 0);
    const unsigned lanes = LanesAlong<F>(g.filters);
    const int64_t tiles = CeilDiv(g.filters / F::kSize, lanes);
    const int64_t runs = g.window.taps() / F::kTaps;
    const int64_t run_tiles = CeilDiv(runs, kBlock / lanes);
    const auto in_tile = static_cast<unsigned>(CeilDiv(runs, run_tiles));
    const unsigned depth = std::min(kBlock / (lanes * in_tile), kMostDepth);
    const int64_t count = std::min(BlocksAlong<F>(strips, depth, tiles * run_tiles, device),
                                   CudaDevice::kWorkspaceBytes / op.weight_grad.bytes());
    auto* parts = static_cast<Wide<T>*>(CudaDevice::Of(device).workspace());
    Launch(DepthwiseWeightKernel<F>, device, {tiles * run_tiles * count, {lanes, in_tile, depth}},
           SizesOf(g, strips, tiles), static_cast<int>(run_tiles), op.x.data<T>(), op.dy.data<T>(),
           parts);
    AddUpParts(parts, static_cast<int>(count), op.weight_grad);
  });
}

void Convolve(const ConvolutionOp& op) {
  Sweep<false>(op.geometry, op.x, op.weight, op.bias, false, op.y);
}

void ConvolveGradient(const ConvolutionGradientOp& op) {
  if (!op.dx.empty()) Sweep<true>(op.geometry, op.dy, op.weight, NoBlob(), op.adds, op.dx);
  if (!op.weight_grad.empty()) WeightGradient(op);
  if (!op.bias_grad.empty()) RunOp(SumRowsOp{op.dy, op.bias_grad});
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  constexpr KernelSource kDepthwise{"depthwise", DeviceKind::kGpu, 2};
  constexpr auto kSupports = [](const auto& op) { return op.geometry.IsDirect(op.key().device()); };
  AddKernel<ConvolutionOp>(kDepthwise, Convolve, kSupports);
  AddKernel<ConvolutionGradientOp>(kDepthwise, ConvolveGradient, kSupports);
}

}  // namespace lamina::cuda
