#include "backends/cuda/mlp/linked_formulas.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/formula/load_kernel.h"
#include "backends/cuda/formula/nvjitlink.h"
#include "backends/cuda/formula/source.h"
#include "formula/gradient.h"
#include "layers/formula/bound_formula.h"

namespace lamina::cuda::mlp {

// What nvcc made of linked_kernels.cu. The build defines it.
std::string_view LinkedKernelsObject();

namespace {

// Sets r<id> to the value of each node that the results need. Nothing if one of them reduces.
std::optional<std::string> StatementsFor(const std::vector<formula::Value>& results) {
  using Kind = formula::Node::Kind;
  const std::vector<bool> needed = NodesUnder(results);
  std::string text;
  for (int id = 0; id < std::ssize(needed); ++id) {
    const formula::Node& node = (*results[0].graph)[id];
    if (!needed[id]) continue;
    if (node.reduces()) return std::nullopt;
    std::array<int, 3> from{};
    std::ranges::copy(node.arguments, from.begin());
    text += fmt::format("R r{};\n{}\n", id,
                        node.kind == Kind::kNumber  ? NumberStatement(id, node.number())
                        : node.kind == Kind::kInput ? fmt::format("r{} = x{};", id, node.payload)
                                                    : CallStatement(id, node.function, from));
  }
  return text;
}

}  // namespace

std::optional<int> LinkedFormulas::Add(Device& device, const std::vector<FormulaPart>& parts,
                                       const Shape& row) {
  BoundFormula bound(parts, {row});
  const auto params = static_cast<int>(bound.params.size());
  const auto along_last_axis = [](formula::Value param) {
    return formula::RowOf(param.extents()).size() == param.extents().back();
  };
  if (bound.result.row() != row || bound.input_count() != 1 + params ||
      params > kMostFormulaParams || !std::ranges::all_of(bound.params, along_last_axis))
    return std::nullopt;
  std::vector<formula::Value> inputs = bound.params;
  inputs.insert(inputs.begin(), bound.sources[0]);
  const formula::Value one = BroadcastTo(bound.graph.Number(1), bound.result.extents());
  std::vector<formula::Value> results = Gradients(bound.result, one, inputs);
  results.insert(results.begin(), bound.result);
  results.resize(2 + kMostFormulaParams, bound.graph.Number(0));
  std::optional<std::string> body = StatementsFor(results);
  if (!body || !CanLinkFor(RealCapability(device))) return std::nullopt;
  *body += fmt::format("return {{r{}, r{}, r{}, r{}}};", results[0].id, results[1].id,
                       results[2].id, results[3].id);
  const auto number = static_cast<int>(std::ranges::find(bodies_, *body) - bodies_.begin());
  if (number == std::ssize(bodies_)) bodies_.push_back(*body);
  return number;
}

CUfunction LinkedFormulas::Kernel(Device& device, const std::string& name,
                                  bool approximates) const {
  std::string source =
      "using R = float;\n"
      "extern \"C\" __device__ float4 lamina_activate(int formula, R x0, R x1, R x2) {\n";
  for (size_t i = 0; i < bodies_.size(); ++i) {
    if (i + 1 < bodies_.size()) source += fmt::format("if (formula == {}) ", i);
    source += fmt::format("{{\n{}\n}}\n", bodies_[i]);
  }
  source += "}\n";
  if (approximates) source.insert(0, kApproximateFunctions);
  return LoadKernel(device, source, name, [&] {
    return CompileAndLink(source, LinkedKernelsObject(),
                          {.capability = RealCapability(device), .approximates = approximates});
  });
}

}  // namespace lamina::cuda::mlp
