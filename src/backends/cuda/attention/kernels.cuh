// Attention in tiles, with an online softmax, as in FlashAttention-2 (Dao, 2023). The backward pass
// is two kernels, one that keeps queries and one that keeps keys. They compute the scores twice,
// but each sum belongs to one warp, so there are no atomics and the result is repeatable.
#pragma once

#include <array>
#include <numbers>

#include "backends/cuda/attention/products.cuh"
#include "ops/attention.h"

namespace lamina::cuda::attention {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;

template <class T>
struct Arguments {
  explicit Arguments(const AttentionTask& task)
      : shape(task.shape),
        dropout(task.dropout),
        scale(static_cast<float>(shape.scale)),
        kept_factor(static_cast<float>(dropout.factor())),
        q(task.q, shape.width),
        k(task.k, shape.width),
        v(task.v, shape.width),
        y({task.y}, shape.width),
        lengths(DataOrNull<int32_t>(task.lengths)),
        log_sums(task.log_sums.data<float>()),
        deltas(DataOrNull<float>(task.deltas)) {
    if (task.dy.empty()) return;
    dy = {{task.dy}, shape.width};
    dq = {task.dq, shape.width};
    dk = {task.dk, shape.width};
    dv = {task.dv, shape.width};
  }

  __device__ int queries() const { return static_cast<int>(shape.queries); }
  __device__ int heads() const { return static_cast<int>(shape.heads); }
  __device__ int kv_heads() const { return static_cast<int>(shape.kv_heads); }
  __device__ int group() const { return heads() / kv_heads(); }
  __device__ int SeenBy(int query, int real_keys) const {
    return shape.causal ? min(query + 1, real_keys) : real_keys;
  }

  AttentionShape shape;
  AttentionDropout dropout;
  float scale, kept_factor;
  HeadsView<const T> q, k, v, dy;
  HeadsView<T> y, dq, dk, dv;
  const int32_t* lengths;
  float* log_sums;
  float* deltas;
};

// The steps [first, end) of a head.
template <class T>
__device__ Steps<T> StepsOf(const HeadsView<T>& all, int row, int head, int first, int end) {
  return {all.At(row, first, head), static_cast<int>(all.ld), end - first,
          static_cast<int>(all.width)};
}

__device__ inline float Exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// Calls `visit(j, e)` for each of a lane's sums.
template <int kFragments, class Visit>
__device__ inline void ForEach(const float (&)[kFragments][4], const Visit& visit) {
#pragma unroll
  for (int j = 0; j < kFragments; ++j) {
#pragma unroll
    for (int e = 0; e < 4; ++e) visit(j, e);
  }
}
__device__ inline int RowOf(int e) { return WarpRow() + Group() + e / 2 * 8; }
__device__ inline int ColumnOf(int j, int e) { return 8 * j + 2 * Member() + e % 2; }

// A block's shared memory: the tiles that it keeps, and two slots for pairs of streamed tiles.
template <class Products, Stage kStage>
struct Block {
  using T = typename Products::T;
  static constexpr int kThreads = kWarp * Products::Warps(kStage);
  static constexpr int kBlocksTogether = Products::Blocks(kStage);
  static constexpr int kRows = 16 * Products::Warps(kStage);
  static constexpr int kStreamed = Products::Streamed(kStage);
  using KeptTile = Tile<T, kRows, Products::kWidth>;
  using StreamedTile = Tile<T, kStreamed, Products::kWidth>;
  using Kept = typename Products::template Kept<KeptTile>;
  static constexpr int kKeptBytes = (kStage == Stage::kForward ? 1 : 2) * KeptTile::kBytes;
  static constexpr int kTileBytes = kKeptBytes + 4 * StreamedTile::kBytes;
  static constexpr int kBytes =
      Products::kAlignment - 1 + kTileBytes + 4 * kStreamed * sizeof(float);

  __device__ Block() {
    extern __shared__ __align__(128) char attention_memory[];
    memory = attention_memory;
    memory += -SharedAddress(memory) % Products::kAlignment;
  }

  __device__ KeptTile kept(int which) const { return {memory + which * KeptTile::kBytes}; }
  __device__ StreamedTile streamed(int index, int which) const {
    return {memory + kKeptBytes + (index % 2 * 2 + which) * StreamedTile::kBytes};
  }
  // A number for each step of a streamed tile.
  __device__ float* numbers(int index, int which) const {
    return reinterpret_cast<float*>(memory + kTileBytes) + (index % 2 * 2 + which) * kStreamed;
  }
  // The first of the rows that take part in the same products as this warp's.
  __device__ static int FirstRowTogether() {
    return __shfl_sync(kAllLanes, WarpRow(), 0) / Products::kRowsTogether * Products::kRowsTogether;
  }

  // Waits until all that the block has fetched can be read.
  __device__ static void Arrive() {
    AwaitCopies();
    Products::Publish();
    __syncthreads();
  }
  // Works on each of `count` slots' tiles while the next are fetched. The first have arrived.
  template <class Fetch, class Work>
  __device__ static void Stream(int count, const Fetch& fetch, const Work& work) {
#pragma unroll 1
    for (int index = 0; index < count; ++index) {
      if (index + 1 < count) fetch(index + 1);
      work(index);
      if (index + 1 < count) Arrive();
    }
  }

  char* memory;
};

// A block that keeps queries, and streams the keys and the values that they see.
template <class Products, Stage kStage>
struct QueryBlock : Block<Products, kStage> {
  using Base = Block<Products, kStage>;
  using Base::kRows, Base::kStreamed, Base::kThreads;

  // A head's blocks run together, to share its keys in the cache. Its longest starts first.
  __device__ explicit QueryBlock(const Arguments<typename Base::T>& arguments) : a(arguments) {
    const int blocks = (a.queries() + kRows - 1) / kRows;
    first = (blocks - 1 - blockIdx.x % blocks) * kRows;
    head = blockIdx.x / blocks % a.heads();
    row = blockIdx.x / blocks / a.heads();
    real_keys = static_cast<int>(a.shape.RealKeys(a.lengths, row));
    const int together = first + Base::FirstRowTogether();
    seen_by_all = a.SeenBy(together, real_keys);
    seen_by_any =
        together < a.queries() ? a.SeenBy(together + Products::kRowsTogether - 1, real_keys) : 0;
    keys = StepsOf(a.k, row, head / a.group(), 0, real_keys);
    values = StepsOf(a.v, row, head / a.group(), 0, real_keys);
  }

  template <class T>
  __device__ Steps<T> Queries(const HeadsView<T>& all) const {
    return StepsOf(all, row, head, first, a.queries());
  }
  // Where the lane's row of sum e lies in log_sums.
  __device__ int64_t IndexOf(int e) const {
    return (int64_t{row} * a.heads() + head) * a.queries() + first + RowOf(e);
  }
  __device__ bool IsQuery(int e) const { return first + RowOf(e) < a.queries(); }

  __device__ void FetchKeys(int index) const {
    const auto from = [&](Steps<const typename Base::T> steps) {
      steps.first += int64_t{index * kStreamed} * steps.ld;
      steps.count -= index * kStreamed;
      return steps;
    };
    this->streamed(index, 0).template Fetch<kThreads>(from(keys));
    this->streamed(index, 1).template Fetch<kThreads>(from(values));
  }
  // Calls `work(index)` for each tile of keys that some of the warp's queries see.
  template <class Work>
  __device__ void ForKeys(const Work& work) const {
    Base::Stream((a.SeenBy(first + kRows - 1, real_keys) + kStreamed - 1) / kStreamed,
                 [&](int index) { FetchKeys(index); },
                 [&](int index) {
                   if (index * kStreamed < seen_by_any) work(index);
                 });
  }
  __device__ void MaskUnseen(Sums<kStreamed>& scores, int index) const {
    if ((index + 1) * kStreamed <= seen_by_all) return;
    ForEach(scores, [&](int j, int e) {
      if (ColumnOf(j, e) >= a.SeenBy(first + RowOf(e), real_keys) - index * kStreamed)
        scores[j][e] = -INFINITY;
    });
  }
  __device__ void Drop(Sums<kStreamed>& sums, const AttentionMask& mask, int index) const {
    ForEach(sums, [&](int j, int e) {
      sums[j][e] *=
          mask.Keeps(first + RowOf(e), index * kStreamed + ColumnOf(j, e)) ? a.kept_factor : 0;
    });
  }

  const Arguments<typename Base::T>& a;
  int row, head, first, real_keys;
  int seen_by_all, seen_by_any;  // Of the rows that take part in the warp's products.
  Steps<const typename Base::T> keys, values;
};

#define LAMINA_ATTENTION_KERNEL(stage)                                  \
  template <class Products, bool kDrops>                                \
  __global__ void __launch_bounds__((Block<Products, stage>::kThreads), \
                                    (Block<Products, stage>::kBlocksTogether))

LAMINA_ATTENTION_KERNEL(Stage::kForward)
ForwardKernel(DependentLaunch dependency,
              const __grid_constant__ Arguments<typename Products::T> a) {
  using Own = QueryBlock<Products, Stage::kForward>;
  dependency.Await();
  const Own block(a);
  block.kept(0).template Fetch<Own::kThreads>(block.Queries(a.q));
  block.FetchKeys(0);
  const AttentionMask mask =
      kDrops ? a.dropout.MaskOf(block.row, block.head, a.heads()) : AttentionMask();
  Own::Arrive();
  const typename Own::Kept q(block.kept(0));

  const float to_exponent = a.scale * kLog2E;
  float largest[2] = {-INFINITY, -INFINITY};  // For the lane's two rows.
  float total[2] = {};
  Sums<Products::kWidth> y = {};
  block.ForKeys([&](int index) {
    Sums<Own::kStreamed> scores;
    Products::Scores(scores, q, block.streamed(index, 0));
    Products::Await(scores);
    block.MaskUnseen(scores, index);
    float shrink[2] = {largest[0], largest[1]};
    ForEach(scores, [&](int j, int e) { largest[e / 2] = fmaxf(largest[e / 2], scores[j][e]); });
    for (int r = 0; r < 2; ++r) {
      largest[r] = WarpAll(largest[r], Larger(), 4);
      shrink[r] = Exp2((shrink[r] - largest[r]) * to_exponent);
      total[r] *= shrink[r];
    }
    ForEach(y, [&](int j, int e) { y[j][e] *= shrink[e / 2]; });
    ForEach(scores, [&](int j, int e) {
      scores[j][e] = Exp2(fmaf(scores[j][e], to_exponent, -largest[e / 2] * to_exponent));
      total[e / 2] += scores[j][e];
    });
    if (kDrops) block.Drop(scores, mask, index);
    Products::Weigh(y, scores, block.streamed(index, 1));
    Products::Await(y);
  });

  for (int r = 0; r < 2; ++r) {
    total[r] = WarpAll(total[r], Plus(), 4);
    const bool sees = block.real_keys > 0;
    if (Member() == 0 && block.IsQuery(2 * r))
      a.log_sums[block.IndexOf(2 * r)] = sees ? largest[r] * a.scale + logf(total[r]) : 0;
    total[r] = sees ? 1 / total[r] : 0;
  }
  ForEach(y, [&](int j, int e) { y[j][e] *= total[e / 2]; });
  block.kept(0).Store(y, block.Queries(a.y));
}

// The dot product of the same step of two heads, by a group of four lanes.
template <int kWidth, class T>
__device__ float DotOfStep(const Steps<T>& one, const Steps<const T>& other, int step) {
  constexpr int kSize = Words<T>::kSize;
  const T* x = one.first + step * one.ld;
  const T* y = other.first + step * other.ld;
  const int width = step < one.count ? one.width : 0;
  float sum = 0;
  if (one.width % kSize == 0) {
    ForLoaded<kWidth / kSize / 4>(
        Member() * kSize, width, 4 * kSize,
        [&](int i) {
          return std::array{Words<T>::Load(x + i), Words<T>::Load(y + i)};
        },
        [&](int, const auto& both) {
#pragma unroll
          for (int e = 0; e < kSize; ++e) sum += both[0][e] * both[1][e];
        });
  } else {
#pragma unroll 1
    for (int i = Member(); i < width; i += 4) sum += Widen(x[i]) * Widen(y[i]);
  }
  return WarpAll(sum, Plus(), 4);
}

// It also writes the deltas, which the keys' kernel reads.
LAMINA_ATTENTION_KERNEL(Stage::kQueryGradient)
QueryGradientKernel(DependentLaunch dependency,
                    const __grid_constant__ Arguments<typename Products::T> a) {
  using Own = QueryBlock<Products, Stage::kQueryGradient>;
  dependency.Await();
  const Own block(a);
  block.kept(0).template Fetch<Own::kThreads>(block.Queries(a.q));
  block.kept(1).template Fetch<Own::kThreads>(block.Queries(a.dy));
  block.FetchKeys(0);
  const AttentionMask mask =
      kDrops ? a.dropout.MaskOf(block.row, block.head, a.heads()) : AttentionMask();
  float log_sum[2], delta[2];
  for (int r = 0; r < 2; ++r) {
    log_sum[r] = block.IsQuery(2 * r) ? a.log_sums[block.IndexOf(2 * r)] : 0;
    delta[r] = DotOfStep<Products::kWidth>(block.Queries(a.y), block.Queries(a.dy), RowOf(2 * r));
  }
  for (int r = 0; r < 2; ++r) {
    log_sum[r] *= kLog2E;
    if (Member() == 0 && block.IsQuery(2 * r)) a.deltas[block.IndexOf(2 * r)] = delta[r];
  }
  Own::Arrive();
  const typename Own::Kept q(block.kept(0)), dy(block.kept(1));

  const float to_exponent = a.scale * kLog2E;
  Sums<Products::kWidth> dq = {};
  block.ForKeys([&](int index) {
    Sums<Own::kStreamed> scores, grads;
    Products::Scores(scores, q, block.streamed(index, 0));
    Products::Scores(grads, dy, block.streamed(index, 1));
    Products::Await(scores, grads);
    block.MaskUnseen(scores, index);
    if (kDrops) block.Drop(grads, mask, index);
    ForEach(scores, [&](int j, int e) {
      const float weight = Exp2(fmaf(scores[j][e], to_exponent, -log_sum[e / 2]));
      grads[j][e] = weight * (grads[j][e] - delta[e / 2]);
    });
    Products::Weigh(dq, grads, block.streamed(index, 0));
    Products::Await(dq);
  });
  ForEach(dq, [&](int j, int e) { dq[j][e] *= a.scale; });
  block.kept(0).Store(dq, block.Queries(a.dq));
}

// A block keeps keys and values, and streams the queries of every head that reads them. Its scores
// are thus transposed. A query beyond the last is zeros, and so adds nothing.
LAMINA_ATTENTION_KERNEL(Stage::kKeyGradient)
KeyGradientKernel(DependentLaunch dependency,
                  const __grid_constant__ Arguments<typename Products::T> a) {
  using Own = Block<Products, Stage::kKeyGradient>;
  constexpr int kStreamed = Own::kStreamed;
  dependency.Await();
  const Own block;
  const int keys = static_cast<int>(a.shape.keys);
  const int blocks = (keys + Own::kRows - 1) / Own::kRows;
  const int first = blockIdx.x % blocks * Own::kRows;
  const int kv_head = blockIdx.x / blocks % a.kv_heads();
  const int row = blockIdx.x / blocks / a.kv_heads();
  const int real_keys = static_cast<int>(a.shape.RealKeys(a.lengths, row));
  const int first_query = a.shape.causal ? first / kStreamed * kStreamed : 0;
  const int tiles = first < real_keys ? (a.queries() - first_query + kStreamed - 1) / kStreamed : 0;

  // The head and the first query of each tile in turn.
  struct Cursor {
    int head, query;
  };
  const auto advance = [&](Cursor& at) {
    const Cursor now = at;
    at.query += kStreamed;
    if (at.query >= a.queries()) at = {at.head + 1, first_query};
    return now;
  };
  Cursor fetched{kv_head * a.group(), first_query};
  Cursor reached = fetched;
  const auto queries = StepsOf(a.q, row, 0, 0, a.queries());
  const auto output_grads = StepsOf(a.dy, row, 0, 0, a.queries());
  const float* numbers = (threadIdx.x < kStreamed ? a.log_sums : a.deltas) +
                         int64_t{row} * a.heads() * a.queries() + threadIdx.x % kStreamed;
  const auto fetch = [&](int index) {
    const auto [head, query] = advance(fetched);
    const auto from = [&](Steps<const typename Own::T> steps) {
      steps.first += int64_t{query} * steps.ld + head * steps.width;
      steps.count -= query;
      return steps;
    };
    block.streamed(index, 0).template Fetch<Own::kThreads>(from(queries));
    block.streamed(index, 1).template Fetch<Own::kThreads>(from(output_grads));
    static_assert(2 * kStreamed <= Own::kThreads);
    if (threadIdx.x >= 2 * kStreamed) return;
    CopyOrZero<4>(block.numbers(index, 0) + threadIdx.x,
                  numbers + int64_t{head} * a.queries() + query,
                  query + static_cast<int>(threadIdx.x % kStreamed) < a.queries());
  };
  block.kept(0).template Fetch<Own::kThreads>(StepsOf(a.k, row, kv_head, first, real_keys));
  block.kept(1).template Fetch<Own::kThreads>(StepsOf(a.v, row, kv_head, first, real_keys));
  fetch(0);
  Own::Arrive();
  const typename Own::Kept k(block.kept(0)), v(block.kept(1));

  const float to_exponent = a.scale * kLog2E;
  const int together = first + Own::FirstRowTogether();
  Sums<Products::kWidth> dk = {}, dv = {};
  Own::Stream(tiles * a.group(), fetch, [&](int index) {
    const Cursor at = advance(reached);
    if (a.shape.causal && at.query + kStreamed <= together) return;
    const AttentionMask mask = kDrops ? a.dropout.MaskOf(row, at.head, a.heads()) : AttentionMask();
    Sums<kStreamed> weights, grads;
    Products::Scores(weights, k, block.streamed(index, 0));
    Products::Scores(grads, v, block.streamed(index, 1));
    Products::Await(weights, grads);
    if (a.shape.causal && at.query < together + Products::kRowsTogether) {
      ForEach(weights, [&](int j, int e) {
        if (ColumnOf(j, e) < first + RowOf(e) - at.query) weights[j][e] = -INFINITY;
      });
    }
    ForEach(weights, [&](int j, int e) {
      const auto number = [&](int which) {
        return Pack<float, 2>::Load(block.numbers(index, which) + ColumnOf(j, 0)).at[e % 2];
      };
      const float weight = Exp2(fmaf(weights[j][e], to_exponent, -number(0) * kLog2E));
      float kept = 1;
      if (kDrops)
        kept = mask.Keeps(at.query + ColumnOf(j, e), first + RowOf(e)) ? a.kept_factor : 0;
      weights[j][e] = weight * kept;
      grads[j][e] = weight * (kept * grads[j][e] - number(1));
    });
    Products::Weigh(dv, weights, block.streamed(index, 1));
    Products::Weigh(dk, grads, block.streamed(index, 0));
    Products::Await(dv, dk);
  });
  ForEach(dk, [&](int j, int e) {
    const bool real = first + RowOf(e) < real_keys;
    dk[j][e] = real ? dk[j][e] * a.scale : 0;
    dv[j][e] = real ? dv[j][e] : 0;
  });
  block.kept(0).Store(dk, StepsOf(a.dk, row, kv_head, first, keys));
  block.kept(1).Store(dv, StepsOf(a.dv, row, kv_head, first, keys));
}

#undef LAMINA_ATTENTION_KERNEL

template <class Products, Stage kStage, class Kernel>
void LaunchStage(Kernel plain, Kernel dropping, const AttentionTask& task) {
  using Own = Block<Products, kStage>;
  const AttentionShape& s = task.shape;
  const int64_t blocks = kStage == Stage::kKeyGradient ? s.kv_heads * CeilDiv(s.keys, Own::kRows)
                                                       : s.heads * CeilDiv(s.queries, Own::kRows);
  Launch(task.dropout.active() ? dropping : plain, task.y.device(),
         {.blocks = s.batch * blocks, .threads = Own::kThreads, .shared_bytes = Own::kBytes},
         Arguments<typename Products::T>(task));
}

template <class P>
void Run(const AttentionOp& op) {
  LaunchStage<P, Stage::kForward>(ForwardKernel<P, false>, ForwardKernel<P, true>, op.task);
}

template <class P>
void Run(const AttentionGradientOp& op) {
  LaunchStage<P, Stage::kQueryGradient>(QueryGradientKernel<P, false>, QueryGradientKernel<P, true>,
                                        op.task);
  LaunchStage<P, Stage::kKeyGradient>(KeyGradientKernel<P, false>, KeyGradientKernel<P, true>,
                                      op.task);
}

// Runs the op with the narrowest of those widths that holds a head.
template <template <int> class Products, int kWidth, int... kWider, class Op>
void RunInWidth(const Op& op) {
  if constexpr (sizeof...(kWider) > 0) {
    if (op.task.shape.width > kWidth) return RunInWidth<Products, kWider...>(op);
  }
  Run<Products<kWidth>>(op);
}

// Wider heads are left to the plain kernel.
inline bool Fits(const AttentionTask& task) {
  constexpr int64_t kMost = 1 << 23;  // So that offsets within a tile fit in an int.
  return task.shape.width <= 128 && std::max({task.shape.queries, task.shape.keys, task.q.ld(),
                                              task.k.ld(), task.v.ld()}) < kMost;
}

}  // namespace lamina::cuda::attention
