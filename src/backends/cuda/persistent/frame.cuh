// What the instructions share: the workspace, the step, and the ways in which lanes cover a matrix.
#pragma once

#include "backends/cuda/persistent/primitives.cuh"

namespace lamina::cuda::persistent {

using namespace lamina::persistent;
using Four = Pack<float, 4>;

__device__ inline int Lane() { return threadIdx.x % kWarp; }
__device__ inline int Warp() { return threadIdx.x / kWarp; }

// The block's copy of its member.
__device__ inline Member& OwnMember() {
  __shared__ float4 room[sizeof(Member) / sizeof(float4)];
  return *reinterpret_cast<Member*>(room);
}

// Returns the four values of `value(e)`.
template <class Value>
__device__ inline Four FourOf(const Value& value) {
  return {{value(0), value(1), value(2), value(3)}};
}
__device__ inline Four operator+(const Four& a, const Four& b) {
  return FourOf([&](int e) { return a.at[e] + b.at[e]; });
}
__device__ inline Four operator*(const Four& a, const Four& b) {
  return FourOf([&](int e) { return a.at[e] * b.at[e]; });
}
__device__ inline Four operator*(float a, const Four& b) {
  return FourOf([&](int e) { return a * b.at[e]; });
}
__device__ inline Four operator-(const Four& a, const Four& b) { return a + -1.0F * b; }
__device__ inline void StoreFour(float* to, const Four& four) {
  StoreVector(to, {four.at[0], four.at[1], four.at[2], four.at[3]});
}
__device__ inline Four Splat(float value) { return {{value, value, value, value}}; }
__device__ inline float SumOf(const Four& four) {
  return (four.at[0] + four.at[1]) + (four.at[2] + four.at[3]);
}
// The first `count` values, and then `rest`.
__device__ inline Four First(int count, const Four& four, float rest = 0) {
  return FourOf([&](int e) { return e < count ? four.at[e] : rest; });
}

// A block's shared memory holds a tile for each warp, the code, and perhaps the workspace.
template <bool kInSharedMemory>
struct alignas(16) Frame {
  static constexpr bool kShared = kInSharedMemory;
  static constexpr int kSide = TileSide(kShared);

  __device__ static float* TileOf(int warp) { return DynamicShared() + warp * kSide * kSide; }
  __device__ static const Instruction* Code() {
    return reinterpret_cast<const Instruction*>(TileOf(kMostWarps));
  }

  // Each warp keeps its own in shared memory, so that it takes no registers from a GEMM.
  __device__ static Frame& Current() {
    __shared__ Frame of_warps[kMostWarps];
    return of_warps[Warp()];
  }

  __device__ float* InGlobal(int offset) const {
    float* address = global + static_cast<unsigned>(offset);
    __builtin_assume(__isGlobal(address));
    return address;
  }
  __device__ float* At(int offset) const {
    return kShared ? DynamicShared() + shared + offset : InGlobal(offset);
  }
  __device__ Four Load(int offset) const { return Four::Load(At(offset)).Whole(); }
  __device__ void Store(int offset, const Four& four) const { StoreFour(At(offset), four); }
  // These are for a matrix that is no vector.
  __device__ Four Load(const Matrix& matrix, int row, int column) const {
    return Load(matrix.At(kSide, row, column));
  }
  __device__ void Store(const Matrix& matrix, int row, int column, const Four& four) const {
    Store(matrix.At(kSide, row, column), four);
  }
  __device__ float& Element(const Matrix& matrix, int row, int column) const {
    return *At(matrix.At(kSide, row, column));
  }
  // For either.
  __device__ static int Offset(const Matrix& matrix, int row, int column) {
    return matrix.is_vector() ? matrix.offset + column : matrix.At(kSide, row, column);
  }

  __device__ int64_t step() const { return OwnMember().begin + done; }
  __device__ void FlagNonFinite() const {
    // As an unsigned number, -1 is above every step.
    if (int64_t* first = OwnMember().first_bad_step; first != nullptr)
      atomicMin(reinterpret_cast<unsigned long long*>(first), step());
  }

  float* global;   // The member's part of global memory.
  int shared;      // The offset of a workspace in shared memory, in floats.
  int rows;        // The batch's real rows.
  int ahead;       // This step's place in the Lookahead.
  int done;        // The steps of this launch so far.
  int position;    // As in StepInfo.
  int first_task;  // The warp's, in shared memory.
};

__device__ inline int BatchSize() { return static_cast<int>(OwnMember().batches.batch_size); }

// Neighbouring lanes share a row, and each takes four columns at a time.
class RowLanes {
 public:
  __device__ explicit RowLanes(const Instruction& instruction)
      : log_(instruction.row_lanes), task_rows_(instruction.task_rows) {}

  __device__ int count() const { return 1 << log_; }
  __device__ int first_column() const { return 4 * (Lane() & (count() - 1)); }
  __device__ int stride() const { return 4 << log_; }
  __device__ int rows_at_once() const { return kWarp >> log_; }
  __device__ int own_row() const { return Lane() >> log_; }

  // All lanes call `visit(row, exists)` equally often. Past the end, they get the last row again.
  template <class Visit>
  __device__ void ForRows(const Task& task, int rows, const Visit& visit) const {
    const int end = min(rows, (task.number + 1) * task_rows_);
#pragma unroll 1
    for (int first = task.number * task_rows_; first < end; first += rows_at_once())
      visit(min(first + own_row(), rows - 1), first + own_row() < rows);
  }
  template <class Visit>
  __device__ void ForColumns(int width, const Visit& visit) const {
#pragma unroll 1
    for (int column = first_column(); column < width; column += stride()) visit(column);
  }
  // Combines the values of a row's lanes.
  template <class Combine = Plus>
  __device__ float Across(float value, Combine combine = {}) const {
#pragma unroll 1
    for (int distance = 1; distance < count(); distance *= 2)
      value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
    return value;
  }

 private:
  int log_;
  int task_rows_;
};

// Adds up what the warps of the task's group have for one `place`, in a fixed order. In each warp,
// one of the lanes with that place `gives` it.
template <class F>
__device__ inline Four SumOverGroup(Four sum, const Task& task, int place, bool gives) {
  if (task.split == 0) return sum;
  if (gives) sum.Store(F::TileOf(Warp()) + place);
  SyncGroup(task.split);
  sum = {};
#pragma unroll 2
  for (int part = 0; part < 1 << task.split; ++part)
    sum = sum + Four::Load(F::TileOf(Warp() - task.part + part) + place);
  SyncGroup(task.split);
  return sum;
}

// A group of warps takes a few columns, and all their rows.
template <class F>
class ColumnLanes {
 public:
  __device__ ColumnLanes(const Instruction& instruction, const Task& task)
      : lanes_(instruction), task_(task), width_(instruction.output.width) {}

  __device__ bool exists() const { return wanted_column() < width_; }
  __device__ int column() const { return exists() ? wanted_column() : 0; }
  // One lane leads each four columns.
  __device__ bool leads() const { return exists() && first_row() == 0; }

  // Calls `use(row, load(row))` for the lane's rows.
  template <class Load, class Use>
  __device__ void ForRows(int rows, const Load& load, const Use& use) const {
    ForLoaded<F::kShared ? 2 : 4>(first_row(), exists() ? rows : 0,
                                  lanes_.rows_at_once() << task_.split, load, use);
  }

  // Adds the values of all lanes that have the same columns, in a fixed order.
  __device__ Four Down(Four sum) const {
#pragma unroll 1
    for (int distance = lanes_.count(); distance < kWarp; distance *= 2)
      sum = sum + FourOf([&](int e) { return __shfl_xor_sync(kAllLanes, sum.at[e], distance); });
    return SumOverGroup<F>(sum, task_, lanes_.first_column(), lanes_.own_row() == 0);
  }

 private:
  __device__ int wanted_column() const {
    return task_.number * lanes_.stride() + lanes_.first_column();
  }
  __device__ int first_row() const { return task_.part * lanes_.rows_at_once() + lanes_.own_row(); }

  RowLanes lanes_;
  const Task& task_;
  int width_;
};

// The first lane's values count. Only one thread ever adds to a task's slot, so the order of the
// sum is fixed, and the atomic addition only saves waiting for the old value.
template <class F>
__device__ inline void AddToMetric(const F& frame, int metric, const Task& task, float sum,
                                   float count) {
  if (Lane() != 0) return;
  Metric* slot = OwnMember().metrics + metric * kMetricSlots + task.number;
  __builtin_assume(__isGlobal(slot));
  atomicAdd(&slot->sum, static_cast<double>(sum));
  atomicAdd(&slot->count, static_cast<double>(count));
  if (sum * 0 != 0) frame.FlagNonFinite();
}

}  // namespace lamina::cuda::persistent
