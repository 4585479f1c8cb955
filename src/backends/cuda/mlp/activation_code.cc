#include "backends/cuda/mlp/activation_code.h"

#include <algorithm>

#include "formula/gradient.h"
#include "layers/formula/bound_formula.h"

namespace lamina::cuda::mlp {

std::optional<ActivationCode> CodeFor(const std::vector<FormulaPart>& parts, const Shape& row) {
  using Kind = formula::Node::Kind;
  BoundFormula bound(parts, {row});
  const auto params = static_cast<int>(bound.params.size());
  if (bound.result.row() != row || bound.input_count() != 1 + params ||
      params > ActivationCode::kMostParams)
    return std::nullopt;
  std::vector<formula::Value> inputs = bound.params;
  inputs.insert(inputs.begin(), bound.sources[0]);
  const formula::Value one = BroadcastTo(bound.graph.Number(1), bound.result.extents());
  std::vector<formula::Value> results = Gradients(bound.result, one, inputs);
  results.push_back(bound.result);
  const std::vector<bool> needed = NodesUnder(results);

  ActivationCode code{};
  for (int p = 0; p < params; ++p) {
    const formula::Extents& extents = bound.params[p].extents();
    if (formula::RowOf(extents).size() != extents.back()) return std::nullopt;
  }
  std::vector<uint8_t> registers(needed.size());
  for (int id = 0; id < std::ssize(needed); ++id) {
    if (!needed[id] || bound.graph[id].kind != Kind::kNumber) continue;
    if (code.numbers == ActivationCode::kMostNumbers) return std::nullopt;
    registers[id] = 1 + params + code.numbers;
    code.number[code.numbers++] = static_cast<float>(bound.graph[id].number());
  }
  code.end = 1 + params + code.numbers;
  for (int id = 0; id < std::ssize(needed); ++id) {
    const formula::Node& node = bound.graph[id];
    if (!needed[id] || node.kind == Kind::kNumber) continue;
    if (node.reduces() || code.end == ActivationCode::kRegisters) return std::nullopt;
    if (node.kind == Kind::kFunction) {
      ActivationCode::Instruction& instruction = code.instructions[code.end];
      instruction.function = static_cast<uint8_t>(node.function);
      std::ranges::transform(node.arguments, instruction.from,
                             [&](int from) { return registers[from]; });
      registers[id] = code.end++;
    } else {
      registers[id] = node.kind == Kind::kInput ? node.payload : registers[node.arguments[0]];
    }
  }
  code.derivative = registers[results[0].id];
  for (int p = 0; p < params; ++p) code.param_derivatives[p] = registers[results[1 + p].id];
  code.y = registers[bound.result.id];
  return code;
}

}  // namespace lamina::cuda::mlp
