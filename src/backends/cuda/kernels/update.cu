// The optimizer's kernel. Each block updates one chunk, and one extra block checks that the metrics
// are finite.
#include "backends/cuda/kernels/non_finite_check.cuh"
#include "ops/loss_scale.h"
#include "ops/update.h"

namespace lamina::cuda {
namespace {

constexpr int kPerThread = UpdateChunk::kLength / kBlock;
static_assert(UpdateTask::kNormParts == kBlock);

template <class T>
struct Arguments {
  UpdateRule rule;
  const UpdateChunk* chunks;
  int64_t num_chunks;
  T* values;
  const T* grads;
  uint16_t* half_copy;
  LossScale* loss_scale;  // If it is set, the 16-bit weight copy is fp16, and otherwise bf16.
  T* first;
  T* second;
  double* norm_parts;
  NonFiniteCheck non_finite;

  __device__ double scale() const { return loss_scale != nullptr ? loss_scale->scale : 1; }
  // The gradients' sum of squares, computed by a whole block. It is not finite if any gradient is
  // not.
  __device__ double SumOfSquares() const { return BlockAll(norm_parts[threadIdx.x], Plus(), 0.0); }
};

// Each row of a block's threads takes a chunk at a time, so that enough loads are in flight.
constexpr unsigned kChunksTogether = 4;

template <class T>
__global__ void __launch_bounds__(kChunksTogether* kBlock)
    SumSquaresKernel(DependentLaunch dependency, Arguments<T> a, const StepRecord* step) {
  dependency.Await();
  const int first = threadIdx.x % kBlock * kPerThread;
  double sum = 0;
  for (int64_t c = GridThread() / kBlock; c < a.num_chunks; c += GridThreads() / kBlock) {
    const UpdateChunk chunk = a.chunks[c];
    if (first >= chunk.count) continue;
    const auto raw = Pack<T, kPerThread>::Load(a.grads + chunk.offset + first);
    const ElementUpdate<T> update(a.rule, chunk, *step, 1, a.scale());
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      if (first + i >= chunk.count) continue;
      // Clamping must not hide an overflow.
      const double g = update.Prepare(raw.at[i]) + (a.loss_scale != nullptr ? raw.at[i] * 0 : 0);
      sum += g * g;
    }
  }
  sum = BlockAll(sum, Plus(), 0.0);
  if (threadIdx.x == 0) a.norm_parts[blockIdx.x] = sum;
}

// Returns 0, or NaN if anything is no longer finite. A param's slice is padded to whole packs.
template <UpdateRule::Kind kKind, class T>
__device__ T UpdateChunkPart(const Arguments<T>& a, const StepRecord& step) {
  using Part = Pack<T, kPerThread>;
  constexpr int kStates = UpdateRule::StateCount(kKind);
  const UpdateChunk chunk = a.chunks[blockIdx.x];
  const int first = threadIdx.x * kPerThread;
  const bool inside = first < chunk.count;
  const int64_t at = chunk.offset + first;
  const Part g = inside ? Part::Load(a.grads + at) : Part{};
  Part w = inside ? Part::Load(a.values + at) : Part{};
  Part h = inside && kStates > 0 ? Part::Load(a.first + at) : Part{};
  Part u = inside && kStates > 1 ? Part::Load(a.second + at) : Part{};
  double clip = 1;
  if (a.rule.clip_norm > 0 || a.loss_scale != nullptr) {
    const double squares = a.SumOfSquares();
    if (a.loss_scale != nullptr && !isfinite(squares)) return 0;
    if (a.rule.clip_norm > 0) clip = ClipFactor(a.rule.clip_norm, squares);
  }
  if (!inside) return 0;
  const ElementUpdate<T> update(a.rule, chunk, step, clip, a.scale());
  T check = 0;
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (first + i < chunk.count)
      check += update.template Apply<kKind>(g.at[i], w.at[i], h.at[i], u.at[i]);
  }
  w.Store(a.values + at);
  if (a.half_copy != nullptr) {
    Pack<uint16_t, kPerThread> narrow;
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      narrow.at[i] =
          a.loss_scale != nullptr ? Narrow<Float16>(w.at[i]).bits : Narrow<BFloat16>(w.at[i]).bits;
    }
    narrow.Store(a.half_copy + at);
  }
  if constexpr (kStates > 0) h.Store(a.first + at);
  if constexpr (kStates > 1) u.Store(a.second + at);
  return check;
}

template <UpdateRule::Kind kKind, class T>
__global__ void __launch_bounds__(kBlock)
    ApplyRuleKernel(DependentLaunch dependency, Arguments<T> a, const StepRecord* step) {
  dependency.Await();
  T check = 0;
  if (blockIdx.x < a.num_chunks) {
    check = UpdateChunkPart<kKind>(a, *step);
  } else {
    check = a.non_finite.CheckMetrics();
  }
  if (check != 0) a.non_finite.FlagBad(*step);
}

template <class T>
__global__ void AdvanceScaleKernel(DependentLaunch dependency, Arguments<T> a,
                                   const StepRecord* step) {
  dependency.Await();
  const bool overflowed = !isfinite(a.SumOfSquares());
  if (threadIdx.x == 0 && !a.loss_scale->Advance(overflowed)) a.non_finite.FlagBad(*step);
}

void Update(const UpdateOp& op) {
  const UpdateTask& task = op.task;
  Device& device = task.values.device();
  DispatchFullPrecision(task.values.dtype(), [&]<class T>() {
    const Arguments<T> arguments{
        task.rule,
        static_cast<const UpdateChunk*>(task.chunks.raw()),
        task.num_chunks(),
        task.values.data<T>(),
        task.grads.data<T>(),
        task.half_copy.empty() ? nullptr : static_cast<uint16_t*>(task.half_copy.raw()),
        static_cast<LossScale*>(task.loss_scale.raw()),
        task.state<T>(0),
        task.state<T>(1),
        task.norm_parts.data<double>(),
        NonFiniteCheck(task)};
    if (task.rule.clip_norm > 0 || !task.loss_scale.empty()) {
      Launch(SumSquaresKernel<T>, device, {UpdateTask::kNormParts, kChunksTogether * kBlock},
             arguments, op.step);
    }
    DispatchRule(task.rule.kind, [&]<UpdateRule::Kind kKind>() {
      Launch(ApplyRuleKernel<kKind, T>, device, {task.num_chunks() + 1}, arguments, op.step);
    });
    if (!task.loss_scale.empty()) Launch(AdvanceScaleKernel<T>, device, {1}, arguments, op.step);
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() { AddKernel(kCudaKernel, Update); }

}  // namespace lamina::cuda
