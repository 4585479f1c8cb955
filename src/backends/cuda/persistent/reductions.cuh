// The sums over a batch or a param: the gradient of a bias, and the norm for clipping.
#pragma once

#include "backends/cuda/persistent/output.cuh"

namespace lamina::cuda::persistent {

template <class F>
__device__ inline void RunSumRows(const F& frame, const Instruction& instruction,
                                  const Task& task) {
  const ColumnLanes<F> lanes(instruction, task);
  // A lane takes the same two places in each block. Padding is zero in the gradient.
  const int column = task.number * kBlockSide + Lane() % 4 * 4;
  const auto load = [&](const Matrix& matrix, int block, int half) {
    return frame.Load(matrix.At(F::kSide, block * kBlockSide, 0) +
                      Matrix{0, 0}.At(F::kSide, Lane() / 4 * 2 + half, column));
  };
  const Matrix a = instruction.sum_rows.a;
  const Matrix b = instruction.sum_rows.b;
  const int blocks = (frame.rows + kBlockSide - 1) / kBlockSide;
  Four sum{};
  if (b.exists()) {
#pragma unroll 2
    for (int block = task.part; block < blocks; block += 1 << task.split)
      sum = sum + load(a, block, 0) * load(b, block, 0) + load(a, block, 1) * load(b, block, 1);
  } else {
#pragma unroll(F::kShared ? 1 : 4)
    for (int block = task.part; block < blocks; block += 1 << task.split)
      sum = sum + (load(a, block, 0) + load(a, block, 1));
  }
  sum = lanes.Down(sum);
  if (lanes.leads()) WriteParamGradient(frame, instruction.output, 0, column, sum);
}

// The squares are fp64, like those of the update's own kernel, so that they do not overflow.
template <class F>
__device__ inline void RunSumSquares(const F& frame, const Instruction& instruction,
                                     const Task& task) {
  const Output& output = instruction.output;
  const ElementUpdate<float> update = *UpdateOf(frame, frame.ahead, output.param);
  const RowLanes lanes(instruction);
  double sum = 0;
  lanes.ForRows(task, output.rows, [&](int row, bool exists) {
    ForLoaded<4>(
        lanes.first_column(), exists ? output.width : 0, lanes.stride(),
        [&](int column) {
          return frame.Load(F::Offset(instruction.sum_squares.gradient, row, column));
        },
        [&](int column, const Four& g) {
          for (int e = 0; e < 4; ++e) {
            const double prepared = column + e < output.width ? update.Prepare(g.at[e]) : 0;
            sum += prepared * prepared;
          }
        });
  });
  sum = WarpAll(sum, Plus());
  if (Lane() == 0)
    reinterpret_cast<double*>(frame.At(instruction.sum_squares.parts))[task.number] = sum;
}

template <class F>
__device__ inline void RunFindClipFactor(const F& frame, const Instruction& instruction,
                                         const Task&) {
  const auto* parts = reinterpret_cast<const double*>(frame.At(instruction.find_clip_factor.parts));
  double sum = 0;
  ForLoaded<8>(
      Lane(), instruction.find_clip_factor.count, kWarp, [&](int i) { return parts[i]; },
      [&](int, double part) { sum += part; });
  sum = WarpAll(sum, Plus());
  if (Lane() == 0) {
    *frame.At(instruction.output.to.offset) =
        static_cast<float>(ClipFactor(OwnMember().rule.clip_norm, sum));
  }
}

}  // namespace lamina::cuda::persistent
