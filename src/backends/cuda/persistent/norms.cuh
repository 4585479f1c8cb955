// Batch norm, over each column, and layer norm, over each row.
#pragma once

#include "backends/cuda/persistent/output.cuh"
#include "ops/batch_norm.h"

namespace lamina::cuda::persistent {

template <class F>
__device__ inline void RunBatchNorm(const F& frame, const Instruction& instruction,
                                    const Task& task) {
  const Norm& norm = instruction.norm;
  const ColumnLanes<F> lanes(instruction, task);
  const int column = lanes.column();
  const auto x = [&](int row) { return frame.Load(norm.x, row, column); };
  const auto mean_of = [&](const auto& term) {
    Four sum{};
    lanes.ForRows(frame.rows, x, [&](int, const Four& value) { sum = sum + term(value); });
    return 1.0F / frame.rows * lanes.Down(sum);
  };
  const Four weight = frame.Load(norm.weight.offset + column);
  const Four bias = frame.Load(norm.bias.offset + column);
  Four running_mean{};
  Four running_variance{};
  if (lanes.leads() || !norm.from_batch) {
    running_mean = frame.Load(norm.running_mean.offset + column);
    running_variance = frame.Load(norm.running_variance.offset + column);
  }
  Four mean = running_mean;
  Four variance = running_variance;
  if (norm.from_batch) {
    mean = mean_of([](const Four& value) { return value; });
    variance = mean_of([&](const Four& value) { return (value - mean) * (value - mean); });
  }
  const Four inverse = FourOf([&](int e) { return 1 / sqrtf(variance.at[e] + norm.epsilon); });
  const ValueWriter writer(frame, instruction.output);
  lanes.ForRows(BatchSize(), x, [&](int row, const Four& value) {
    const Four normalized = (value - mean) * inverse;
    if (norm.normalized.exists()) frame.Store(norm.normalized, row, column, normalized);
    writer.Write(row, column, normalized * weight + bias);
  });
  if (!lanes.leads()) return;
  frame.Store(norm.inverse.offset + column, inverse);
  if (!norm.from_batch) return;
  for (int e = 0; e < 4; ++e) {
    Track(norm.momentum, frame.rows, mean.at[e], variance.at[e], running_mean.at[e],
          running_variance.at[e]);
  }
  frame.Store(norm.running_mean.offset + column, running_mean);
  frame.Store(norm.running_variance.offset + column, running_variance);
}

struct NormOperands {
  Four dy, normalized;
};

template <class F>
__device__ inline void RunBatchNormGradient(const F& frame, const Instruction& instruction,
                                            const Task& task) {
  const NormGradient& norm = instruction.norm_gradient;
  const ColumnLanes<F> lanes(instruction, task);
  const int column = lanes.column();
  const auto load = [&](int row) {
    return NormOperands{frame.Load(norm.dy, row, column), frame.Load(norm.normalized, row, column)};
  };
  const Four scale =
      frame.Load(norm.weight.offset + column) * frame.Load(norm.inverse.offset + column);
  Four of_bias{};
  Four of_weight{};
  lanes.ForRows(frame.rows, load, [&](int, const NormOperands& own) {
    of_bias = of_bias + own.dy;
    of_weight = of_weight + own.dy * own.normalized;
  });
  of_bias = lanes.Down(of_bias);
  of_weight = lanes.Down(of_weight);
  if (lanes.leads()) {
    frame.Store(norm.bias_gradient.offset + column, of_bias);
    frame.Store(norm.weight_gradient.offset + column, of_weight);
  }
  if (!instruction.output.to.exists()) return;
  const float share = norm.from_batch ? 1.0F / frame.rows : 0;
  const GradientWriter writer(frame, instruction.output);
  lanes.ForRows(BatchSize(), load, [&](int row, const NormOperands& own) {
    writer.Write(row, column, (own.dy - share * (of_bias + own.normalized * of_weight)) * scale);
  });
}

template <class F>
__device__ inline void RunLayerNorm(const F& frame, const Instruction& instruction,
                                    const Task& task) {
  const Norm& norm = instruction.norm;
  const int width = instruction.output.width;
  const ValueWriter writer(frame, instruction.output);
  const RowLanes lanes(instruction);
  lanes.ForRows(task, BatchSize(), [&](int row, bool exists) {
    const auto x = [&](int column) { return frame.Load(norm.x, row, column); };
    const auto mean_of = [&](const auto& term) {
      float sum = 0;
      ForLoaded<4>(
          lanes.first_column(), width, lanes.stride(), x,
          [&](int column, const Four& value) { sum += SumOf(First(width - column, term(value))); });
      return lanes.Across(sum) / width;
    };
    const Four mean = Splat(mean_of([](const Four& value) { return value; }));
    const float variance =
        mean_of([&](const Four& value) { return (value - mean) * (value - mean); });
    const float inverse = 1 / sqrtf(variance + norm.epsilon);
    if (!exists) return;
    if (lanes.first_column() == 0) *frame.At(norm.inverse.offset + row) = inverse;
    lanes.ForColumns(width, [&](int column) {
      const Four normalized =
          First(row < frame.rows ? width - column : 0, inverse * (x(column) - mean));
      const Four y = normalized * frame.Load(norm.weight.offset + column) +
                     frame.Load(norm.bias.offset + column);
      if (norm.normalized.exists()) frame.Store(norm.normalized, row, column, normalized);
      writer.Write(row, column, y);
    });
  });
}

template <class F>
__device__ inline void RunLayerNormGradient(const F& frame, const Instruction& instruction,
                                            const Task& task) {
  const NormGradient& norm = instruction.norm_gradient;
  const int width = instruction.output.width;
  const GradientWriter writer(frame, instruction.output);
  const RowLanes lanes(instruction);
  lanes.ForRows(task, BatchSize(), [&](int row, bool exists) {
    const auto load = [&](int column) {
      return NormOperands{
          frame.Load(norm.dy, row, column) * frame.Load(norm.weight.offset + column),
          frame.Load(norm.normalized, row, column)};
    };
    const float inverse = *frame.At(norm.inverse.offset + row);
    float sum = 0;
    float product = 0;
    ForLoaded<2>(lanes.first_column(), width, lanes.stride(), load,
                 [&](int, const NormOperands& own) {
                   sum += SumOf(own.dy);
                   product += SumOf(own.dy * own.normalized);
                 });
    const Four mean = Splat(lanes.Across(sum) / width);
    const float mean_product = lanes.Across(product) / width;
    lanes.ForColumns(exists ? width : 0, [&](int column) {
      const NormOperands own = load(column);
      writer.Write(row, column, inverse * (own.dy - mean - mean_product * own.normalized));
    });
  });
}

}  // namespace lamina::cuda::persistent
