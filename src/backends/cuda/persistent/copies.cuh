// The instructions that only move and add: the batch's gather, sums, joins and embeddings.
#pragma once

#include "backends/cuda/persistent/output.cuh"

namespace lamina::cuda::persistent {

// Four elements from that column on, which need not be a multiple of four.
template <class F>
__device__ inline Four LoadUnaligned(const F& frame, const Matrix& matrix, int row, int column,
                                     int count) {
  if (column % 4 == 0) return frame.Load(F::Offset(matrix, row, column));
  return FourOf([&](int e) { return e < count ? frame.Element(matrix, row, column + e) : 0; });
}

template <class T, class F>
__device__ inline void GatherFrom(const F& frame, const Instruction& instruction,
                                  const Task& task) {
  constexpr int kSector = 32 / sizeof(T);
  const Gather gather = instruction.gather;
  const int width = instruction.output.width;
  const auto* data = static_cast<const T*>(gather.data);
  __builtin_assume(__isGlobal(data));
  const Lookahead& lookahead = OwnMember().lookahead;
  const int* data_rows =
      reinterpret_cast<const int*>(frame.At(lookahead.rows)) + frame.ahead * BatchSize();
  const int to_next = frame.ahead + 1 < lookahead.steps ? BatchSize() : 0;
  const ValueWriter writer(frame, instruction.output);
  const RowLanes lanes(instruction);
  lanes.ForRows(task, BatchSize(), [&](int row, bool exists) {
    const int staged = frame.done * BatchSize() + row;
    const T* own = data + int64_t{gather.is_streamed ? staged : data_rows[row]} * width;
    const T* next = data + int64_t{gather.is_streamed ? staged : data_rows[row + to_next]} * width;
    const auto load = [&](int column) {
      if (column % kSector == 0 || column + 4 >= width)
        PrefetchToL2(next + min(column + 3, width - 1));
      if (width % 4 == 0) return Pack<T, 4>::Load(own + column).Whole();
      Pack<T, 4> raw;
      for (int e = 0; e < 4; ++e) raw.at[e] = own[min(column + e, width - 1)];
      return raw;
    };
    ForLoaded<F::kShared ? 1 : 4>(
        lanes.first_column(), exists ? width : 0, lanes.stride(), load,
        [&](int column, const Pack<T, 4>& raw) {
          writer.Write(row, column, FourOf([&](int e) {
                         return (static_cast<float>(raw.at[e]) - gather.mean) * gather.scale;
                       }));
        });
  });
}

template <class F>
__device__ inline void RunGather(const F& frame, const Instruction& instruction, const Task& task) {
  const DType dtype = instruction.gather.dtype;
  if (dtype == DType::kUInt8) return GatherFrom<uint8_t>(frame, instruction, task);
  if (dtype == DType::kInt32) return GatherFrom<int32_t>(frame, instruction, task);
  GatherFrom<float>(frame, instruction, task);
}

// Writes `result(row, column)` to each of the task's packs of the output.
template <class F, class Result>
__device__ inline void WriteEach(const F& frame, const Instruction& instruction, const Task& task,
                                 const Result& result) {
  const Output& output = instruction.output;
  const RowLanes lanes(instruction);
  lanes.ForRows(task, output.rows, [&](int row, bool exists) {
    lanes.ForColumns(exists ? output.width : 0,
                     [&](int column) { Write(frame, output, row, column, result(row, column)); });
  });
}

template <class F>
__device__ inline void RunAdd(const F& frame, const Instruction& instruction, const Task& task) {
  const Add& add = instruction.add;
  WriteEach(frame, instruction, task, [&](int row, int column) {
    const Four a = LoadUnaligned(frame, add.a, row, add.first_column + column,
                                 instruction.output.width - column);
    return add.scale * (add.b.exists() ? a + frame.Load(add.b, row, column) : a);
  });
}

template <class F>
__device__ inline void RunPlace(const F& frame, const Instruction& instruction, const Task& task) {
  const Output& output = instruction.output;
  const RowLanes lanes(instruction);
  lanes.ForRows(task, output.rows, [&](int row, bool exists) {
    lanes.ForColumns(exists ? output.width : 0, [&](int column) {
      const Four part = frame.Load(instruction.place.a, row, column);
      const int first = instruction.place.first_column + column;
      for (int e = 0; e < 4; ++e) {
        if (column + e < output.width) frame.Element(output.to, row, first + e) = part.at[e];
      }
    });
  });
}

// A number that is no id gives NaN.
template <class F>
__device__ inline void RunLookUp(const F& frame, const Instruction& instruction, const Task& task) {
  const Embedding& table = instruction.embedding;
  WriteEach(frame, instruction, task, [&](int row, int column) {
    return FourOf([&](int e) {
      const int place = min((column + e) / table.features, table.ids_in_row - 1);
      const float id = frame.Element(table.ids, row, place);
      if (!(id >= 0 && id < static_cast<float>(table.vocabulary) && id == floorf(id))) return NAN;
      return frame.Element(table.values, static_cast<int>(id), (column + e) % table.features);
    });
  });
}

// A group of warps has a few rows of the table. Each warp looks for those among some of the batch's
// ids, in order, and the first adds up the warps' sums.
template <class F>
__device__ inline void RunSumById(const F& frame, const Instruction& instruction,
                                  const Task& task) {
  const Embedding table = instruction.embedding;
  const RowLanes lanes(instruction);
  const int count = frame.rows * table.ids_in_row;
  const auto id_at = [&](int i) {
    return i < count ? frame.Element(table.ids, i / table.ids_in_row, i % table.ids_in_row) : -1;
  };
  const auto gradient_at = [&](int i, int column) {
    return LoadUnaligned(frame, table.values, i / table.ids_in_row,
                         i % table.ids_in_row * table.features + column, table.features - column);
  };
  lanes.ForRows(task, table.vocabulary, [&](int own_id, bool exists) {
    const int least = __shfl_sync(kAllLanes, own_id, 0);
    for (int first_column = 0; first_column < table.features; first_column += lanes.stride()) {
      const int column = first_column + lanes.first_column();
      const bool active = exists && column < table.features;
      Four sum{};
      ForLoaded<4>(
          task.part * kWarp, count, kWarp << task.split,
          [&](int first) { return id_at(first + Lane()); },
          [&](int first, float id) {
            unsigned own = 0;
            for (int other = least; other < least + lanes.rows_at_once(); ++other) {
              const unsigned found = __ballot_sync(kAllLanes, id == static_cast<float>(other));
              if (active && other == own_id) own = found;
            }
            for (; own != 0; own &= own - 1)
              sum = sum + gradient_at(first + __ffs(static_cast<int>(own)) - 1, column);
          });
      sum = SumOverGroup<F>(sum, task, 4 * Lane(), true);
      if (active && task.part == 0)
        WriteParamGradient(frame, instruction.output, own_id, column, sum);
    }
  });
}

}  // namespace lamina::cuda::persistent
