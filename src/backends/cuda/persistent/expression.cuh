// An interpreter of formulas, four elements at a time.
#pragma once

#include "backends/cuda/persistent/output.cuh"

namespace lamina::cuda::persistent {

template <class F>
__device__ __noinline__ Four Interpret(const Expression& expression, int row, int column) {
  const F frame = F::Current();
  using formula::Function;
  __builtin_assume(__isShared(&expression));
  const FormulaStep* steps =
      reinterpret_cast<const FormulaStep*>(F::Code() + OwnMember().instruction_count) +
      expression.first_step;
  Four registers[kFormulaRegisters];
  Four result{};
  for (int i = 0; i < expression.steps; ++i) {
    const FormulaStep& step = steps[i];
    switch (step.kind) {
      case FormulaStep::Kind::kNumber:
        result = Splat(step.number);
        break;
      case FormulaStep::Kind::kRealRows:
        result = Splat(static_cast<float>(frame.rows));
        break;
      case FormulaStep::Kind::kLoad:
        result = frame.Load(F::Offset(step.matrix, row, column));
        break;
      case FormulaStep::Kind::kLoadFirst:
        result = Splat(*frame.At(F::Offset(step.matrix, row, 0)));
        break;
      case FormulaStep::Kind::kFunction: {
        const Four a = registers[step.a], b = registers[step.b], c = registers[step.c];
        switch (step.function) {
#define LAMINA_CASE(name, arity, value)                                                          \
  case Function::k##name:                                                                        \
    result = FourOf(                                                                             \
        [&](int e) { return formula::Evaluate(Function::k##name, a.at[e], b.at[e], c.at[e]); }); \
    break;
          LAMINA_FORMULA_FUNCTIONS(LAMINA_CASE)
#undef LAMINA_CASE
        }
      }
    }
    registers[step.to] = result;
  }
  return result;
}

template <class F>
__device__ inline void RunExpression(const F& frame, const Instruction& instruction,
                                     const Task& task) {
  using Use = Expression::Use;
  const Expression& expression = instruction.expression;
  const bool largest = expression.use == Use::kRowMaxima;
  const float identity = largest ? -INFINITY : 0;
  const auto combine = [&](float a, float b) {
    return largest ? formula::Evaluate(formula::Function::kMax, a, b, b) : a + b;
  };
  const RowLanes lanes(instruction);
  float sum = 0;
  float count = 0;
  lanes.ForRows(task, BatchSize(), [&](int row, bool exists) {
    float reduced = identity;
    lanes.ForColumns(exists ? expression.width : 0, [&](int column) {
      const Four values = Interpret<F>(expression, row, column);
      if (expression.use == Use::kElements)
        return Write(frame, instruction.output, row, column, values);
      for (const float value : First(expression.width - column, values, identity).at)
        reduced = combine(reduced, value);
    });
    if (expression.use == Use::kElements) return;
    if (expression.use != Use::kMetric) {
      reduced = lanes.Across(reduced, combine);
      if (exists && lanes.first_column() == 0)
        ValueWriter(frame, instruction.output).Write(row, 0, Splat(reduced));
    } else if (exists && row < frame.rows) {
      sum += reduced;
      count += lanes.first_column() == 0 ? static_cast<float>(expression.width) : 0;
    }
  });
  if (expression.use == Use::kMetric)
    AddToMetric(frame, expression.metric, task, WarpAll(sum, Plus()), WarpAll(count, Plus()));
}

}  // namespace lamina::cuda::persistent
