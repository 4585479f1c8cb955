// A row is taken by part of a warp, a warp or a block, by its width. A row of whole packs is read
// once, into registers. The params' gradients are a sum down the columns, in kernels of their own.
#include <array>
#include <bit>

#include "backends/cuda/kernels/columns.cuh"
#include "ops/layer_norm.h"

namespace lamina::cuda {
namespace {

constexpr int kMostPacks = 4;  // In a thread's registers.
constexpr int kMostRowThreads = 512;

template <class T>
struct Arguments {
  using W = Wide<T>;

  explicit Arguments(const LayerNormTask& task)
      : width(task.weight.size()),
        rows(task.x.size() / width),
        epsilon(static_cast<W>(task.epsilon)),
        x(task.x.data<T>()),
        dy(DataOrNull<T>(task.dy)),
        addend(DataOrNull<T>(task.addend)),
        weight(task.weight.data<W>()),
        bias(DataOrNull<W>(task.bias)),
        statistics(task.statistics.data<W>()),
        y(DataOrNull<T>(task.y)),
        dx(DataOrNull<T>(task.dx)) {}

  // Whether the rows are whole packs, in every blob.
  bool IsPacked() const {
    const void* const all[] = {x, dy, addend, weight, bias, y, dx};
    return width % Pack<T>::kSize == 0 &&
           std::ranges::all_of(all, [](const void* at) { return Misalignment(at) == 0; });
  }

  int64_t width, rows;
  W epsilon;
  const T *x, *dy, *addend;
  const W *weight, *bias;
  W* statistics;
  T *y, *dx;
};

// A thread's part of a row: kPacks packs that it holds, or with kPacks = 0, any number of single
// elements, which it reads at each use.
template <class T, int kPacks>
struct RowPart {
  static constexpr int kSize = kPacks > 0 ? Pack<T>::kSize : 1;
  using Elements = Pack<T, kSize>;

  // Calls `visit(p, the first column of pack p)`.
  template <class Visit>
  __device__ static void ForPacks(int64_t width, const Visit& visit) {
    if constexpr (kPacks == 0) {
      for (int64_t i = threadIdx.x; i < width; i += blockDim.x) visit(0, i);
    }
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      const int column = (p * blockDim.x + threadIdx.x) * kSize;
      if (column < width) visit(p, column);
    }
  }

  // A null `all` gives zeros.
  __device__ RowPart(const T* all, int64_t row, int64_t width)
      : first(all != nullptr ? all + row * width : nullptr) {
    if (kPacks > 0 && first != nullptr)
      ForPacks(width, [&](int p, int64_t column) { held[p] = Words<T>::Load(first + column); });
  }
  __device__ Wide<T> operator()(int p, int64_t column, int e) const {
    if (kPacks > 0) return held[p][e];
    return first != nullptr ? Widen(first[column]) : 0;
  }

  const T* first;
  Words<T> held[kPacks > 0 ? kPacks : 1] = {};
};

// The params of one pack's columns.
template <int kSize, class W>
struct ParamPack {
  static constexpr int kAtOnce = std::min(kSize, Pack<W>::kSize);

  __device__ explicit ParamPack(const W* from) {
#pragma unroll
    for (int i = 0; i < kSize / kAtOnce; ++i) parts[i] = Pack<W, kAtOnce>::Load(from + i * kAtOnce);
  }
  __device__ W operator[](int e) const { return parts[e / kAtOnce].at[e % kAtOnce]; }

  Pack<W, kAtOnce> parts[kSize / kAtOnce];
};

template <class W>
__device__ W RowMean(W sum, int64_t width) {
  return (blockDim.x <= kWarp ? WarpAll(sum, Plus(), blockDim.x) : BlockAll(sum, Plus(), W{0})) /
         width;
}

template <class T, int kPacks>
__global__ void __launch_bounds__(kMostRowThreads)
    LayerNormKernel(DependentLaunch dependency, Arguments<T> a) {
  using W = Wide<T>;
  using Part = RowPart<T, kPacks>;
  dependency.Await();
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= a.rows) return;
  const Part x(a.x, row, a.width);
  const auto mean_of = [&](const auto& term) {
    W sum = 0;
    Part::ForPacks(a.width, [&](int p, int64_t column) {
      for (int e = 0; e < Part::kSize; ++e) sum += term(x(p, column, e));
    });
    return RowMean(sum, a.width);
  };
  const W mean = mean_of([](W value) { return value; });
  const W inverse =
      1 / std::sqrt(mean_of([&](W value) { return (value - mean) * (value - mean); }) + a.epsilon);
  Part::ForPacks(a.width, [&](int p, int64_t column) {
    const ParamPack<Part::kSize, W> weight(a.weight + column), bias(a.bias + column);
    typename Part::Elements y;
#pragma unroll
    for (int e = 0; e < Part::kSize; ++e)
      y.at[e] = Narrow<T>((x(p, column, e) - mean) * inverse * weight[e] + bias[e]);
    y.StoreWhole(a.y + row * a.width + column);
  });
  if (threadIdx.x < 2) a.statistics[2 * row + threadIdx.x] = threadIdx.x == 0 ? mean : inverse;
}

template <class T, int kPacks>
__global__ void __launch_bounds__(kMostRowThreads)
    LayerNormGradientKernel(DependentLaunch dependency, Arguments<T> a) {
  using W = Wide<T>;
  using Part = RowPart<T, kPacks>;
  dependency.Await();
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= a.rows) return;
  const Part x(a.x, row, a.width), dy(a.dy, row, a.width), addend(a.addend, row, a.width);
  const W mean = a.statistics[2 * row];
  const W inverse = a.statistics[2 * row + 1];
  W mean_grad = 0;
  W mean_product = 0;
  Part::ForPacks(a.width, [&](int p, int64_t column) {
    const ParamPack<Part::kSize, W> weight(a.weight + column);
#pragma unroll
    for (int e = 0; e < Part::kSize; ++e) {
      mean_grad += dy(p, column, e) * weight[e];
      mean_product += dy(p, column, e) * weight[e] * (x(p, column, e) - mean);
    }
  });
  mean_grad = RowMean(mean_grad, a.width);
  mean_product = RowMean(mean_product, a.width) * inverse * inverse;
  Part::ForPacks(a.width, [&](int p, int64_t column) {
    const ParamPack<Part::kSize, W> weight(a.weight + column);
    typename Part::Elements dx;
#pragma unroll
    for (int e = 0; e < Part::kSize; ++e) {
      const W own =
          dy(p, column, e) * weight[e] - mean_grad - (x(p, column, e) - mean) * mean_product;
      dx.at[e] = Narrow<T>(inverse * own + addend(p, column, e));
    }
    dx.StoreWhole(a.dx + row * a.width + column);
  });
}

// The parts are [columns.parts, 2, width]. With one part, the sums go straight to the gradients.
template <class T, int kSize>
__global__ void __launch_bounds__(kBlock)
    ParamPartsKernel(DependentLaunch dependency, Columns columns, Arguments<T> a,
                     Wide<T>* weight_parts, Wide<T>* bias_parts) {
  using W = Wide<T>;
  dependency.Await();
  const int64_t c = columns.first_channel(kSize);
  const bool inside = c < a.width;
  W of_weight[kSize] = {};
  W of_bias[kSize] = {};
#pragma unroll 4
  for (int64_t row = columns.first_line(); inside && row < a.rows; row += columns.line_step()) {
    const auto load = [&](const T* all) { return Words<T, kSize>::Load(all + row * a.width + c); };
    const auto x = load(a.x), dy = load(a.dy);
    const W mean = a.statistics[2 * row];
    const W inverse = a.statistics[2 * row + 1];
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      of_weight[e] += dy[e] * (x[e] - mean) * inverse;
      of_bias[e] += dy[e];
    }
  }
  StorePart(of_weight, inside, weight_parts + 2 * columns.part() * a.width + c);
  StorePart(of_bias, inside, bias_parts + 2 * columns.part() * a.width + c);
}

template <class W>
__global__ void ParamTotalsKernel(DependentLaunch dependency, Columns columns, const W* parts,
                                  W* weight_grad, W* bias_grad) {
  dependency.Await();
  const Pack<W, 2> sums = SumOfParts<2>(parts, columns.parts, columns.channels);
  if (threadIdx.y != 0 || GridThread() >= columns.channels) return;
  weight_grad[GridThread()] = sums.at[0];
  bias_grad[GridThread()] = sums.at[1];
}

template <bool kGradient, class T, int kPacks = kMostPacks>
void LaunchRows(Device& device, const Arguments<T>& a, int64_t threads, int64_t packs) {
  if constexpr (kPacks > 0) {
    if (packs < kPacks) return LaunchRows<kGradient, T, kPacks - 1>(device, a, threads, packs);
  }
  const unsigned rows = threads <= kWarp ? 4 * kWarp / threads : 1;
  Launch(kGradient ? LayerNormGradientKernel<T, kPacks> : LayerNormKernel<T, kPacks>, device,
         {CeilDiv(a.rows, rows), {static_cast<unsigned>(threads), rows}}, a);
}

template <class Op>
void NormalizeRows(const Op& op) {
  DispatchFloating(op.key().dtype(), [&]<class T>() {
    const Arguments<T> a(op.task);
    const int64_t packs = a.width / Pack<T>::kSize;
    const bool held = a.IsPacked() && packs <= kMostPacks * kMostRowThreads;
    const int64_t threads =
        held && packs < kWarp
            ? std::max<int64_t>(std::bit_ceil<uint64_t>(packs) / 2, 2)
            : std::min<int64_t>(RoundUp(CeilDiv(held ? packs : a.width, kMostPacks), kWarp),
                                kMostRowThreads);
    LaunchRows<std::is_same_v<Op, LayerNormGradientOp>>(op.key().device(), a, threads,
                                                        held ? CeilDiv(packs, threads) : 0);
  });
}

void SumParamGradients(const LayerNormParamGradientOp& op) {
  Device& device = op.key().device();
  DispatchFloating(op.key().dtype(), [&]<class T>() {
    using W = Wide<T>;
    const Arguments<T> a(op.task);
    W* weight_grad = op.task.weight_grad.data<W>();
    W* bias_grad = op.task.bias_grad.data<W>();
    const int64_t room = CudaDevice::kWorkspaceBytes / (2 * op.task.weight.bytes());
    DispatchPack<T>(a.IsPacked() ? a.width : 1, [&]<int kSize>() {
      const Columns columns(device, a.rows, a.width, kSize,
                            std::clamp<int64_t>(room, 1, kMostSumParts));
      if (columns.parts == 1)
        return Launch(ParamPartsKernel<T, kSize>, device, columns.grid(), columns, a, weight_grad,
                      bias_grad);
      auto* parts = static_cast<W*>(CudaDevice::Of(device).workspace());
      Launch(ParamPartsKernel<T, kSize>, device, columns.grid(), columns, a, parts,
             parts + a.width);
      Launch(ParamTotalsKernel<W>, device, PartsGrid(a.width), columns, parts, weight_grad,
             bias_grad);
    });
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel(kCudaKernel, NormalizeRows<LayerNormOp>);
  AddKernel(kCudaKernel, NormalizeRows<LayerNormGradientOp>);
  AddKernel(kCudaKernel, SumParamGradients);
}

}  // namespace lamina::cuda
