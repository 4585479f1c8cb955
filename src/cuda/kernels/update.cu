// One block updates one chunk. One more block watches the metrics.
#include "cuda/kernels/common.cuh"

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
  BFloat16* rounded;
  T* first;
  T* second;
  double* norm_parts;
  const double* metrics;
  int64_t num_metrics;
  int64_t* first_bad_step;
};

template <class T>
__global__ void SumSquaresKernel(Arguments<T> a, const StepRecord* step) {
  double sum = 0;
  for (int64_t c = blockIdx.x; c < a.num_chunks; c += gridDim.x) {
    const UpdateChunk chunk = a.chunks[c];
    const ElementUpdate<T> update(a.rule, chunk, *step, 1);
    for (int i = threadIdx.x; i < chunk.count; i += kBlock) {
      const double g = update.Prepare(a.grads[chunk.offset + i]);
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
  constexpr int kHistories = UpdateRule::Histories(kKind);
  const UpdateChunk chunk = a.chunks[blockIdx.x];
  double clip = 1;
  if (a.rule.clip_norm > 0) {
    clip = ClipFactor(a.rule.clip_norm, BlockAll(a.norm_parts[threadIdx.x], Plus(), 0.0));
  }
  const int first = threadIdx.x * kPerThread;
  if (first >= chunk.count) return 0;
  const int64_t at = chunk.offset + first;
  const Part g = Part::Load(a.grads + at);
  Part w = Part::Load(a.values + at);
  Part h = kHistories > 0 ? Part::Load(a.first + at) : Part{};
  Part u = kHistories > 1 ? Part::Load(a.second + at) : Part{};
  const ElementUpdate<T> update(a.rule, chunk, step, clip);
  T check = 0;
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (first + i < chunk.count)
      check += update.template Apply<kKind>(g.at[i], w.at[i], h.at[i], u.at[i]);
  }
  w.Store(a.values + at);
  if (a.rounded != nullptr) {
    Pack<BFloat16, kPerThread> narrow;
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) narrow.at[i] = Narrow<BFloat16>(w.at[i]);
    narrow.Store(a.rounded + at);
  }
  if constexpr (kHistories > 0) h.Store(a.first + at);
  if constexpr (kHistories > 1) u.Store(a.second + at);
  return check;
}

template <UpdateRule::Kind kKind, class T>
__global__ void __launch_bounds__(kBlock) ApplyRuleKernel(Arguments<T> a, const StepRecord* step) {
  T check = 0;
  if (blockIdx.x < a.num_chunks) {
    check = UpdateChunkPart<kKind>(a, *step);
  } else {
    for (int64_t i = threadIdx.x; i < a.num_metrics; i += kBlock) check += a.metrics[i] * 0;
  }
  if (check == 0) return;
  // As an unsigned number, -1 is above every step.
  atomicMin(reinterpret_cast<unsigned long long*>(a.first_bad_step), step->step);
}

}  // namespace

void Update(const UpdateTask& task, const StepRecord* step) {
  Device& device = task.values.device();
  DispatchReal(task.values.dtype(), [&]<class T>() {
    const auto history = [&](size_t i) {
      return i < task.histories.size() ? task.histories[i].data<T>() : nullptr;
    };
    const Arguments<T> arguments{task.rule,
                                 static_cast<const UpdateChunk*>(task.chunks.raw()),
                                 task.num_chunks(),
                                 task.values.data<T>(),
                                 task.grads.data<T>(),
                                 task.rounded.empty() ? nullptr : task.rounded.data<BFloat16>(),
                                 history(0),
                                 history(1),
                                 task.norm_parts.data<double>(),
                                 task.metrics.data<double>(),
                                 task.metrics.size(),
                                 task.first_bad_step.data<int64_t>()};
    if (task.rule.clip_norm > 0) {
      Launch(SumSquaresKernel<T>, device, {UpdateTask::kNormParts}, arguments, step);
    }
    DispatchRule(task.rule.kind, [&]<UpdateRule::Kind kKind>() {
      Launch(ApplyRuleKernel<kKind, T>, device, {task.num_chunks() + 1}, arguments, step);
    });
  });
}

}  // namespace lamina::cuda
