// The fused head and loss: the last stages and the loss, forward and backward, in one kernel. Each
// block takes a few rows of the batch. The weights are the left operand of the tensor cores, and
// the batch's rows are the eight columns of the right one.
#pragma once

#include "backends/cuda/kernels/class_scores.cuh"
#include "backends/cuda/mlp/stage.cuh"

namespace lamina::cuda::mlp::head {

inline constexpr int kWarps = 16;
inline constexpr int kThreads = kWarps * kWarp;
using Sums = WarpSums<1, 1>;

// A matrix in shared memory. Its width is padded with zeros to a multiple of 16 for the tensor
// cores, and its leading dimension is padded to avoid bank conflicts.
struct Held {
  __host__ __device__ int ld() const { return width + 4; }

  int offset, width;
};

// How a GEMM is split among the warps. If the result is narrow, several warps each take a slice of
// k.
struct SplitK {
  SplitK() = default;
  SplitK(int width, int depth) {
    constexpr int kLeastDepth = 64;
    while (2 * slices() * width <= 16 * kWarps && depth > slices() * kLeastDepth) ++slice_bits;
    slice_depth = static_cast<int>(RoundUp(CeilDiv(depth, slices()), 8));
  }

  __host__ __device__ int slices() const { return 1 << slice_bits; }

  int slice_bits = 0;
  int slice_depth = 0;
};

// Where a stage's matrices lie in shared memory. The backward pass overwrites its activation
// derivatives with dz.
struct Place {
  Held x, x_derivatives, weight, bias, y, derivatives;
  SplitK forward, backward;
};

struct Layout {
  explicit Layout(std::span<const Stage> stages) : count(static_cast<int>(stages.size())) {
    const auto hold = [&](int64_t rows, int width) {
      const Held held{static_cast<int>(floats), static_cast<int>(RoundUp(width, 16))};
      floats += rows * held.ld();
      return held;
    };
    for (int s = 0; s < count; ++s) {
      const auto [in, out] = std::pair(stages[s].in, stages[s].out);
      Place& place = places[s];
      place.x = s > 0 ? places[s - 1].y : hold(kHeadRows, in);
      place.x_derivatives = s > 0 ? places[s - 1].derivatives : hold(kHeadRows, in);
      place.weight = hold(RoundUp(out, 16), in);
      place.bias = hold(1, out);
      place.y = hold(kHeadRows, out);
      place.derivatives = hold(kHeadRows, out);
      place.forward = {place.y.width, place.x.width};
      place.backward = {place.x.width, place.y.width};
    }
  }

  int count;
  int64_t floats = 4 * kThreads;  // The split-K partial sums come first.
  Place places[kMostStages]{};
};

struct Arguments {
  Batch batch;
  Layout layout;
  Stage stages[kMostStages];
  SourceGradient dx;
  ClassLabels rule;
  const int32_t* labels;
  Metric* metrics[2];  // The loss and the accuracy.
};

__device__ __noinline__ inline Output OutputApart(const Stage& stage, const StepInfo& step,
                                                  int index, float z) {
  return OutputOf(stage, step, index, z);
}

// The work of one block. All its threads call these methods.
class Rows {
 public:
  __device__ explicit Rows(const Arguments& a)
      : a_(a),
        shared_(SharedFloats()),
        top_(blockIdx.x * kHeadRows),
        rows_(min(kHeadRows, a.batch.rows - top_)) {}

  __device__ void FetchParams(const Stage& stage, const Place& place) const {
    Fetch({stage.bias, stage.out, stage.bias != nullptr ? 1 : 0, stage.out}, 1, place.bias);
    Fetch({stage.weight, stage.in, stage.out, stage.in}, place.y.width, place.weight);
  }
  // The block's rows of a matrix of the batch.
  __device__ void FetchRows(const float* all, int ld, int width, Held to) const {
    Fetch({all + top_ * ld, ld, rows_, width}, kHeadRows, to);
  }

  template <bool kFormulas>
  __device__ void Forward(const Stage& stage, const Place& place) const {
    const bool rectifies = stage.activation.kind == Activation::Kind::kRelu;
    const bool simple = (stage.drop_ratio == 0 || (kFormulas && stage.formula.exists())) &&
                        (rectifies || stage.activation.kind == Activation::Kind::kIdentity);
    float* y = stage.y + top_ * stage.out;
    Multiply<true>(
        place.weight, place.x, place.y.width, place.forward, [&](int row, int column, float sum) {
          const float z = sum + shared_[place.bias.offset + column];
          const bool inside = row < rows_ && column < stage.out;
          Output output = !inside || (rectifies && z <= 0) ? Output{0, 0} : Output{z, 1};
          if (inside && !simple)
            output = OutputApart(stage, *a_.batch.step, (top_ + row) * stage.out + column, z);
          if (inside) y[row * stage.out + column] = output.y;
          *At(place.y, row, column) = output.y;
          *At(place.derivatives, row, column) = output.derivative;
        });
  }

  // Forward has left z in the place of y. Fewer warps have a share of a GEMM's result, so this is
  // faster as a pass of its own.
  __device__ void ApplyFormula(const Stage& stage, const Place& place, int64_t real_rows) const {
    const int warp = threadIdx.x / kWarp;
    const int row = warp % kHeadRows;
#pragma unroll 1
    for (int column = warp / kHeadRows * kWarp + threadIdx.x % kWarp;
         column < stage.out && row < rows_; column += kThreads / kHeadRows) {
      float& y = *At(place.y, row, column);
      const Output output =
          FormulaOutputOf(stage, *a_.batch.step, real_rows, top_ + row, column, y);
      stage.y[(top_ + row) * stage.out + column] = y = output.y;
      *At(place.derivatives, row, column) = output.derivative;
    }
    __syncthreads();
  }

  template <bool kFormulas>
  __device__ void Backward(const Stage& stage, const Place& place, SourceGradient dx) const {
    float* to = dx.to + top_ * dx.ld;
    Multiply<false>(place.weight, place.derivatives, place.x.width, place.backward,
                    [&](int row, int column, float sum) {
                      float& dz = *At(place.x_derivatives, row, column);
                      dz = dx.multiplies ? dz * sum : sum;
                      if (row >= rows_ || column >= stage.in) return;
                      to[row * dx.ld + column] = dz;
                      if (kFormulas && dx.unmultiplied != nullptr)
                        dx.unmultiplied[(top_ + row) * dx.ld + column] = sum;
                    });
  }

  __device__ float* At(Held held, int row, int column) const {
    return shared_ + held.offset + row * held.ld() + column;
  }
  __device__ int top() const { return top_; }
  __device__ int rows() const { return rows_; }

 private:
  __device__ void Fetch(const Matrix& from, int rows, Held to) const {
    IsAligned(from) ? FetchBy<4>(from, rows, to) : FetchBy<1>(from, rows, to);
  }

  // A warp takes a row at a time.
  template <int kCount>
  __device__ void FetchBy(const Matrix& from, int rows, Held to) const {
    const int first = threadIdx.x / kWarp;
#pragma unroll 1
    for (int column = threadIdx.x % kWarp * kCount; column < to.width && first < rows;
         column += kCount * kWarp) {
      const int real_rows = column < from.columns ? from.rows : 0;
      const float* source = from.data + first * from.ld + column;
      float* target = At(to, first, column);
#pragma unroll 1
      for (int row = first; row < rows;
           row += kWarps, source += kWarps * from.ld, target += kWarps * to.ld())
        FetchOrZero<kCount>(target, source, row < real_rows);
    }
  }

  // Calls `finish(row, column, sum)` for all of `right` times the weights, or times their transpose
  // in the forward pass.
  template <bool kForward, class Finish>
  __device__ void Multiply(Held weights, Held right, int width, SplitK split,
                           const Finish& finish) const {
    const int warp = threadIdx.x / kWarp;
    const int slice = warp & (split.slices() - 1);
    const int begin = slice * split.slice_depth;
    const int ld = weights.ld();
    int left = (warp >> split.slice_bits) * 16;
#pragma unroll 1
    do {
      const float* own = kForward ? At(weights, left, 0) : At(weights, 0, left);
      const float* rows = At(right, 0, 0);
      Sums sums;
      sums.Add<!kForward>(
          a_.batch.tf32x3, begin, left < width ? min(begin + split.slice_depth, right.width) : 0,
          [&](int m, int k) { return own[kForward ? m * ld + k : k * ld + m]; },
          [&](int k, int n) { return rows[n * right.ld() + k]; });
      if (split.slice_bits > 0) AddSlices(sums, slice == 0 ? split.slices() : 0);
      if (slice == 0 && left < width) {
#pragma unroll
        for (int e = 0; e < 4; ++e) finish(Sums::Column(e), left + Sums::Row(e), sums.at(e));
      }
    } while ((left += 16 * kWarps) < width);
    __syncthreads();
  }

  // Adds the split-K partial sums of the following warps, `count` slices in all.
  __device__ void AddSlices(Sums& sums, int count) const {
    float4* own = reinterpret_cast<float4*>(shared_) + threadIdx.x;
    *own = {sums.at(0), sums.at(1), sums.at(2), sums.at(3)};
    __syncthreads();
#pragma unroll 1
    for (int slice = 1; slice < count; ++slice) {
      const auto part = Pack<float>::Load(&own[slice * kWarp].x);
      for (int e = 0; e < 4; ++e) sums.at(e) += part.at[e];
    }
  }

  const Arguments& a_;
  float* shared_;
  int top_, rows_;
};

// Each row has one warp for its loss and another for its accuracy. They load what they need from
// global memory early, to hide the latency.
class LossAndAccuracy {
 public:
  __device__ LossAndAccuracy(const Arguments& a, const Rows& rows, int64_t real_rows)
      : a_(a), rows_(rows) {
    const bool real = rows.top() + row() < real_rows;
    label_ = real ? a.labels[rows.top() + row()] : 0;
    if (reports()) slot_ = a.metrics[which()][blockIdx.x];
    totals_ = LabelTotals(a.rule, a.labels, real_rows);
    factor_ = GradientFactor<float>(a.rule, totals_);
    real_ = real;
  }

  // The loss follows an inner product with no activation, so its gradient is the last stage's dz.
  __device__ void Score(const Stage& last, const Place& place) const {
    __shared__ float results[2][kHeadRows];
    const bool counts = real_ && a_.rule.Counts(label_);
    const int32_t label = counts ? label_ : 0;
    const Line<float> line{rows_.At(place.y, row(), 0), nullptr,
                           rows_.At(place.derivatives, row(), 0)};
    float result = 0;
    if (which() == 1) {
      result = InTopK<Team<false>>(a_.rule, line.x, label);
    } else if (row() < rows_.rows()) {
      result = ScoreLine<Team<false>>(a_.rule, line, true, label, counts ? factor_ : 0);
      float* dz = last.dz + (rows_.top() + row()) * last.dz_ld();
      Team<false>::ForEach(last.out, [&](int c) { dz[c] = line.gradient[c]; });
    }
    if (threadIdx.x % kWarp == 0) results[which()][row()] = counts ? result : 0;
    __syncthreads();
    if (!reports()) return;
    double sum = 0;
    for (const float each : results[which()]) sum += each;
    Metric slot = slot_;
    slot.Add(which() == 0 ? a_.rule.scale * sum : sum, blockIdx.x > 0 ? 0
                                                       : which() == 0 ? totals_.sum
                                                                      : totals_.count);
    a_.metrics[which()][blockIdx.x] = slot;
  }

 private:
  __device__ static int row() { return threadIdx.x / kWarp % kHeadRows; }
  __device__ static int which() { return threadIdx.x / kWarp / kHeadRows; }
  __device__ static bool reports() {
    return threadIdx.x % (kHeadRows * kWarp) == kHeadRows * kWarp - 1;
  }

  const Arguments& a_;
  const Rows& rows_;
  bool real_;
  int32_t label_;
  Metric slot_{}, totals_;
  float factor_;
};

// With kFormulas, activations may be linked formulas.
template <bool kFormulas>
__device__ __forceinline__ void Run(DependentLaunch dependency, const Arguments& a) {
  const Place* places = a.layout.places;
  const int count = a.layout.count;
  const int64_t real_rows = a.batch.step->rows;
  const Rows rows(a);
#pragma unroll 1
  for (int s = 0; s < count; ++s) {
    rows.FetchParams(a.stages[s], places[s]);
    if constexpr (kFormulas) Prefetch(a.stages[s].formula);
  }
  dependency.Await();
  rows.FetchRows(a.stages[0].x, a.stages[0].in, a.stages[0].in, places[0].x);
  if (a.dx.multiplies) rows.FetchRows(a.dx.to, a.dx.ld, a.stages[0].in, places[0].x_derivatives);
  __pipeline_commit();
  const LossAndAccuracy scoring(a, rows, real_rows);
  __pipeline_wait_prior(0);
  __syncthreads();

#pragma unroll 1
  for (int s = 0; s < count; ++s) {
    rows.Forward<kFormulas>(a.stages[s], places[s]);
    if constexpr (kFormulas) {
      if (a.stages[s].formula.exists()) rows.ApplyFormula(a.stages[s], places[s], real_rows);
    }
  }
  scoring.Score(a.stages[count - 1], places[count - 1]);
#pragma unroll 1
  for (int s = count - 1; s >= (a.dx.to != nullptr ? 0 : 1); --s)
    rows.Backward<kFormulas>(a.stages[s], places[s], s > 0 ? a.stages[s - 1].derivatives() : a.dx);
}

}  // namespace lamina::cuda::mlp::head
