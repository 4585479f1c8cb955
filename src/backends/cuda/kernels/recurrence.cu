// A persistent kernel. A block takes a tile of rows and features through all time steps, with a
// thread for each element. The blocks that have the same rows form a team, which synchronises on a
// counter between time steps. Teams never wait for each other. Within a block, the GEMM is split
// along k among the warps.
#include <cuda/atomic>
#include <optional>

#include "backends/cuda/kernels/loop.cuh"
#include "backends/cuda/kernels/mma.cuh"
#include "backends/cuda/kernels/recurrence.h"
#include "ops/plain/cell.h"

namespace lamina::cuda {
namespace {

constexpr int kWarps = kBlock / kWarp;
constexpr int kWide = 32, kNarrow = 16;  // A tile's features.
constexpr int kChunk = 16;               // Values of k: four for each lane of a group.
constexpr int kCounterStride = 32;       // Gives each counter its own cache line.

// The leading dimension of the warps' sums in shared memory, padded to avoid bank conflicts.
__host__ __device__ constexpr int LdOfSums(int height) { return height + 4; }

// A block's GEMM is [height, depth] times [depth, rows].
constexpr int64_t SharedBytes(int height, int64_t depth, int rows, int64_t element_bytes) {
  return kWarps * rows * LdOfSums(height) * int64_t{sizeof(float)} +
         height * RoundUp(depth, kChunk) * element_bytes;
}

struct Sizes {
  int rows, steps, width;
  int team;      // The number of blocks in a team.
  bool aligned;  // Every vector can be read four elements at a time.
  bool tf32x3;
};

// A block's GEMM with W_hh, for a plain::CellStep or its gradient. It keeps the weights as `Held`,
// which may be fp16 for those of fp32: it has as many digits as TF32, and a scale for each block
// makes up for its range.
template <class Form, int kFeatures, class Held>
class Tile {
 public:
  using T = typename Form::Element;
  static constexpr int kRows = kBlock / kFeatures;
  static constexpr int kHeight = Form::kSums * kFeatures;
  static constexpr int kVectors = Form::kBackward ? Form::kGates : 1;  // Along k.

  __device__ explicit Tile(const Sizes& sizes)
      : sizes_(sizes),
        top_(blockIdx.x / sizes.team * kRows),
        left_(blockIdx.x % sizes.team * kFeatures),
        depth_(kVectors * sizes.width),
        sums_(SharedFloats()),
        weights_(reinterpret_cast<HeldFour*>(sums_ + kWarps * kRows * kLd) + threadIdx.x % kWarp) {}

  // The element that this thread finishes.
  __device__ int row() const { return top_ + threadIdx.x / kFeatures; }
  __device__ int feature() const { return left_ + threadIdx.x % kFeatures; }

  // Loads the weights into shared memory. Each lane stores only the weights that it will multiply,
  // so no barrier is needed.
  __device__ void Keep(const T* weight) {
    const auto chunk = [](int i) { return Warp() + i / kStrips * kWarps; };
    const auto for_fours = [&](const auto& use) {
      ForLoaded<12>(
          0, static_cast<int>(CeilDiv(chunks() - Warp(), kWarps)) * kStrips, 1,
          [&](int i) { return Weights(weight, i % kStrips * 8 + Sums::Group(), Depth(chunk(i))); },
          use);
    };
    if constexpr (std::is_same_v<Held, T>) {
      for_fours([&](int i, const Four& four) { Kept(chunk(i), i % kStrips) = four; });
    } else {
      constexpr int kLargestExponent = 14;
      float largest = 0x1p-100F;
      for_fours([&](int, const Four& four) {
        for (const float value : four.at) largest = fmaxf(largest, fabsf(value));
      });
      scale_ = ldexpf(1, ilogbf(BlockAll(largest, Larger(), 0.0F)) - kLargestExponent);
      const float inverse = 1 / scale_;
      for_fours([&](int i, const Four& four) {
        HeldFour held;
        for (int e = 0; e < 4; ++e) held.at[e] = Narrow<Held>(four.at[e] * inverse);
        Kept(chunk(i), i % kStrips) = held;
      });
    }
  }

  template <bool kTf32x3>
  __device__ void Multiply(const Form& step, int t) {
    const T* vectors[kAcross];
    for (int j = 0; j < kAcross; ++j) {
      const int row = top_ + 8 * j + Sums::Group();
      vectors[j] = row < sizes_.rows ? step.Operand(row, t) : nullptr;
    }
    const auto load = [&](int chunk) {
      Fours fours;
      for (int j = 0; j < kAcross; ++j)
        fours.of[j] = FourOf(vectors[j], Depth(chunk), vectors[j] != nullptr ? depth_ : 0);
      return fours;
    };
    Sums sums;
    ForLoaded<std::max(4 * kVectors, 8)>(
        Warp(), chunks(), kWarps, load, [&](int chunk, const Fours& operands) {
          HeldFour weights[kStrips];
#pragma unroll
          for (int strip = 0; strip < kStrips; ++strip) weights[strip] = Kept(chunk, strip).Whole();
#pragma unroll
          for (int k = 0; k < 4; k += 2) {
            sums.template AddHeld<kTf32x3>(
                [&](int i, int e) { return Widen(weights[2 * i + e % 2].at[k + e / 2]); },
                [&](int j, int e) { return Widen(operands.of[j].at[k + e]); });
          }
        });
    sums.StoreTransposed(sums_ + Warp() * kRows * kLd, kLd);
  }

  // After Multiply and a barrier.
  __device__ void AddUp(float (&sums)[Form::kSums]) const {
    const float* own = sums_ + threadIdx.x / kFeatures * kLd + threadIdx.x % kFeatures;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
#pragma unroll
      for (int i = 0; i < Form::kSums; ++i) sums[i] += own[warp * kRows * kLd + i * kFeatures];
    }
    if constexpr (!std::is_same_v<Held, T>) {
      for (float& sum : sums) sum *= scale_;
    }
  }

 private:
  static constexpr int kAcross = kRows / 8;
  static constexpr int kStrips = kHeight / 8;
  static constexpr int kLd = LdOfSums(kHeight);
  using Sums = WarpSums<kHeight / 16, kAcross>;
  using Four = Pack<T, 4>;
  using HeldFour = Pack<Held, 4>;
  struct Fours {
    Four of[kAcross];
  };

  __device__ static int Warp() { return threadIdx.x / kWarp; }
  __device__ static int Depth(int chunk) { return chunk * kChunk + 4 * Sums::Member(); }
  __device__ int chunks() const { return (depth_ + kChunk - 1) / kChunk; }
  __device__ HeldFour& Kept(int chunk, int strip) const {
    return weights_[(chunk * kStrips + strip) * kWarp];
  }

  // Elements k to k + 3 of a vector, or 0 beyond its length.
  __device__ Four FourOf(const T* vector, int k, int length) const {
    if (!sizes_.aligned) return FourApart(vector, k, length, 1);
    return k < length ? Four::Load(vector + k) : Four{};
  }
  __device__ static Four FourApart(const T* vector, int k, int length, int stride) {
    Four four{};
#pragma unroll
    for (int e = 0; e < 4; ++e) {
      if (k + e < length) four.at[e] = vector[(k + e) * stride];
    }
    return four;
  }

  // Loads from row m of the GEMM's left operand: a row of W_hh in the forward pass, and a column in
  // the backward pass.
  __device__ Four Weights(const T* weight, int m, int k) const {
    const int width = sizes_.width;
    const int feature = left_ + m % kFeatures;
    const int length = feature < width ? depth_ : 0;
    return Form::kBackward ? FourApart(weight + feature, k, length, width)
                           : FourOf(weight + (m / kFeatures * width + feature) * width, k, length);
  }

  Sizes sizes_;
  int top_, left_, depth_;
  float* sums_;
  HeldFour* weights_;
  float scale_ = 1;
};

// A team's counter: the total number of time steps that its blocks have finished.
class Progress {
 public:
  __device__ explicit Progress(int32_t& counter) : counter_(counter) {}

  // All threads of the block must call both of these.
  __device__ void Await(int count) {
    while (threadIdx.x == 0 && counter_.load(::cuda::memory_order_acquire) < count) {
    }
    __syncthreads();
  }
  __device__ void Advance() {
    __syncthreads();
    if (threadIdx.x == kBlock - 1) counter_.fetch_add(1, ::cuda::memory_order_release);
  }

 private:
  ::cuda::atomic_ref<int32_t, ::cuda::thread_scope_device> counter_;
};

template <class Form, int kFeatures, class Held = typename Form::Element>
__global__ void __launch_bounds__(kBlock, 1)
    StepsKernel(Form step, Sizes sizes, const typename Form::Element* weight, int32_t* counters) {
  Tile<Form, kFeatures, Held> tile(sizes);
  tile.Keep(weight);
  Progress progress(counters[blockIdx.x / sizes.team * kCounterStride]);
  const bool inside = tile.row() < sizes.rows && tile.feature() < sizes.width;
  for (int done = 0; done < sizes.steps; ++done) {
    const int t = Form::kBackward ? sizes.steps - 1 - done : done;
    const plain::CellFeature at{tile.row(), t, tile.feature()};
    const auto fetched = inside ? step.Fetch(at) : typename Form::Fetched{};
    progress.Await(done * sizes.team);
    if (sizeof(Held) == sizeof(float) && sizes.tf32x3) {
      tile.template Multiply<true>(step, t);
    } else {
      tile.template Multiply<false>(step, t);
    }
    __syncthreads();
    if (inside) {
      float sums[Form::kSums] = {};
      tile.AddUp(sums);
      step.Finish(at, fetched, sums);
    }
    progress.Advance();
  }
}

struct Tiling {
  int features;
  int64_t weight_bytes;  // Of each weight in shared memory.
  int team;
  Grid grid;
};

// A wide tile reads less in each time step, and a narrow one needs shared memory for only half as
// many weights. Where TF32 is allowed, fp16 halves that again.
std::optional<Tiling> TilingOf(const Recurrence& task, const GpuSpec& card) {
  const int gates = GatesOf(task.cell);
  const int64_t whole = SizeOf(task.dtype);
  for (const auto& [features, element] :
       {std::pair(kWide, whole), {kNarrow, whole}, {kNarrow, task.tf32x3 ? whole : 2}}) {
    const int rows = kBlock / features;
    const int64_t team = CeilDiv(task.hidden, features);
    const int64_t blocks = team * CeilDiv(task.rows, rows);
    const int64_t bytes = std::max(SharedBytes(gates * features, task.hidden, rows, element),
                                   SharedBytes(features, gates * task.hidden, rows, element));
    if (blocks > card.multiprocessors || bytes > card.dynamic_shared_bytes()) continue;
    return Tiling{features,
                  element,
                  static_cast<int>(team),
                  {.blocks = blocks, .shared_bytes = static_cast<int>(bytes), .cooperative = true}};
  }
  return std::nullopt;
}

template <class Form>
void LaunchSteps(const Recurrence& task, const CellBlobs& blobs, const Blob& weight,
                 const Blob& counters) {
  const Tiling tiling = TilingOf(task, SpecOf(weight.device())).value();
  const auto aligned = [](const Blob& blob) { return Misalignment(blob.raw()) == 0; };
  const Sizes sizes{
      static_cast<int>(task.rows),
      static_cast<int>(blobs.y.shape()[1]),
      static_cast<int>(task.hidden),
      tiling.team,
      task.hidden % 4 == 0 && aligned(weight) && aligned(blobs.y) && aligned(blobs.initial),
      task.tf32x3};
  counters.Zero();
  auto kernel = tiling.features == kWide ? StepsKernel<Form, kWide> : StepsKernel<Form, kNarrow>;
  if constexpr (std::is_same_v<typename Form::Element, float>) {
    if (tiling.weight_bytes == sizeof(Float16)) kernel = StepsKernel<Form, kNarrow, Float16>;
  }
  Launch(kernel, weight.device(), tiling.grid, Form(blobs), sizes,
         weight.data<typename Form::Element>(), counters.data<int32_t>());
}

template <template <class, class, Cell> class Form>
void RunSteps(const Recurrence& task, const CellBlobs& blobs, const Blob& weight,
              const Blob& counters) {
  Dispatch<float, BFloat16, Float16>(task.dtype, [&]<class T>() {
    task.cell == Cell::kGru
        ? LaunchSteps<Form<Loop, T, Cell::kGru>>(task, blobs, weight, counters)
        : LaunchSteps<Form<Loop, T, Cell::kLstm>>(task, blobs, weight, counters);
  });
}

}  // namespace

bool Recurrence::Fits(Device& device) const {
  // Beyond this, cuBLASLt's 16-bit GEMMs are faster, although they take a launch for each time
  // step.
  constexpr int64_t kMostGatesIn16Bits = 1536;
  if (!IsFullPrecision(dtype) && GatesOf(cell) * hidden > kMostGatesIn16Bits) return false;
  const GpuSpec& card = SpecOf(device);
  return card.has_ampere_kernels() && card.has_cooperative_launch && dtype != DType::kFloat64 &&
         TilingOf(*this, card).has_value();
}

BlobSpec Recurrence::ScratchSpec() const {
  return {{CeilDiv(rows, kBlock / kWide), kCounterStride}, DType::kInt32};
}

void Recurrence::Run(const CellBlobs& blobs, const Blob& weight, const Blob& scratch) const {
  RunSteps<plain::CellStep>(*this, blobs, weight, scratch);
}

void Recurrence::RunGradient(const CellBlobs& blobs, const Blob& weight,
                             const Blob& scratch) const {
  RunSteps<plain::CellStepGradient>(*this, blobs, weight, scratch);
}

}  // namespace lamina::cuda
