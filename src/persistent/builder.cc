// The values, their gradients and the update. layers.cc has the instructions of each layer.
#include "persistent/builder.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace lamina::persistent {

Param Builder::AddParam(const Shape& shape, bool learns) {
  const int64_t rows = shape.rank() > 0 ? shape[0] : 1;
  std::vector<ParamCopy>& params = code_.program().params;
  params.push_back({{}, static_cast<int>(rows), static_cast<int>(shape.size() / rows)});
  return {static_cast<int>(params.size()) - 1, learns && rule_};
}

Matrix Builder::AsMatrix(Param param) {
  ParamCopy& copy = at(param);
  return copy.matrix = code_.Allocate(copy.rows, copy.width);
}

Matrix Builder::AsRow(Param param) {
  ParamCopy& copy = at(param);
  copy.width *= std::exchange(copy.rows, 1);
  return copy.matrix = code_.AllocateRow(copy.width);
}

Param Builder::AddConstant(std::span<const double> numbers) {
  const Param param = AddParam({std::ssize(numbers)}, false);
  code_.program().constants[param.index].assign(numbers.begin(), numbers.end());
  return param;
}

Value Builder::Make(Instruction::Kind kind, Instruction instruction, Assembler::Uses uses,
                    int width, bool trainable) {
  instruction.output = {code_.Allocate(batch(), width), batch(), width};
  tensors_.push_back(
      {instruction.output.to, width, trainable, code_.Append(kind, instruction, std::move(uses))});
  return static_cast<Value>(tensors_.size() - 1);
}

Value Builder::Copy(Value x, int first_column, int width) {
  return Make(Instruction::Kind::kAdd, {.add = {MatrixOf(x), {}, first_column, 1}}, {{MatrixOf(x)}},
              width, at(x).trainable);
}

Value Builder::WithOpenEpilogue(Value x, bool for_dropout) {
  if (at(x).readers == 1 && at(x).producer >= 0 && EpilogueOf(x).drop_ratio == 0 &&
      (for_dropout || EpilogueOf(x).activation == ops::Activation::Kind::kIdentity))
    return x;
  const Value y = Copy(x, 0, WidthOf(x));
  OnGradient(y, [this, x](Matrix dy) { AppendAdd(GradientOf(x), dy); });
  return y;
}

void Builder::OnGradient(Value y, std::function<void(Matrix)> add) {
  backward_.emplace_back([this, y, add = std::move(add)] {
    if (at(y).gradient.exists()) add(at(y).gradient);
  });
}

Output Builder::GradientOf(Value value) {
  Tensor& tensor = at(value);
  if (!tensor.trainable) return {.rows = batch(), .width = tensor.width};
  const bool adds = tensor.gradient.exists();
  if (!adds) tensor.gradient = code_.Allocate(batch(), tensor.width);
  Output output{tensor.gradient, batch(), tensor.width, Output::Kind::kGradient, adds};
  if (tensor.producer < 0) return output;

  Output& forward = code_.OutputOf(tensor.producer);
  output.epilogue = forward.epilogue;
  output.rectified = forward.epilogue.activation == ops::Activation::Kind::kRelu;
  const bool changes = forward.epilogue.activation != ops::Activation::Kind::kIdentity ||
                       forward.epilogue.drop_ratio > 0;
  if (changes && !output.rectified && forward.derivatives < 0)
    forward.derivatives = code_.Allocate(batch(), tensor.width).offset;
  output.derivatives = output.rectified ? tensor.matrix.offset : forward.derivatives;
  return output;
}

Output Builder::UpdateOf(Param param) {
  ParamCopy& copy = at(param);
  copy.changes = true;
  copy.state_stride =
      static_cast<int>(copy.matrix.is_vector() ? RoundUp(copy.width, code_.side())
                                               : code_.FloatsOf(copy.rows, copy.width));
  copy.state =
      code_.AllocateGlobal(int64_t{copy.state_stride} * UpdateRule::StateCount(rule_.value().kind));
  return {.to = copy.matrix,
          .rows = copy.rows,
          .width = copy.width,
          .kind = Output::Kind::kUpdate,
          .state = copy.state,
          .state_stride = copy.state_stride,
          .param = param.index};
}

Output Builder::GradientOf(Param param) {
  if (rule_.value().clip_norm == 0) return UpdateOf(param);
  const ParamCopy& copy = at(param);
  const Matrix gradient = copy.matrix.is_vector() ? code_.AllocateRow(copy.width)
                                                  : code_.Allocate(copy.rows, copy.width);
  unclipped_.push_back({param, gradient});
  return {gradient, copy.rows, copy.width, Output::Kind::kParamGradient};
}

void Builder::AppendAdd(const Output& output, Matrix a, int first_column, float scale) {
  if (!output.to.exists()) return;
  code_.Append(Instruction::Kind::kAdd, {.output = output, .add = {a, {}, first_column, scale}},
               {{a}});
}

void Builder::AppendSumRows(Param param, Matrix a, Matrix b) {
  if (!param.learns) return;
  code_.Append(Instruction::Kind::kSumRows, {.output = GradientOf(param), .sum_rows = {a, b}},
               {{a, b}});
}

void Builder::ClipAndUpdate() {
  const auto parts_of = [&](Param param) {
    return std::clamp(at(param).rows * at(param).width / 1024, 1, 256);
  };
  int count = 0;
  for (const Unclipped& each : unclipped_) count += parts_of(each.param);
  const Matrix parts = code_.AllocateRow(int64_t{2} * count);
  int first_part = parts.offset;
  for (const auto& [param, gradient] : unclipped_) {
    const Output shape{.rows = at(param).rows, .width = at(param).width, .param = param.index};
    code_.Append(Instruction::Kind::kSumSquares,
                 {.output = shape, .sum_squares = {gradient, first_part, parts_of(param)}},
                 {{gradient}, {parts}});
    first_part += 2 * parts_of(param);
  }
  const Matrix factor = code_.AllocateRow(1);
  code_.Append(Instruction::Kind::kFindClipFactor,
               {.output = {factor, 1, 1}, .find_clip_factor = {parts.offset, count}}, {{parts}});
  for (const auto& [param, gradient] : unclipped_) {
    Output update = UpdateOf(param);
    update.clip_factor = factor.offset;
    AppendAdd(update, gradient);
  }
}

Program Builder::Finish() && {
  for (const auto& add : std::views::reverse(backward_)) add();
  if (!unclipped_.empty()) ClipAndUpdate();

  // Enough steps that every thread has a row to look up, and not so many as to fill the workspace.
  Program& program = code_.program();
  const int64_t threads = int64_t{kLanes} * program.team.warps * program.team.blocks;
  Lookahead& ahead = program.lookahead;
  ahead.steps = static_cast<int>(
      std::clamp<int64_t>(CeilDiv(threads, batch()), 8, program.team.in_shared_memory ? 16 : 64));
  ahead.rows = code_.AllocateFloats(int64_t{ahead.steps} * batch());
  ahead.updates = code_.AllocateFloats(ahead.steps * std::ssize(program.params) *
                                       int64_t{sizeof(ElementUpdate<float>) / sizeof(float)});
  return std::move(code_).Finish();
}

}  // namespace lamina::persistent
