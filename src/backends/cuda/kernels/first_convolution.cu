// An implicit GEMM. A block processes bands of an image's rows, one after another. It holds the
// input pixels under the band in shared memory, and the tensor cores read each patch from there
// through two tables: an element's offset is its pixel's plus its tap's. The band's pixels are
// numbered by pooling window, so that a maximum runs over neighbours.
#include "backends/cuda/kernels/first_convolution.h"

#include "backends/cuda/kernels/columns.cuh"
#include "backends/cuda/kernels/mma.cuh"
#include "ops/plain/loop.h"

namespace lamina::cuda {
namespace {

constexpr int kWarps = kBlock / kWarp;
constexpr int kSide = 32;  // The side of a warp's square of accumulators.
constexpr int kBlocksTogether = 3;
constexpr uint8_t kNoArgmax = 255;

struct Axis {
  explicit Axis(const Slide& slide, int64_t pool_size, int64_t outputs)
      : in(slide.in),
        stride(slide.stride),
        pad(slide.pad),
        dilation(slide.dilation),
        kernel(slide.kernel),
        pool(pool_size),
        frame((outputs * pool_size - 1) * slide.stride + slide.span()) {}

  int in, stride, pad, dilation, kernel, pool;
  int frame;  // The pixels that a band holds, with the padding.
};

// The sizes, and where each thing starts in shared memory.
struct Bands {
  Bands(const FirstConvolution& task, int64_t rows)
      : y(task.window.y, task.pool_height, rows),
        x(task.window.x, task.pool_width, task.out_width()),
        channels(task.window.channels),
        filters(task.filters),
        patch(task.patch()),
        out_height(task.out_height()),
        out_width(task.out_width()),
        band_rows(rows),
        in_image(CeilDiv(out_height, rows)),
        count(task.window.images * in_image.value()),
        frame_row(x.frame * channels),
        pixels(RoundUp(rows * out_width * y.pool * x.pool, kSide)),
        padded_filters(RoundUp(filters, kSide)),
        padded_patch(RoundUp(patch + 1, kSide)),
        rectifies(task.rectifies),
        tf32x3(task.tf32x3) {}

  // A band has about as many pixels as give each warp one square of the output.
  explicit Bands(const FirstConvolution& task) : Bands(task, RowsFor(task)) {}
  static int64_t RowsFor(const FirstConvolution& task) {
    const int64_t pixels = kWarps * kSide / CeilDiv(task.filters, kSide);
    const int64_t most =
        std::max<int64_t>(pixels / (task.out_width() * task.pool_height * task.pool_width), 1);
    return CeilDiv(task.out_height(), CeilDiv(task.out_height(), most));
  }

  __host__ __device__ int maps_ld() const { return padded_filters + 8; }
  __host__ __device__ int weights_ld() const { return padded_patch + 4; }
  __host__ __device__ int frame_size() const { return y.frame * frame_row.value(); }
  // At the end of the backward kernel, the maps' memory also holds each warp's sums.
  __host__ __device__ int weights() const {
    return std::max(pixels * maps_ld(), kWarps * kSide * kSide);
  }
  __host__ __device__ int biases() const { return weights() + padded_filters * weights_ld(); }
  __host__ __device__ int pixel_offsets() const { return biases() + padded_filters; }
  __host__ __device__ int tap_offsets() const { return pixel_offsets() + pixels; }
  __host__ __device__ int frame() const { return tap_offsets() + padded_patch; }
  // A frame of ones follows, to which the taps past the end of the patch point. The first of those
  // taps gives the bias's gradient.
  int bytes() const { return 4 * (frame() + 2 * frame_size()); }

  Grid grid(Device& device) const {
    return {std::min(count, kBlocksTogether * SpecOf(device).multiprocessors), kBlock, 1, bytes()};
  }

  Axis y, x;
  int channels, filters, patch, out_height, out_width, band_rows;
  Divisor in_image;
  int count;
  Divisor frame_row;
  int pixels, padded_filters, padded_patch;
  bool rectifies, tf32x3;
};

// A block's view of its shared memory, and of the band that it works on.
class Band {
 public:
  __device__ Band(const Bands& b, float* shared)
      : b_(b),
        maps_(shared),
        pixel_offsets_(reinterpret_cast<int*>(shared + b.pixel_offsets())),
        tap_offsets_(reinterpret_cast<int*>(shared + b.tap_offsets())),
        frame_(shared + b.frame()) {
    const auto offset = [&](int row, int column) {
      return row * b.frame_row.value() + column * b.channels;
    };
    const int pooled = b.y.pool * b.x.pool;
    for (int i = threadIdx.x; i < b.pixels; i += kBlock) {
      const int row = i / pooled / b.out_width * b.y.pool + i % pooled / b.x.pool;
      const int column = i / pooled % b.out_width * b.x.pool + i % b.x.pool;
      pixel_offsets_[i] =
          row < b.band_rows * b.y.pool ? offset(row * b.y.stride, column * b.x.stride) : 0;
    }
    const int taps = b.y.kernel * b.x.kernel;
    for (int k = threadIdx.x; k < b.padded_patch; k += kBlock) {
      tap_offsets_[k] = k < b.patch ? offset(k % taps / b.x.kernel * b.y.dilation,
                                             k % b.x.kernel * b.x.dilation) +
                                          k / taps
                                    : b.frame_size();
    }
    for (int i = threadIdx.x; i < b.frame_size(); i += kBlock) frame_[b.frame_size() + i] = 1;
  }

  template <class T>
  __device__ void Load(const T* x, int band) {
    const int64_t image = band / b_.in_image;
    const int first_row = band % b_.in_image * b_.band_rows;
    first_output_ = (image * b_.out_height + first_row) * b_.out_width * b_.filters;
    outputs_ = min(b_.band_rows, b_.out_height - first_row) * b_.out_width;
    const int top = first_row * b_.y.pool * b_.y.stride - b_.y.pad;
    const int length = b_.x.in * b_.channels;
    const T* own = x + image * b_.y.in * length;
    const auto load = [&](int i) {
      const int row = top + static_cast<int>(i / b_.frame_row);
      const int at = static_cast<int>(i % b_.frame_row) - b_.x.pad * b_.channels;
      return row >= 0 && row < b_.y.in && at >= 0 && at < length ? own[row * length + at] : T{};
    };
    ForLoaded<3>(threadIdx.x, b_.frame_size(), kBlock, load,
                 [&](int i, T value) { frame_[i] = Widen(value); });
  }

  __device__ float Patch(int pixel, int tap) const {
    return frame_[pixel_offsets_[pixel] + tap_offsets_[tap]];
  }
  __device__ float* Maps(int pixel, int filter) const {
    return maps_ + pixel * b_.maps_ld() + filter;
  }
  __device__ int64_t first_output() const { return first_output_; }
  __device__ int outputs() const { return outputs_; }  // Pixels, after max pooling.

 private:
  const Bands& b_;
  float* maps_;
  int *pixel_offsets_, *tap_offsets_;
  float* frame_;
  int64_t first_output_ = 0;
  int outputs_ = 0;
};

// `packs` is the number of packs of kSize filters.
template <class T, int kSize>
__global__ void __launch_bounds__(kBlock, kBlocksTogether)
    ConvolveKernel(DependentLaunch dependency, const __grid_constant__ Bands b, Divisor packs,
                   const T* x, const T* weight, const T* bias, T* y, uint8_t* argmax) {
  float* shared = SharedFloats();
  Band band(b, shared);
  float* weights = shared + b.weights();
  float* biases = shared + b.biases();
  for (int k = threadIdx.x % kWarp; k < b.padded_patch; k += kWarp) {
    ForLoaded<4>(
        threadIdx.x / kWarp, b.padded_filters, kWarps,
        [&](int f) { return f < b.filters && k < b.patch ? weight[f * b.patch + k] : T{}; },
        [&](int f, T value) { weights[f * b.weights_ld() + k] = Widen(value); });
  }
  for (int f = threadIdx.x; f < b.filters; f += kBlock)
    biases[f] = bias != nullptr ? Widen(bias[f]) : 0;
  dependency.Await();

  const int pooled = b.y.pool * b.x.pool;
  const int across = b.padded_filters / kSide;
  for (int number = blockIdx.x; number < b.count; number += gridDim.x) {
    band.Load(x, number);
    __syncthreads();
    for (int square = threadIdx.x / kWarp; square < b.pixels / kSide * across; square += kWarps) {
      const int pixel = square / across * kSide;
      const int filter = square % across * kSide;
      WarpSums<2, 4> sums;
      sums.Add(
          b.tf32x3, 0, b.patch, [&](int m, int k) { return band.Patch(pixel + m, k); },
          [&](int k, int n) { return weights[(filter + n) * b.weights_ld() + k]; });
      sums.Store(band.Maps(pixel, filter), b.maps_ld());
    }
    __syncthreads();
    for (int i = threadIdx.x; i < band.outputs() * packs.value(); i += kBlock) {
      const int filter = i % packs * kSize;
      const float* first = band.Maps(i / packs * pooled, filter);
      auto best = Pack<float, kSize>::Load(first);
      Pack<uint8_t, kSize> won{};
      for (int p = 1; p < pooled; ++p) {
        const auto other = Pack<float, kSize>::Load(first + p * b.maps_ld());
        for (int e = 0; e < kSize; ++e) {
          if (other.at[e] > best.at[e] || isnan(other.at[e]))
            best.at[e] = other.at[e], won.at[e] = p;
        }
      }
      const auto shift = Pack<float, kSize>::Load(biases + filter);
      Pack<T, kSize> out;
      for (int e = 0; e < kSize; ++e) {
        const float z = best.at[e] + shift.at[e];
        const bool off = b.rectifies && z <= 0;
        out.at[e] = Narrow<T>(off ? 0 : z);
        if (off) won.at[e] = kNoArgmax;
      }
      out.StoreWhole(y + band.first_output() + i * kSize);
      if (argmax != nullptr) won.StoreWhole(argmax + band.first_output() + i * kSize);
    }
  }
}

// Fills the maps with the gradient of the convolution's own output.
template <class T, int kSize>
__device__ void Spread(const Bands& b, const Band& band, Divisor packs, const T* dy,
                       const uint8_t* argmax) {
  struct Gradients {
    Pack<T, kSize> of_outputs;
    Pack<uint8_t, kSize> won;
  };
  const auto load = [&](int i) {
    Gradients gradients{};
    if (i >= band.outputs() * packs.value()) return gradients;
    gradients.of_outputs = Pack<T, kSize>::Load(dy + band.first_output() + i * kSize);
    if (argmax != nullptr)
      gradients.won = Pack<uint8_t, kSize>::Load(argmax + band.first_output() + i * kSize);
    return gradients;
  };
  const int pooled = b.y.pool * b.x.pool;
  ForLoaded<4>(threadIdx.x, b.band_rows * b.out_width * packs.value(), kBlock, load,
               [&](int i, const Gradients& gradients) {
#pragma unroll 1
                 for (int p = 0; p < pooled; ++p) {
                   Pack<float, kSize> dz;
                   for (int e = 0; e < kSize; ++e)
                     dz.at[e] = gradients.won.at[e] == p ? Widen(gradients.of_outputs.at[e]) : 0;
                   dz.Store(band.Maps(i / packs * pooled + p, i % packs * kSize));
                 }
               });
}

// Each warp accumulates one square of [filters, patch + 1] over a slice of every band's pixels.
// Each block writes its totals as one partial sum in `parts`.
template <class T, int kSize>
__global__ void __launch_bounds__(kBlock, kBlocksTogether)
    GradientKernel(DependentLaunch dependency, const __grid_constant__ Bands b, Divisor packs,
                   const T* x, const T* dy, const uint8_t* argmax, float* parts) {
  float* shared = SharedFloats();
  Band band(b, shared);
  for (int i = threadIdx.x; i < b.pixels * b.maps_ld(); i += kBlock) shared[i] = 0;
  const int across = b.padded_patch / kSide;
  const int squares = b.padded_filters / kSide * across;
  const int slices = kWarps / squares;
  const int warp = threadIdx.x / kWarp;
  const int filter = warp % squares / across * kSide;
  const int tap = warp % across * kSide;
  const int depth = (b.pixels / 8 + slices - 1) / slices * 8;
  const int begin = warp / squares * depth;
  dependency.Await();
  __syncthreads();

  WarpSums<2, 4> sums;
  for (int number = blockIdx.x; number < b.count; number += gridDim.x) {
    band.Load(x, number);
    Spread<T, kSize>(b, band, packs, dy, argmax);
    __syncthreads();
    sums.Add(
        b.tf32x3, begin, min(begin + depth, b.pixels),
        [&](int m, int k) { return *band.Maps(k, filter + m); },
        [&](int k, int n) { return band.Patch(k, tap + n); });
    __syncthreads();
  }
  sums.Store(shared + warp * kSide * kSide, kSide);
  __syncthreads();
  const int size = b.filters * (b.patch + 1);
  for (int i = threadIdx.x; i < size; i += kBlock) {
    const int f = i / (b.patch + 1);
    const int k = i % (b.patch + 1);
    const float* first =
        shared + ((f / kSide * across + k / kSide) * kSide + f % kSide) * kSide + k % kSide;
    float sum = 0;
    for (int slice = 0; slice < slices; ++slice) sum += first[slice * squares * kSide * kSide];
    parts[blockIdx.x * size + i] = sum;
  }
}

__global__ void GradientTotalKernel(DependentLaunch dependency, const float* parts, int count,
                                    int filters, int patch, float* weight_grad, float* bias_grad) {
  dependency.Await();
  const float sum = SumOfParts<1>(parts, count, filters * (patch + 1)).at[0];
  const int f = static_cast<int>(GridThread()) / (patch + 1);
  const int k = static_cast<int>(GridThread()) % (patch + 1);
  if (threadIdx.y != 0 || f >= filters) return;
  if (k < patch) weight_grad[f * patch + k] = sum;
  if (k == patch && bias_grad != nullptr) bias_grad[f] = sum;
}

// Calls `work.operator()<T, size>()`, with the number of filters in one access.
template <class Work>
void DispatchFilters(DType dtype, int64_t filters, const Work& work) {
  Dispatch<float, Float16, BFloat16>(dtype, [&]<class T>() {
    filters % 4 == 0 ? work.template operator()<T, 4>() : work.template operator()<T, 1>();
  });
}

}  // namespace

bool FirstConvolution::Fits(Device& device) const {
  constexpr int64_t kLongest = 1 << 10;  // So that no size of a band overflows.
  const auto is_short = [](const Slide& s) {
    return s.in + 2 * s.pad <= kLongest && s.stride <= kLongest && s.dilation <= kLongest;
  };
  const GpuSpec& card = SpecOf(device);
  return card.has_ampere_kernels() && is_short(window.y) && is_short(window.x) &&
         window.images < 1 << 20 &&
         CeilDiv(filters, kSide) * CeilDiv(patch() + 1, kSide) <= kWarps &&
         pool_height * pool_width < kNoArgmax && window.channels <= 8 &&
         Bands(*this).bytes() <= card.dynamic_shared_bytes();
}

int64_t FirstConvolution::GradientScratchFloats(Device& device) const {
  return Bands(*this).grid(device).blocks * filters * (patch() + 1);
}

void FirstConvolution::Run(const Blob& x, const Blob& weight, const Blob& bias, const Blob& y,
                           const Blob& argmax) const {
  const Bands bands(*this);
  DispatchFilters(x.dtype(), filters, [&]<class T, int kSize>() {
    Launch(ConvolveKernel<T, kSize>, x.device(), bands.grid(x.device()), bands,
           Divisor(filters / kSize), x.data<T>(), weight.data<T>(), DataOrNull<T>(bias),
           y.data<T>(), DataOrNull<uint8_t>(argmax));
  });
}

void FirstConvolution::RunGradient(const Blob& x, const Blob& dy, const Blob& argmax,
                                   const Blob& scratch, const Blob& weight_grad,
                                   const Blob& bias_grad) const {
  const Bands bands(*this);
  const Grid grid = bands.grid(x.device());
  DispatchFilters(x.dtype(), filters, [&]<class T, int kSize>() {
    Launch(GradientKernel<T, kSize>, x.device(), grid, bands, Divisor(filters / kSize), x.data<T>(),
           dy.data<T>(), DataOrNull<uint8_t>(argmax), scratch.data<float>());
  });
  Launch(GradientTotalKernel, x.device(), PartsGrid(filters * (patch() + 1)), scratch.data<float>(),
         static_cast<int>(grid.blocks), bands.filters, bands.patch, weight_grad.data<float>(),
         DataOrNull<float>(bias_grad));
}

}  // namespace lamina::cuda
