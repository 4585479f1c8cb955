#include "persistent/formulas.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

namespace lamina::persistent {
namespace {

using Node = formula::Node;

int WidthOf(formula::Value value) {
  return static_cast<int>(formula::RowOf(value.extents()).size());
}

// The nodes that an expression computes or loads, in order. A reduction is loaded.
std::vector<int> NodesOf(formula::Value value) {
  std::set<int> nodes{value.id};
  for (int id = value.id; id >= 0; --id) {
    const Node& node = (*value.graph)[id];
    if (nodes.contains(id) && !node.reduces())
      nodes.insert(node.arguments.begin(), node.arguments.end());
  }
  return {nodes.begin(), nodes.end()};
}

// The register of each of those nodes. One is used again after its value's last reader.
std::map<int, int> RegistersOf(const formula::Graph& graph, const std::vector<int>& nodes) {
  std::map<int, int> last_reader;
  for (const int id : nodes) {
    for (const int argument : graph[id].arguments) last_reader[argument] = id;
  }
  std::map<int, int> registers;
  std::vector<int> holders;
  for (const int id : nodes) {
    const auto free =
        std::ranges::find_if(holders, [&](int held) { return last_reader[held] <= id; });
    registers[id] = static_cast<int>(free - holders.begin());
    free == holders.end() ? holders.push_back(id) : void(*free = id);
  }
  return registers;
}

bool FitsRegisters(formula::Value value) {
  return std::ranges::all_of(RegistersOf(*value.graph, NodesOf(value)),
                             [](const auto& each) { return each.second < kFormulaRegisters; });
}

}  // namespace

FormulaLowering::FormulaLowering(Builder& net, std::shared_ptr<const formula::Graph> graph,
                                 std::vector<Value> sources, std::vector<Param> params)
    : net_(&net),
      graph_(std::move(graph)),
      sources_(std::move(sources)),
      params_(std::move(params)) {
  for (const Param param : params_) net.AsRow(param);
}

bool FormulaLowering::Suits(const std::vector<formula::Value>& values) {
  const std::vector<bool> needed = formula::NodesUnder(values);
  std::set<std::vector<int64_t>> wide_rows;
  for (int id = 0; id < std::ssize(needed); ++id) {
    if (!needed[id]) continue;
    const formula::Value value{values[0].graph, id};
    if (WidthOf(value) > 1) wide_rows.insert(formula::RowOf(value.extents()).dims());
    if (!value.node().reduces()) continue;
    const formula::Value argument{value.graph, value.node().arguments[0]};
    if (WidthOf(value) > 1 || value.node().batched() != argument.node().batched() ||
        !FitsRegisters(argument))
      return false;
  }
  return wide_rows.size() <= 1 && std::ranges::all_of(values, FitsRegisters);
}

Matrix FormulaLowering::MatrixOf(formula::Value leaf) {
  const Node& node = leaf.node();
  if (node.reduces()) {
    if (!reductions_.contains(leaf.id)) {
      const Matrix stored = Store(
          {leaf.graph, node.arguments[0]},
          node.kind == Node::Kind::kSum ? Expression::Use::kRowSums : Expression::Use::kRowMaxima);
      reductions_[leaf.id] = stored;
    }
    return reductions_[leaf.id];
  }
  if (seed_.contains(node.payload)) return seed_[node.payload];
  const int64_t param = node.payload - std::ssize(sources_);
  return param < 0 ? net_->MatrixOf(sources_[node.payload]) : net_->at(params_[param]).matrix;
}

FormulaLowering::Compiled FormulaLowering::Compile(formula::Value value, Expression::Use use) {
  using Kind = FormulaStep::Kind;
  const std::vector<int> nodes = NodesOf(value);
  const std::map<int, int> registers = RegistersOf(*value.graph, nodes);
  std::vector<FormulaStep> steps;
  Assembler::Uses uses;
  for (const int id : nodes) {
    const formula::Value own{value.graph, id};
    const Node& node = own.node();
    FormulaStep& step = steps.emplace_back(FormulaStep{
        Kind::kFunction, node.function, static_cast<uint8_t>(registers.at(id)), 0, 0, 0, 0, {}});
    if (node.kind == Node::Kind::kInput || node.reduces()) {
      step.kind = WidthOf(own) > 1 ? Kind::kLoad : Kind::kLoadFirst;
      step.matrix = uses.reads.emplace_back(MatrixOf(own));
    } else if (node.kind == Node::Kind::kNumber) {
      step.kind = Kind::kNumber;
      step.number = static_cast<float>(node.number());
    } else if (node.kind == Node::Kind::kRealRows) {
      step.kind = Kind::kRealRows;
    } else {
      const auto argument = [&](size_t i) {
        return static_cast<uint8_t>(
            registers.at(node.arguments[std::min(i, node.arguments.size() - 1)]));
      };
      step.a = argument(0);
      step.b = argument(1);
      step.c = argument(2);
    }
  }
  std::vector<FormulaStep>& all = net_->code_.program().formula_steps;
  const Expression expression{static_cast<int>(all.size()), static_cast<int>(steps.size()),
                              WidthOf(value), use, 0};
  all.insert(all.end(), steps.begin(), steps.end());
  return {expression, std::move(uses)};
}

Matrix FormulaLowering::Store(formula::Value value, Expression::Use use) {
  const auto [expression, uses] = Compile(value, use);
  return net_->MatrixOf(net_->Make(Instruction::Kind::kExpression, {.expression = expression}, uses,
                                   use == Expression::Use::kElements ? expression.width : 1,
                                   false));
}

void FormulaLowering::Append(formula::Value value, const Output& output) {
  const auto [expression, uses] = Compile(value, Expression::Use::kElements);
  net_->code_.Append(Instruction::Kind::kExpression, {.output = output, .expression = expression},
                     uses);
}

// A param changes only once every instruction that reads it has been added.
void FormulaLowering::AppendGradients(const std::vector<formula::Value>& gradients) {
  if (gradients.empty()) return;
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (net_->at(sources_[i]).trainable) Append(gradients[i], net_->GradientOf(sources_[i]));
  }
  std::vector<std::pair<Param, Matrix>> terms;
  for (size_t i = 0; i < params_.size(); ++i) {
    if (!params_[i].learns) continue;
    const bool single = net_->at(params_[i]).width == 1;
    terms.emplace_back(params_[i],
                       Store(gradients[sources_.size() + i],
                             single ? Expression::Use::kRowSums : Expression::Use::kElements));
  }
  for (const auto& [param, term] : terms) net_->AppendSumRows(param, term);
}

Value FormulaLowering::AddLayer(formula::Value result, const std::vector<formula::Value>& gradients,
                                int seed_index) {
  const bool trainable =
      std::ranges::any_of(params_, &Param::learns) ||
      std::ranges::any_of(sources_, [&](Value source) { return net_->at(source).trainable; });
  const auto [expression, uses] = Compile(result, Expression::Use::kElements);
  const Value y = net_->Make(Instruction::Kind::kExpression, {.expression = expression}, uses,
                             expression.width, trainable);
  net_->OnGradient(y, [lowering = *this, gradients, seed_index](Matrix dy) mutable {
    lowering.seed_[seed_index] = dy;
    lowering.AppendGradients(gradients);
  });
  return y;
}

void FormulaLowering::AddLoss(const std::vector<formula::Value>& metrics, int first_metric,
                              const std::vector<formula::Value>& gradients) {
  for (const formula::Value metric : metrics) {
    auto [expression, uses] = Compile(metric, Expression::Use::kMetric);
    expression.metric = first_metric++;
    net_->code_.Append(Instruction::Kind::kExpression, {.expression = expression}, uses);
  }
  net_->backward_.emplace_back(
      [lowering = *this, gradients]() mutable { lowering.AppendGradients(gradients); });
}

}  // namespace lamina::persistent
