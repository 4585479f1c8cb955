// Strided copies, in the widest words that their strides allow.
#include <cuda/std/utility>

#include "backends/cuda/kernels/common.cuh"
#include "ops/copy.h"
#include "ops/elementwise.h"

namespace lamina::cuda {
namespace {

constexpr int kCopiesEach = 4;

template <class Word>
__global__ void __launch_bounds__(kBlock)
    CopyRunsKernel(DependentLaunch dependency, const Word* from, int64_t from_stride, Divisor width,
                   unsigned count, Word* to, int64_t to_stride) {
  dependency.Await();
  const unsigned first = blockIdx.x * kBlock * kCopiesEach + threadIdx.x;
  const auto at = [&](unsigned i, int64_t stride) { return i / width * stride + i % width; };
  ForLoaded<kCopiesEach>(
      first, min(first + kCopiesEach * kBlock, count), kBlock,
      [&](int i) { return from != nullptr ? from[at(i, from_stride)] : Word{}; },
      [&](int i, Word word) { to[at(i, to_stride)] = word; });
}

template <class T, class Word>
__global__ void __launch_bounds__(kBlock)
    AddRunsKernel(DependentLaunch dependency, const Word* from, int64_t from_stride, Divisor width,
                  unsigned count, Word* to, int64_t to_stride) {
  dependency.Await();
  constexpr int kSize = sizeof(Word) / sizeof(T);
  using Terms = Words<T, kSize>;
  const unsigned first = blockIdx.x * kBlock * kCopiesEach + threadIdx.x;
  const auto at = [&](unsigned i, int64_t stride) { return i / width * stride + i % width; };
  ForLoaded<kCopiesEach>(
      first, min(first + kCopiesEach * kBlock, count), kBlock,
      [&](int i) {
        return ::cuda::std::pair{Terms{to[at(i, to_stride)]}, Terms{from[at(i, from_stride)]}};
      },
      [&](int i, const auto& terms) {
        Wide<T> sums[kSize];
#pragma unroll
        for (int e = 0; e < kSize; ++e) sums[e] = terms.first[e] + terms.second[e];
        StoreNarrowed<T>(sums, reinterpret_cast<T*>(to + at(i, to_stride)));
      });
}

// As Strides, in words and in 32 bits.
struct WordStrides {
  __device__ unsigned At(unsigned index) const {
    unsigned offset = 0;
#pragma unroll
    for (int i = Strides::kMostAxes - 1; i > 0; --i) {
      if (i >= rank) continue;
      offset += index % extents[i] * strides[i];
      index = index / extents[i];
    }
    return offset + index * strides[0];
  }

  int rank;
  Divisor extents[Strides::kMostAxes];
  unsigned strides[Strides::kMostAxes];
};

template <class Word>
__global__ void __launch_bounds__(kBlock)
    CopyStridedKernel(DependentLaunch dependency, const Word* from, WordStrides strides,
                      unsigned count, Word* to) {
  dependency.Await();
  const unsigned first = blockIdx.x * kBlock * kCopiesEach + threadIdx.x;
  ForLoaded<kCopiesEach>(
      first, min(first + kCopiesEach * kBlock, count), kBlock,
      [&](int i) { return from[strides.At(i)]; }, [&](int i, Word word) { to[i] = word; });
}

bool SuitsCopy(const Blob& to, int64_t count) {
  return IsFloating(to.dtype()) && count > 0 && count < INT32_MAX / 2;
}

void CopyRuns(const CopyRunsOp& op) {
  const int64_t element = SizeOf(op.to.dtype());
  const void* from = op.from.empty() ? nullptr : op.from.raw();
  const int64_t bytes = (op.runs.width | op.runs.from_stride | op.runs.to_stride) * element |
                        Misalignment(from) | Misalignment(op.to.raw());
  DispatchWord(bytes, [&]<class Word>() {
    const auto words = [&](int64_t elements) { return elements * element / int64_t{sizeof(Word)}; };
    const int64_t count = op.runs.rows * words(op.runs.width);
    const auto launch = [&](auto kernel) {
      Launch(kernel, op.to.device(), {CeilDiv(count, kCopiesEach * kBlock)},
             static_cast<const Word*>(from), words(op.runs.from_stride),
             Divisor(words(op.runs.width)), count, static_cast<Word*>(op.to.raw()),
             words(op.runs.to_stride));
    };
    if (!op.adds) return launch(CopyRunsKernel<Word>);
    DispatchFloating(op.to.dtype(), [&]<class T>() {
      if constexpr (sizeof(Word) >= sizeof(T)) launch(AddRunsKernel<T, Word>);
    });
  });
}

void CopyStrided(const UnaryOp& op) {
  const int64_t element = SizeOf(op.y.dtype());
  const int last = op.strides.rank - 1;
  const Strides::Axis* axes = op.strides.axes;
  int64_t elements = axes[last].a == 1 ? axes[last].extent : 1;
  for (int i = 0; i < last; ++i) elements |= axes[i].a;
  const int64_t bytes = elements * element | Misalignment(op.x.raw()) | Misalignment(op.y.raw());
  DispatchWord(bytes, [&]<class Word>() {
    const int64_t pack = int64_t{sizeof(Word)} / element;
    WordStrides strides{.rank = op.strides.rank};
    for (int i = 0; i <= last; ++i) {
      strides.extents[i] = Divisor(axes[i].extent / (i == last ? pack : 1));
      strides.strides[i] = static_cast<unsigned>(axes[i].a / (i == last ? 1 : pack));
    }
    const int64_t count = op.strides.count / pack;
    Launch(CopyStridedKernel<Word>, op.y.device(), {CeilDiv(count, kCopiesEach * kBlock)},
           static_cast<const Word*>(op.x.raw()), strides, count, static_cast<Word*>(op.y.raw()));
  });
}

bool SuitsCopyRuns(const CopyRunsOp& op) { return SuitsCopy(op.to, op.runs.rows * op.runs.width); }

bool SuitsCopyStrided(const UnaryOp& op) {
  return op.function == ops::Unary::kCopy && op.strides.rank > 0 && op.x.size() < INT32_MAX &&
         SuitsCopy(op.y, op.strides.count);
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel(kCudaKernel, CopyRuns, SuitsCopyRuns);
  AddKernel(kCudaKernel, CopyStrided, SuitsCopyStrided);
}

}  // namespace lamina::cuda
