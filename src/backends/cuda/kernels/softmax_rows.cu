// Softmax of contiguous rows, each read once. A row is held in the registers of part of a warp, of
// a block, or on Hopper of a cluster of blocks. A thread has kPacks packs of it. The few elements
// before the row's first aligned pack, and after its last, are spread over its first threads.
#include <cooperative_groups.h>

#include <bit>

#include "backends/cuda/kernels/softmax_math.cuh"

namespace lamina::cuda {
namespace {

constexpr int kLargestCluster = 8;

enum class Span { kWarp, kBlock, kCluster };

// Whole blocks wait at their barriers, and need more bytes in flight to keep the memory busy.
constexpr int PacksOf(bool gradient, Span span) { return gradient || span == Span::kWarp ? 4 : 8; }

// Keeps the compiler from holding a pack's elements widened between passes, in twice the registers.
template <class T>
__device__ inline Pack<T> Opaque(const Pack<T>& pack) {
  auto words = *reinterpret_cast<const uint4*>(&pack);
  asm volatile("" : "+r"(words.x), "+r"(words.y), "+r"(words.z), "+r"(words.w));
  return *reinterpret_cast<const Pack<T>*>(&words);
}

// Each block writes its partial result into every block's shared memory, so that no block reads
// from one that has exited.
template <class W, class Combine>
__device__ inline W ClusterAll(W value, Combine combine) {
#if __CUDA_ARCH__ >= 900
  __shared__ W parts[kLargestCluster];
  const auto cluster = cooperative_groups::this_cluster();
  cluster.barrier_wait();  // Pairs with the arrive at the kernel's start: all blocks are running.
  if (threadIdx.x < cluster.num_blocks()) {
    cluster.map_shared_rank(parts, threadIdx.x)[cluster.block_rank()] = value;
  }
  cluster.sync();
  value = parts[0];
  for (unsigned i = 1; i < cluster.num_blocks(); ++i) value = combine(value, parts[i]);
#endif
  return value;
}

template <class T, bool kGradient, Span kSpan>
struct HeldRow {
  static constexpr bool kLong = false;
  static constexpr bool kSplit = kSpan == Span::kCluster;
  static constexpr int kPacks = PacksOf(kGradient, kSpan);
  static constexpr int kSize = Pack<T>::kSize;
  using W = Wide<T>;

  // `length` is 0 for threads past the last row.
  __device__ HeldRow(const SoftmaxBlobs<T>& blobs, int64_t start, int length, int member,
                     int threads)
      : team(threads) {
    const int head =
        min(length, (16 - Misalignment(blobs.a + start)) % 16 / static_cast<int>(sizeof(T)));
    const int whole = (length - head) / kSize;
    packs = whole - member;
    out = blobs.out + start + head + member * kSize;
    const int64_t first = out - blobs.out;
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      if (Has(p)) a[p] = Pack<T>::Load(blobs.a + first + p * team * kSize);
      if (Has(p) && kGradient) b[p] = Pack<T>::Load(blobs.b + first + p * team * kSize);
    }
    const int loose = member < head ? member : member + whole * kSize;
    loose_out = loose < length ? blobs.out + start + loose : nullptr;
    if (loose < length) loose_a = blobs.a[start + loose];
    if (loose < length && kGradient) loose_b = blobs.b[start + loose];
  }

  __device__ bool Has(int p) const { return p * team < packs; }

  template <class Visit>
  __device__ void Each(const Visit& visit) const {
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      if (!Has(p)) continue;
      const Pack<T> own = A(p);
#pragma unroll
      for (int i = 0; i < kSize; ++i) visit(Widen(own.at[i]), Widen(b[p].at[i]));
    }
    if (loose_out != nullptr) visit(Widen(loose_a), Widen(loose_b));
  }

  template <class Make>
  __device__ void Write(const Make& make) const {
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      if (!Has(p)) continue;
      Pack<T> made = A(p);
#pragma unroll
      for (int i = 0; i < kSize; ++i)
        made.at[i] = Narrow<T>(make(Widen(made.at[i]), Widen(b[p].at[i])));
      made.Store(out + p * team * kSize);
    }
    if (loose_out != nullptr) *loose_out = Narrow<T>(make(Widen(loose_a), Widen(loose_b)));
  }

  template <class Combine>
  __device__ W All(W value, Combine combine, W identity) const {
    return kSpan == Span::kWarp ? WarpAll(value, combine, team)
                                : BlockAll(value, combine, identity);
  }
  template <class Value, class Combine>
  __device__ Value Across(Value value, Combine combine) const {
    return ClusterAll(value, combine);
  }

  __device__ Pack<T> A(int p) const { return kPacks > 4 ? Opaque(a[p]) : a[p]; }

  Pack<T> a[kPacks]{};
  Pack<T> b[kPacks]{};
  T loose_a{};
  T loose_b{};
  T* out;
  T* loose_out;
  int packs;  // The packs from this thread's first to the end of the row.
  int team;
};

constexpr int kElementsEach = 8;

// For a row with fewer packs than the threads that its loose ends need. Threads hold elements.
template <class T, bool kGradient>
struct UnpackedRow {
  static constexpr bool kLong = false;
  static constexpr bool kSplit = false;
  using W = Wide<T>;

  __device__ UnpackedRow(const SoftmaxBlobs<T>& blobs, int64_t start, int length, int member,
                         int threads)
      : out(blobs.out + start + member), left(length - member), team(threads) {
#pragma unroll
    for (int i = 0; i < kElementsEach; ++i) {
      if (Has(i)) a[i] = blobs.a[start + member + i * team];
      if (Has(i) && kGradient) b[i] = blobs.b[start + member + i * team];
    }
  }

  __device__ bool Has(int i) const { return i * team < left; }

  template <class Visit>
  __device__ void Each(const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < kElementsEach; ++i) {
      if (Has(i)) visit(Widen(a[i]), Widen(b[i]));
    }
  }
  template <class Make>
  __device__ void Write(const Make& make) const {
#pragma unroll
    for (int i = 0; i < kElementsEach; ++i) {
      if (Has(i)) out[i * team] = Narrow<T>(make(Widen(a[i]), Widen(b[i])));
    }
  }
  template <class Combine>
  __device__ W All(W value, Combine combine, W) const {
    return WarpAll(value, combine, team);
  }

  T a[kElementsEach]{};
  T b[kElementsEach]{};
  T* out;
  int left;  // The elements from this thread's first to the end of the row.
  int team;
};

template <class T, bool kGradient, Span kSpan, class Row = HeldRow<T, kGradient, kSpan>>
__global__ void __launch_bounds__(kSpan == Span::kWarp ? kBlock : 1024)
    RowsKernel(SoftmaxBlobs<T> blobs, int team, int blocks_per_row) {
#if __CUDA_ARCH__ >= 900
  if constexpr (kSpan == Span::kCluster) cooperative_groups::this_cluster().barrier_arrive();
#endif
  const bool shared_warps = kSpan == Span::kWarp;
  const int64_t row =
      shared_warps ? GridThread() >> (__ffs(team) - 1) : blockIdx.x / blocks_per_row;
  const int member = shared_warps ? threadIdx.x & (team - 1)
                                  : blockIdx.x % blocks_per_row * blockDim.x + threadIdx.x;
  const SoftmaxTask& task = blobs.task;
  Row line(blobs, row * task.length, row < task.outer ? task.length : 0, member, team);
  SoftmaxLine<T, kGradient>(line, task.log);
}

}  // namespace

template <class T, bool kGradient>
bool SoftmaxOfRows(Device& device, const SoftmaxBlobs<T>& blobs) {
  constexpr int kSize = Pack<T>::kSize;
  const SoftmaxTask& task = blobs.task;
  const int offset = Misalignment(blobs.a);
  if (task.inner != 1 || Misalignment(blobs.out) != offset) return false;
  if (kGradient && Misalignment(blobs.b) != offset) return false;
  const bool has_loose = offset != 0 || task.length % kSize != 0;
  if constexpr (sizeof(T) == 2) {
    if (has_loose && task.length < 2 * kSize * kSize) {
      const int team = std::bit_ceil(static_cast<unsigned>(CeilDiv(task.length, kElementsEach)));
      Launch(RowsKernel<T, kGradient, Span::kWarp, UnpackedRow<T, kGradient>>, device,
             {CeilDiv(task.outer * team, kBlock)}, blobs, team, 1);
      return true;
    }
  }
  const auto threads_in = [&](Span span) {
    return std::max<int64_t>(CeilDiv(task.length / kSize, PacksOf(kGradient, span)),
                             has_loose ? 2 * kSize : 1);
  };
  if (threads_in(Span::kWarp) <= kWarp) {
    const int team = std::bit_ceil(static_cast<unsigned>(threads_in(Span::kWarp)));
    Launch(RowsKernel<T, kGradient, Span::kWarp>, device, {CeilDiv(task.outer * team, kBlock)},
           blobs, team, 1);
    return true;
  }
  // Small blocks let several rows share a multiprocessor, where one loads while another stores.
  const auto clustered = RowsKernel<T, kGradient, Span::kCluster>;
  const int64_t needed = threads_in(Span::kBlock);
  int blocks = 1;
  if (needed > 512) {
    blocks = std::min<int64_t>(std::bit_ceil<uint64_t>(CeilDiv(needed, kBlock)),
                               std::min(kLargestCluster, SpecOf(device).largest_cluster));
  }
  if (needed > 1024 * blocks) return false;
  const int threads = RoundUp(CeilDiv(needed, blocks), kWarp);
  Launch(blocks > 1 ? clustered : RowsKernel<T, kGradient, Span::kBlock>, device,
         {task.outer * blocks, static_cast<unsigned>(threads), blocks}, blobs, threads * blocks,
         blocks);
  return true;
}

LAMINA_INSTANTIATE_SOFTMAX(SoftmaxOfRows, float);
LAMINA_INSTANTIATE_SOFTMAX(SoftmaxOfRows, double);
LAMINA_INSTANTIATE_SOFTMAX(SoftmaxOfRows, Float16);
LAMINA_INSTANTIATE_SOFTMAX(SoftmaxOfRows, BFloat16);

}  // namespace lamina::cuda
