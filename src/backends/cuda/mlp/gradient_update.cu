// The fused weight gradient and update. One kernel computes the gradients of all of a chain's
// params, a tile in each block, and applies the optimizer's update without storing them. One extra
// block checks that the metrics are finite.
#include "backends/cuda/kernels/non_finite_check.cuh"
#include "backends/cuda/mlp/tile.cuh"

namespace lamina::cuda::mlp {
namespace {

constexpr int kMostJobs = kMostParams;

// Three blocks share a multiprocessor, and leave room for the next kernel's.
template <int kSide>
using ShortTile = Tile<kSide, 3>;

// A weight's gradient is dz' x. A bias's gradient is one row, the sum of the rows of dz. That of an
// activation's param is the same sum over a product of two of the planes after dz.
struct Factors {
  Operand dz, x;
};

// A param of [rows, columns].
struct Job {
  static constexpr int16_t kWeight = -1;
  static constexpr int16_t kBias = 0;

  int stage;
  int16_t plane;  // One of those two, or the plane with the derivatives by an activation's param.
  int rows, columns;
  Divisor tiles_across;
  Target target;
};

struct Arguments {
  Factors factors[kMostStages];
  Batch batch;
  Job jobs[kMostJobs];
  unsigned first_blocks[kMostJobs + 1];  // After the last job, the total number of tiles.
  UpdateRule rule;
  float *values, *first, *second;  // The flat params and optimizer state.
  NonFiniteCheck non_finite;
};

// Up to four neighbouring elements in a row of a param.
struct Run {
  __device__ Four Load(const float* from) const {
    Four four{};
    if (count <= 0) return four;
    if (aligned) return Four::Load(from + at);
    for (int e = 0; e < 4; ++e) four.at[e] = e < count ? from[at + e] : 0;
    return four;
  }
  __device__ void Prefetch(const float* from) const {
    if (count > 0) asm volatile("prefetch.global.L2 [%0];" ::"l"(from + at));
  }
  __device__ void Store(const Four& four, float* to) const {
    if (aligned) return four.Store(to + at);
    for (int e = 0; e < 4; ++e) {
      if (e < count) to[at + e] = four.at[e];
    }
  }

  int at, count;
  bool aligned;
};

// The tile's first row of threads gets the sums of its columns.
template <int kSide>
__device__ Four SumOfColumns(const Matrix& dz, int left, float* shared) {
  const int column = left + threadIdx.x % kSide;
  float sum = 0;
  ForLoaded<16>(
      threadIdx.x / kSide, column < dz.columns ? dz.rows : 0, kBlock / kSide,
      [&](int row) { return dz.data[row * dz.ld + column]; },
      [&](int, float value) { sum += value; });
  shared[threadIdx.x] = sum;
  __syncthreads();
  Four sums{};
  for (int part = 0; part < kBlock; part += kSide) {
    for (int e = 0; e < 4; ++e) sums.at[e] += shared[part + ShortTile<kSide>::Column() + e];
  }
  return sums;
}

// The same for an activation's param. If that is one number, all columns add to the first sum.
template <int kSide>
__device__ __noinline__ Four SumOfProducts(const Matrix& dz, const Job& job, int left,
                                           float* shared) {
  constexpr int kAcross = kSide / 4;
  const float* dy = dz.data + dz.rows * dz.ld;
  const float* derivatives = dz.data + job.plane * dz.rows * dz.ld;
  const bool whole = job.columns == 1;
  const int across = whole ? dz.ld / 4 : min(kAcross, (dz.ld - left) / 4);
  // Unless it takes all columns, a thread keeps to the same four.
  const int width = whole ? across : kAcross;
  Four sums{};
#pragma unroll 8
  for (int i = threadIdx.x; i < dz.rows * width; i += kBlock) {
    const int column = left + 4 * min(i % width, across - 1);
    const int at = whole ? 4 * i : i / kAcross * dz.ld + column;
    const Four a = Four::Load(dy + at);
    const Four b = Four::Load(derivatives + at);
    for (int e = 0; e < 4; ++e) sums.at[e] += column + e < dz.columns ? a.at[e] * b.at[e] : 0;
  }
  if (whole) {
    const float own = sums.at[0] + sums.at[1] + sums.at[2] + sums.at[3];
    return {BlockAll(own, Plus(), 0.0F)};
  }
  sums.Store(shared + 4 * threadIdx.x);
  __syncthreads();
  sums = {};
  for (int part = 0; part < 4 * kBlock; part += kSide) {
    for (int e = 0; e < 4; ++e) sums.at[e] += shared[part + ShortTile<kSide>::Column() + e];
  }
  return sums;
}

template <int kSide, UpdateRule::Kind kKind>
__global__ void __launch_bounds__(kBlock, 3)
    GradientUpdateKernel(DependentLaunch dependency, const __grid_constant__ Arguments a) {
  using T = ShortTile<kSide>;
  constexpr int kStates = UpdateRule::StateCount(kKind);
  const StepRecord& step = *a.batch.step;
  if (blockIdx.x == a.first_blocks[kMostJobs]) {
    dependency.Await();
    if (a.non_finite.CheckMetrics() != 0) a.non_finite.FlagBad(step);
    return;
  }
  int j = 0;
  for (int other = 1; other < kMostJobs; ++other) j += blockIdx.x >= a.first_blocks[other];
  const Job& job = a.jobs[j];
  const int top = (blockIdx.x - a.first_blocks[j]) / job.tiles_across * kSide;
  const int left = (blockIdx.x - a.first_blocks[j]) % job.tiles_across * kSide;
  const auto run = [&](int i) {
    const int row = top + T::Row(i);
    const int column = left + T::Column();
    return Run{row * job.columns + column, row < job.rows ? job.columns - column : 0,
               job.columns % 4 == 0};
  };
  const bool updates = job.target.gradient == nullptr;
  const int64_t offset = job.target.chunk.offset;
  float* const state[] = {a.values + offset, a.first + offset, a.second + offset};
  // The weights and the optimizer state would not fit in registers beside the accumulators. A small
  // tile prefetches them into shared memory, and a large one into the L2 cache.
  constexpr bool kHolds = T::kFours == 1;
  __shared__ Four held[kHolds ? 1 + kStates : 1][kHolds ? kBlock : 1];
#pragma unroll
  for (int s = 0; s <= kStates && updates; ++s) {
    if constexpr (kHolds) held[s][threadIdx.x] = run(0).Load(state[s]);
    for (int i = 0; i < T::kFours && !kHolds; ++i) run(i).Prefetch(state[s]);
  }
  __shared__ Four room[sizeof(ElementUpdate<float>) / sizeof(Four)];
  auto* update = reinterpret_cast<ElementUpdate<float>*>(room);
  if (threadIdx.x == kBlock - 1) *update = {a.rule, job.target.chunk, step, 1};
  float* shared = SharedFloats();
  const T tile(shared);
  const auto& [dz, x] = a.factors[job.stage];

  Four column_sums{};
  if (job.plane != Job::kWeight) {
    dependency.Await();
    column_sums = job.plane == Job::kBias ? SumOfColumns<kSide>(dz.matrix, left, shared)
                                          : SumOfProducts<kSide>(dz.matrix, job, left, shared);
  } else {
    tile.template Multiply<Major::kMN, Major::kMN>(
        dz, x, top, left, 0, T::Steps(a.batch.rows), kSide == 32 && a.batch.tf32x3,
        [&] { dependency.Await(); }, [] {});
  }
  Four own[T::kFours][3] = {};  // The weights and their optimizer state.
#pragma unroll
  for (int i = 0; i < T::kFours && updates; ++i) {
    for (int s = 0; s <= kStates; ++s)
      own[i][s] = kHolds ? held[s][threadIdx.x] : run(i).Load(state[s]);
  }
  float check = 0;
#pragma unroll
  for (int i = 0; i < T::kFours; ++i) {
    if (run(i).count <= 0) break;
    const Four g = job.plane != Job::kWeight ? column_sums : tile.Sum(i);
    if (!updates) {
      run(i).Store(g, job.target.gradient);
      continue;
    }
    auto& [w, h, u] = own[i];
    for (int e = 0; e < 4; ++e) {
      const float zero = update->template Apply<kKind>(g.at[e], w.at[e], h.at[e], u.at[e]);
      if (e < run(i).count) check += zero;
    }
    for (int s = 0; s <= kStates; ++s) run(i).Store(own[i][s], state[s]);
  }
  if (check != 0) a.non_finite.FlagBad(step);
}

void Adopt(const UpdateTask& update, Arguments& a) {
  a.rule = update.rule;
  a.values = update.values.data<float>();
  a.first = update.state<float>(0);
  a.second = update.state<float>(1);
  a.non_finite = NonFiniteCheck(update);
}

template <int kSide>
void LaunchGradientUpdate(const Batch& batch, std::span<const Stage> stages,
                          std::span<const Target> targets, const UpdateTask* update) {
  Arguments a{};
  a.batch = batch;
  if (update != nullptr) Adopt(*update, a);
  int count = 0;
  unsigned tiles = 0;
  const auto add = [&](int stage, int16_t plane, int rows, int columns, const float* param) {
    const int64_t across = CeilDiv(columns, kSide);
    Target target = targets[count];
    if (target.gradient == nullptr) target.chunk.offset = param - a.values;
    a.jobs[count++] = {stage, plane, rows, columns, Divisor(across), target};
    tiles += CeilDiv(rows, kSide) * across;
    std::fill(a.first_blocks + count, std::end(a.first_blocks), tiles);
  };
  using T = ShortTile<kSide>;
  for (int s = 0; s < std::ssize(stages); ++s) {
    const Stage& stage = stages[s];
    const auto describe = T::template Describe<Major::kMN>;
    a.factors[s] = {describe(*batch.device, {stage.dz, stage.dz_ld(), batch.rows, stage.out}),
                    describe(*batch.device, {stage.x, stage.in, batch.rows, stage.in})};
    add(s, Job::kWeight, stage.out, stage.in, stage.weight);
    if (stage.bias != nullptr) add(s, Job::kBias, 1, stage.out, stage.bias);
    for (int p = 0; p < stage.formula.param_count; ++p)
      add(s, static_cast<int16_t>(2 + p), 1, stage.formula.param_sizes[p], stage.formula.params[p]);
  }
  const Grid grid{tiles + (update != nullptr ? 1 : 0), kBlock, 1,
                  4 * T::Floats(T::Steps(batch.rows))};
  DispatchRule(a.rule.kind, [&]<UpdateRule::Kind kKind>() {
    Launch(GradientUpdateKernel<kSide, kKind>, *batch.device, grid, a);
  });
}

}  // namespace

void GradientsAndUpdate(const Batch& batch, std::span<const Stage> stages,
                        std::span<const Target> targets, const UpdateTask* update) {
  int64_t small_tiles = 0;
  for (const Stage& stage : stages) small_tiles += CeilDiv(stage.in, 32) * CeilDiv(stage.out, 32);
  // 3xTF32 leaves too few registers for a large tile.
  DispatchSide(!batch.tf32x3 && small_tiles > 6 * SpecOf(*batch.device).multiprocessors,
               [&]<int kSide>() { LaunchGradientUpdate<kSide>(batch, stages, targets, update); });
}

}  // namespace lamina::cuda::mlp
