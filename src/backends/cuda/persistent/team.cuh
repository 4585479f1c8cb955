// The loop of the persistent kernel, in which a team of blocks runs its member's steps.
#pragma once

#include "backends/cuda/persistent/copies.cuh"
#include "backends/cuda/persistent/expression.cuh"
#include "backends/cuda/persistent/gemm.cuh"
#include "backends/cuda/persistent/norms.cuh"
#include "backends/cuda/persistent/reductions.cuh"
#include "backends/cuda/persistent/softmax.cuh"
#include "persistent/launcher.h"

namespace lamina::cuda::persistent {

struct Arguments {
  Launcher::Work work;
  bool is_cluster;
};

// The block's place in its team.
template <class F>
struct Teammate {
  __device__ static Teammate& Own() {
    __shared__ Teammate own;
    return own;
  }

  __device__ int size() const { return F::kShared ? 1 : blocks; }
  __device__ int first_thread() const { return block * blockDim.x + threadIdx.x; }
  __device__ int threads() const { return size() * blockDim.x; }

  __device__ void Sync() {
    if (size() == 1) return __syncthreads();
    if (counter == nullptr) return SyncCluster();
    SyncAtCounter(counter, blocks, arrivals);
  }

  int blocks, block;
  uint32_t* counter;  // Null in a cluster.
  uint32_t arrivals;
};

__device__ inline void CopyToShared(void* to, const void* from, int bytes) {
  for (int i = threadIdx.x; i < bytes / 16; i += blockDim.x)
    static_cast<float4*>(to)[i] = static_cast<const float4*>(from)[i];
  __syncthreads();
}

// Between the flat buffers and the workspace, with their optimizer state.
template <class F>
__device__ __noinline__ void CopyParams(bool inwards) {
  const F frame = F::Current();
  const Teammate<F>& team = Teammate<F>::Own();
  const Member& member = OwnMember();
  for (int p = 0; p < member.param_count; ++p) {
    const ParamCopy param = member.params[p];
    if (!inwards && !param.changes) continue;
    const int states = param.state < 0 ? 0 : UpdateRule::StateCount(member.rule.kind);
    for (int plane = 0; plane <= states; ++plane) {
      float* flat =
          plane == 0 ? param.values
                     : (plane == 1 ? member.first_state : member.second_state) + param.chunk.offset;
      const Matrix padded{
          plane == 0 ? param.matrix.offset : param.state + (plane - 1) * param.state_stride,
          param.matrix.stride};
      for (int row = team.first_thread() / kWarp; row < param.rows; row += team.threads() / kWarp) {
        float* own = flat + row * param.width;
        const auto place = [&](int column) {
          const int offset = F::Offset(padded, row, column);
          return plane == 0 ? frame.At(offset) : frame.InGlobal(offset);
        };
        if (inwards) {
          ForLoaded<4>(
              Lane(), param.width, kWarp, [&](int column) { return own[column]; },
              [&](int column, float value) { *place(column) = value; });
        } else {
          ForLoaded<4>(
              Lane(), param.width, kWarp, [&](int column) { return *place(column); },
              [&](int column, float value) { own[column] = value; });
        }
      }
    }
  }
}

// Fills in the Lookahead from this step on.
template <class F>
__device__ __noinline__ void LookAhead() {
  const F frame = F::Current();
  const int first_thread = Teammate<F>::Own().first_thread();
  const int threads = Teammate<F>::Own().threads();
  const Member& member = OwnMember();
  const int steps = member.lookahead.steps;
  int* data_rows = reinterpret_cast<int*>(frame.At(member.lookahead.rows));
  for (int i = first_thread; i < steps * BatchSize(); i += threads) {
    const StepInfo step = member.batches.At(frame.step() + i / BatchSize());
    data_rows[i] = static_cast<int>(member.order.RowOf(step, i % BatchSize()));
  }
  if (member.rates == nullptr) return;
  for (int i = threads - 1 - first_thread; i < steps * member.param_count; i += threads) {
    const int ahead = i / member.param_count;
    const int64_t step = frame.step() + ahead;
    if (step >= member.end) break;
    const int param = i % member.param_count;
    const StepRecord record = member.rule.Describe(
        {}, std::max<int64_t>(step - member.first_update, 0) + 1, member.rates[frame.done + ahead]);
    *UpdateOf(frame, ahead, param) = {member.rule, member.params[param].chunk, record, 1};
  }
}

// Each kind is a function of its own, so that the compiler keeps nothing of one in registers during
// another.
template <class F, void (*kRun)(const F&, const Instruction&, const Task&)>
__device__ __noinline__ void Call(const Task& task) {
  __builtin_assume(__isShared(&task));
  kRun(F(F::Current()), F::Code()[task.instruction], Task(task));
}

template <class F>
__device__ inline void RunOther(Instruction::Kind kind, const Task& task) {
  using enum Instruction::Kind;
  switch (kind) {
    case kGather:
      return Call<F, RunGather>(task);
    case kAdd:
      return Call<F, RunAdd>(task);
    case kPlace:
      return Call<F, RunPlace>(task);
    case kSumRows:
      return Call<F, RunSumRows>(task);
    case kBatchNorm:
      return Call<F, RunBatchNorm>(task);
    case kBatchNormGradient:
      return Call<F, RunBatchNormGradient>(task);
    case kLayerNorm:
      return Call<F, RunLayerNorm>(task);
    case kLayerNormGradient:
      return Call<F, RunLayerNormGradient>(task);
    case kLookUp:
      return Call<F, RunLookUp>(task);
    case kSumById:
      return Call<F, RunSumById>(task);
    case kSoftmaxGradient:
      return Call<F, RunSoftmaxGradient>(task);
    case kSoftmaxScores:
      return Call<F, RunSoftmaxScores>(task);
    case kExpression:
      return Call<F, RunExpression>(task);
    case kSumSquares:
      return Call<F, RunSumSquares>(task);
    case kFindClipFactor:
      return Call<F, RunFindClipFactor>(task);
    case kForwardGemm:
    case kSourceGemm:
    case kWeightGemm:
    case kEnd:
      break;
  }
}

// The shuffle tells the compiler that all lanes take the same branches.
template <bool kTf32x3, class F>
__device__ inline void RunStep() {
  using enum Instruction::Kind;
#pragma unroll 1
  for (int place = __shfl_sync(kAllLanes, F::Current().first_task, 0);; place += sizeof(Task) / 4) {
    const Task& task = *reinterpret_cast<const Task*>(DynamicShared() + place);
    const Instruction::Kind kind = task.kind;
#pragma unroll 1
    for (int left = task.barriers; left > 0; --left) Teammate<F>::Own().Sync();
    if (kind == kForwardGemm) {
      RunGemm<kForwardGemm, kTf32x3, F>(task);
    } else if (kind == kSourceGemm) {
      RunGemm<kSourceGemm, kTf32x3, F>(task);
    } else if (kind == kWeightGemm) {
      RunGemm<kWeightGemm, kTf32x3, F>(task);
    } else if (kind == kEnd) {
      return;
    } else {
      RunOther<F>(kind, task);
    }
  }
}

// Makes the warp's frame that of the next step, or with `steps` = 0 completes that of the first.
template <class F>
__device__ inline void Advance(int steps) {
  const Member& member = OwnMember();
  F frame = F::Current();
  const auto data_rows = static_cast<int>(member.batches.rows);
  frame.done += steps;
  frame.ahead = frame.ahead + steps < member.lookahead.steps ? frame.ahead + steps : 0;
  frame.position += steps * BatchSize();
  if (frame.position >= data_rows) frame.position = 0;
  frame.rows = member.batches.wraps ? BatchSize() : min(BatchSize(), data_rows - frame.position);
  __syncwarp();
  if (Lane() == 0) F::Current() = frame;
  __syncwarp();
}

// Sets up the block's shared memory, and fills the workspace with zeros.
template <class F>
__device__ inline void Start(const Arguments& arguments) {
  const Launcher::Work& work = arguments.work;
  const int number = blockIdx.x / work.team.blocks;
  const Member& member = OwnMember();
  InitGroupBarriers();
  CopyToShared(&OwnMember(), work.members + number, sizeof(Member));
  const int block = blockIdx.x % work.team.blocks;
  const int* first_tasks = member.first_tasks + block * work.team.warps;
  const int tasks_at = kMostWarps * F::kSide * F::kSide + member.code_bytes / 4;
  const auto place = [&](int warp) {
    return tasks_at + (first_tasks[warp] - first_tasks[0]) * static_cast<int>(sizeof(Task) / 4);
  };
  const F frame{.global = member.global,
                .shared = place(work.team.warps),
                .position = static_cast<int>(member.batches.At(member.begin).position),
                .first_task = place(Warp())};
  if (Lane() == 0) F::Current() = frame;
  Teammate<F>& team = Teammate<F>::Own();
  if (threadIdx.x == 0) {
    team = {work.team.blocks, block,
            arguments.is_cluster ? nullptr : work.barriers + number * Launcher::kBarrierStride, 0};
  }
  CopyToShared(F::TileOf(kMostWarps), member.instructions, member.code_bytes);
  CopyToShared(DynamicShared() + tasks_at, member.tasks + first_tasks[0],
               4 * (frame.shared - tasks_at));
  for (int i = 4 * team.first_thread(); i < member.global_floats; i += 4 * team.threads())
    StoreFour(frame.InGlobal(i), {});
  for (int i = 4 * team.first_thread(); i < member.shared_floats; i += 4 * team.threads())
    frame.Store(i, {});
  team.Sync();
}

template <bool kShared, bool kTf32x3>
__device__ inline void RunMember(const Arguments& arguments) {
  using F = Frame<kShared>;
  Start<F>(arguments);
  CopyParams<F>(true);
  for (Advance<F>(0); F::Current().step() < OwnMember().end; Advance<F>(1)) {
    if (F::Current().ahead == 0) {
      LookAhead<F>();
      Teammate<F>::Own().Sync();
    }
    RunStep<kTf32x3, F>();
  }
  CopyParams<F>(false);
}

}  // namespace lamina::cuda::persistent
