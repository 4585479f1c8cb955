// Strided copies, in the widest words that their strides allow.
#include <cuda/std/utility>

#include "backends/cuda/kernels/common.cuh"
#include "ops/copy.h"
#include "ops/elementwise.h"

namespace lamina::cuda {
namespace {

constexpr int kCopiesEach = 4;

// ForLoaded, over this thread's share of `count` words.
template <class Load, class Use>
__device__ inline void ForOwnWords(unsigned count, const Load& load, const Use& use) {
  const unsigned first = blockIdx.x * kBlock * kCopiesEach + threadIdx.x;
  ForLoaded<kCopiesEach>(first, min(first + kCopiesEach * kBlock, count), kBlock, load, use);
}

// One side of Runs, in words.
template <class Word>
struct WordRuns {
  __device__ Word& operator[](unsigned i) const { return first[i / width * stride + i % width]; }

  Word* first;
  Divisor width;
  int64_t stride;
};

template <class Word>
__global__ void __launch_bounds__(kBlock)
    CopyRunsKernel(DependentLaunch dependency, WordRuns<const Word> from, unsigned count,
                   WordRuns<Word> to) {
  dependency.Await();
  ForOwnWords(
      count, [&](int i) { return from.first != nullptr ? from[i] : Word{}; },
      [&](int i, Word word) { to[i] = word; });
}

template <class T, class Word>
__global__ void __launch_bounds__(kBlock)
    AddRunsKernel(DependentLaunch dependency, WordRuns<const Word> from, unsigned count,
                  WordRuns<Word> to) {
  dependency.Await();
  constexpr int kSize = sizeof(Word) / sizeof(T);
  using Terms = Words<T, kSize>;
  ForOwnWords(
      count,
      [&](int i) {
        return ::cuda::std::pair{Terms{to[i]}, Terms{from[i]}};
      },
      [&](int i, const auto& terms) {
        Wide<T> sums[kSize];
#pragma unroll
        for (int e = 0; e < kSize; ++e) sums[e] = terms.first[e] + terms.second[e];
        StoreNarrowed<T>(sums, reinterpret_cast<T*>(&to[i]));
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
  ForOwnWords(
      count, [&](int i) { return from[strides.At(i)]; }, [&](int i, Word word) { to[i] = word; });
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
    const Divisor width(words(op.runs.width));
    const int64_t count = op.runs.rows * width.value();
    const auto launch = [&](auto kernel) {
      Launch(
          kernel, op.to.device(), {CeilDiv(count, kCopiesEach * kBlock)},
          WordRuns<const Word>{static_cast<const Word*>(from), width, words(op.runs.from_stride)},
          count, WordRuns<Word>{static_cast<Word*>(op.to.raw()), width, words(op.runs.to_stride)});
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
  return op.function == ops::Unary::kCopy && op.x.size() < INT32_MAX &&
         SuitsCopy(op.y, op.strides.count);
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel(kCudaKernel, CopyRuns, SuitsCopyRuns);
  AddKernel(kCudaKernel, CopyStrided, SuitsCopyStrided);
}

}  // namespace lamina::cuda
