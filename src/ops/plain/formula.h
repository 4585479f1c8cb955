// An interpreter that takes a line at a time, and an element at a time. On a GPU, it runs the
// formulas where NVRTC is missing.
#pragma once

#include <cstring>

#include "ops/formula.h"
#include "ops/plain/loop.h"
#include "runtime/convert.h"
#include "runtime/step_random.h"

namespace lamina::plain {

// A program in the device's memory, and the memory of its operands.
struct LoadedProgram {
  formula::LoopNest nest;
  const formula::Operand* operands;
  const formula::Instruction* instructions;
  const formula::Stage* stages;
  int stage_count;
  const StepInfo* step;
  std::array<void*, formula::kMostOperands> memory;
};

// The work for one segment of one line, in each row of a split. Arithmetic is in R, except that a
// reduction is in double.
template <class Loop, class R, int kRegisters>
class LineInterpreter {
 public:
  LAMINA_HOST_DEVICE LineInterpreter(const LoadedProgram& program, int64_t split, int64_t column)
      : program_(program),
        nest_(program.nest),
        split_(split),
        line_(column / nest_.segments()),
        segment_(column % nest_.segments()) {}

  LAMINA_HOST_DEVICE void Run() {
    const int64_t first = segment_ * nest_.segment_length();
    const int64_t length = std::min(nest_.segment_length(), nest_.length() - first);
    const int64_t end = std::min((split_ + 1) * nest_.split_rows, nest_.rows());
    for (row_ = split_ * nest_.split_rows; row_ < end; ++row_) {
      for (int s = 0; s < program_.stage_count; ++s) {
        const formula::Stage stage = program_.stages[s];
        const bool of_elements = stage.level == formula::Stage::Level::kElement;
        for (int64_t i = 0; i < (of_elements ? length : 1); ++i) {
          element_ = of_elements ? first + i : segment_;
          for (int at = stage.begin; at < stage.end; ++at) Execute(program_.instructions[at]);
        }
      }
    }
  }

 private:
  LAMINA_HOST_DEVICE void Execute(const formula::Instruction instruction) {
    using Kind = formula::Instruction::Kind;
    const auto from = [&](int i) {
      return instruction.from[i] < 0 ? R{0} : static_cast<R>(registers_[instruction.from[i]]);
    };
    const int operand = instruction.operand;
    const bool real = row_ < nest_.real_rows(program_.step);
    double value = from(0);
    switch (instruction.kind) {
      case Kind::kNumber:
        value = instruction.number;
        break;
      case Kind::kRealRows: {
        const int64_t rows = nest_.real_rows(program_.step) / nest_.outer.extents[0];
        value = static_cast<double>(rows);
        break;
      }
      case Kind::kLoad:
        Visit(operand, row_, [&](const auto* at) { value = Read(at); });
        break;
      case Kind::kDraw:
        value = DrawsOf(program_.operands[operand].random, *program_.step,
                        program_.operands[operand].row_size)
                    .Uniform(Offset(operand, row_));
        break;
      case Kind::kFunction:
        value = formula::Evaluate<R>(instruction.function, from(0), from(1), from(2));
        break;
      case Kind::kSpread:
        break;
      case Kind::kCombine:
        value = Combined(instruction.function, registers_[instruction.to], value);
        break;
      case Kind::kStore:
        return Visit(operand, row_, [&](auto* at) { Write(at, real ? from(0) : 0); });
      case Kind::kAccumulate: {
        R& sum = static_cast<R*>(program_.memory[operand])[Offset(operand, split_)];
        sum = (row_ == split_ * nest_.split_rows ? 0 : sum) + (real ? from(0) : 0);
        return;
      }
    }
    registers_[instruction.to] = value;
  }

  LAMINA_HOST_DEVICE static double Combined(formula::Function function, double a, double b) {
    if (function == formula::Function::kAdd) return a + b;
    return a > b || std::isnan(a) ? a : b;
  }

  LAMINA_HOST_DEVICE int64_t Offset(int index, int64_t row) const {
    const formula::Operand& operand = program_.operands[index];
    return row * operand.outer[0] + nest_.outer.Offset(1, line_, operand.outer) +
           nest_.inner.Offset(0, element_, operand.inner);
  }

  // Calls `visit` with a typed pointer to the operand's current element.
  template <class Visitor>
  LAMINA_HOST_DEVICE void Visit(int index, int64_t row, const Visitor& visit) const {
    void* memory = program_.memory[index];
    const int64_t offset = Offset(index, row);
    const DType dtype = program_.operands[index].dtype;
    if (dtype == DType::kFloat32) visit(static_cast<float*>(memory) + offset);
    if (dtype == DType::kFloat64) visit(static_cast<double*>(memory) + offset);
    if (dtype == DType::kInt32) visit(static_cast<int32_t*>(memory) + offset);
    if (dtype == DType::kFloat16) visit(static_cast<Float16*>(memory) + offset);
    if (dtype == DType::kBFloat16) visit(static_cast<BFloat16*>(memory) + offset);
  }

  template <class T>
  LAMINA_HOST_DEVICE static double Read(const T* at) {
    if constexpr (std::is_arithmetic_v<T>) {
      return *at;
    } else if constexpr (Loop::kDevice == DeviceKind::kCpu) {
      return Convert<double>(*at);
    } else {
      return Loop::Load(at);
    }
  }
  template <class T>
  LAMINA_HOST_DEVICE static void Write(T* at, R value) {
    if constexpr (std::is_arithmetic_v<T>) {
      *at = static_cast<T>(value);
    } else if constexpr (Loop::kDevice == DeviceKind::kCpu) {
      *at = Convert<T>(value);
    } else {
      Loop::Store(at, static_cast<float>(value));
    }
  }

  const LoadedProgram& program_;
  const formula::LoopNest& nest_;
  int64_t split_, line_, segment_;
  int64_t row_ = 0;
  int64_t element_ = 0;  // In a stage for a line, the segment.
  std::array<double, kRegisters> registers_;
};

template <class Loop, class R, int kRegisters>
void Interpret(Device& device, const LoadedProgram& program) {
  const formula::LoopNest& nest = program.nest;
  const int64_t columns = nest.lines_in_row() * nest.segments();
  Loop::Run(device, nest.splits() * columns, 1, [=] LAMINA_HOST_DEVICE(int64_t task, int64_t) {
    LineInterpreter<Loop, R, kRegisters>(program, task / columns, task % columns).Run();
  });
}

template <class T>
Blob BytesOn(Device& device, const std::vector<T>& items) {
  const Blob bytes({static_cast<int64_t>(items.size() * sizeof(T))}, DType::kUInt8);
  std::memcpy(bytes.raw(), items.data(), bytes.bytes());
  return bytes.To(device);
}

template <class Loop>
void InterpretFormula(const FormulaOp& op) {
  struct Copies {
    Blob operands, instructions, stages;
  };
  const formula::Program& program = op.program;
  Device& device = op.key().device();
  const auto& copies = program.Cached<Copies>([&] {
    return Copies{BytesOn(device, program.operands), BytesOn(device, program.instructions),
                  BytesOn(device, program.stages)};
  });
  LoadedProgram loaded{program.nest,
                       static_cast<const formula::Operand*>(copies.operands.raw()),
                       static_cast<const formula::Instruction*>(copies.instructions.raw()),
                       static_cast<const formula::Stage*>(copies.stages.raw()),
                       static_cast<int>(program.stages.size()),
                       op.step,
                       {}};
  for (size_t i = 0; i < program.operands.size(); ++i)
    loaded.memory[i] = op.slots[program.operands[i].slot].raw();
  // A GPU reserves the registers' memory for all the threads that it can hold.
  constexpr int kFew = 32;
  DispatchFullPrecision(program.dtype, [&]<class R>() {
    program.registers <= kFew ? Interpret<Loop, R, kFew>(device, loaded)
                              : Interpret<Loop, R, formula::kMostRegisters>(device, loaded);
  });
}

template <class Loop, class T>
void AddToMetric(const AddToMetricOp& op) {
  const T* partials = op.partials.data<T>();
  const StepInfo* step = op.step;
  const int64_t row_size = op.row_size;
  Loop::Sum(op.partials.device(), op.partials.size(), op.metric, [=] LAMINA_HOST_DEVICE(int64_t i) {
    return Metric{partials[i], i == 0 ? static_cast<double>(step->rows * row_size) : 0};
  });
}

template <class Loop>
void AddFormulaKernels() {
  AddKernel({"plain", Loop::kDevice, 0}, InterpretFormula<Loop>);
  AddKernel<AddToMetricOp>({"plain", Loop::kDevice, 0}, [](const AddToMetricOp& op) {
    DispatchFullPrecision(op.partials.dtype(), [&]<class T>() { AddToMetric<Loop, T>(op); });
  });
}

}  // namespace lamina::plain
