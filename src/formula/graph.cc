#include "formula/graph.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "base/fail.h"

namespace lamina::formula {
namespace {

// A small power is cheaper, and more exact, as products and roots.
std::optional<Value> SmallPower(Value x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == 0.5) return Apply(Function::kSqrt, {x});
  if (exponent == -0.5) return Apply(Function::kRsqrt, {x});
  if (exponent == -1) return 1 / x;
  return std::nullopt;
}

std::optional<Value> Simplified(Function function, const std::vector<Value>& arguments) {
  const Value a = arguments.front();
  const Value b = arguments.back();
  const std::optional<double> right = b.number();
  if (std::ranges::all_of(arguments, [](Value x) { return x.number().has_value(); })) {
    std::array<double, 3> numbers{};
    std::ranges::transform(arguments, numbers.begin(), [](Value x) { return x.node().number(); });
    return a.graph->Number(Evaluate(function, numbers[0], numbers[1], numbers[2]));
  }
  if (function == Function::kMultiply && (a.number() == 1 || right == 1)) return right ? a : b;
  if (function == Function::kAdd && (a.number() == 0 || right == 0)) return right ? a : b;
  if (function == Function::kSubtract && right == 0) return a;
  if (function == Function::kPow && right) return SmallPower(a, *right);
  if (int exponent = 0; function == Function::kDivide && right &&
                        std::frexp(*right, &exponent) == 0.5 && std::abs(exponent) < 100)
    return 1 / *right * a;
  return std::nullopt;
}

}  // namespace

Extents ExtentsOf(const Shape& row, bool batched) {
  if (row.rank() >= kAxes)
    Fail("a row of the shape {} has more than {} axes", row.ToString(), kAxes - 1);
  Extents extents;
  extents.fill(1);
  extents[0] = batched ? kBatch : 1;
  std::ranges::copy(row.dims(), extents.end() - row.rank());
  return extents;
}

Shape RowOf(const Extents& extents, int rank) {
  return Shape(std::vector<int64_t>(extents.end() - rank, extents.end()));
}

double Node::number() const { return std::bit_cast<double>(payload); }

const Node& Value::node() const { return (*graph)[id]; }

std::optional<double> Value::number() const {
  return node().kind == Node::Kind::kNumber ? std::optional(node().number()) : std::nullopt;
}

std::string Value::ShapeText() const {
  const Shape shape = row();
  if (!node().batched()) return shape.ToString();
  return fmt::format("[batch{}{}]", shape.rank() > 0 ? ", " : "", fmt::join(shape.dims(), ", "));
}

Value Graph::Number(double number) {
  return Add({.kind = Node::Kind::kNumber, .payload = std::bit_cast<int64_t>(number)});
}

Value Graph::Input(int index, const Shape& row, bool batched) {
  return Add({.kind = Node::Kind::kInput,
              .payload = index,
              .extents = ExtentsOf(row, batched),
              .rank = row.rank()});
}

Value Graph::Add(const Node& node) {
  const auto [entry, fresh] = ids_.emplace(node, size());
  if (fresh) nodes_.push_back(&entry->first);
  return {this, entry->second};
}

Value Apply(Function function, const std::vector<Value>& arguments) {
  Node node{Node::Kind::kFunction, function};
  for (const Value argument : arguments) {
    for (const int earlier : node.arguments) {
      const Value other{argument.graph, earlier};
      const auto fit = [](int64_t a, int64_t b) { return a == b || a == 1 || b == 1; };
      if (!std::ranges::equal(other.extents(), argument.extents(), fit)) {
        Fail(
            "the shapes {} and {} do not broadcast: from the last axis on, sizes must be equal or "
            "1",
            other.ShapeText(), argument.ShapeText());
      }
    }
    node.arguments.push_back(argument.id);
    node.rank = std::max(node.rank, argument.node().rank);
    std::ranges::transform(node.extents, argument.extents(), node.extents.begin(),
                           std::ranges::max);
  }
  RowOf(node.extents);  // It refuses too many elements.
  // It is simplified as if no argument were broadcast, and the outcome is then broadcast.
  std::vector<Value> bare = arguments;
  for (Value& x : bare) {
    while (x.node().kind == Node::Kind::kBroadcast) x.id = x.node().arguments[0];
  }
  const std::optional<Value> simpler = Simplified(function, bare);
  if (!simpler) return arguments[0].graph->Add(node);
  if (simpler->extents() == node.extents && simpler->node().rank == node.rank) return *simpler;
  return simpler->graph->Add(
      {Node::Kind::kBroadcast, Function::kCopy, {simpler->id}, 0, node.extents, node.rank});
}

std::vector<bool> NodesUnder(const std::vector<Value>& values) {
  const Graph& graph = *values[0].graph;
  std::vector<bool> under(graph.size());
  for (const Value value : values) under[value.id] = true;
  for (int id = graph.size(); id-- > 0;) {
    for (const int argument : graph[id].arguments) under[argument] = under[argument] || under[id];
  }
  return under;
}

Value Detach(Value x) {
  if (x.number()) return x;
  return x.graph->Add(
      {Node::Kind::kDetach, Function::kCopy, {x.id}, 0, x.extents(), x.node().rank});
}

Value BroadcastTo(Value x, const Extents& extents) {
  Node node{Node::Kind::kBroadcast, Function::kCopy, {x.id}, 0, extents, x.node().rank};
  std::ranges::transform(extents, x.extents(), node.extents.begin(), std::ranges::max);
  return node.extents == x.extents() ? x : x.graph->Add(node);
}

Value ReduceTo(Node::Kind kind, Value x, const Extents& extents) {
  Node node{kind, Function::kCopy, {x.id}, 0, extents, x.node().rank};
  std::ranges::transform(extents, x.extents(), node.extents.begin(), std::ranges::min);
  if (node.extents == x.extents()) return x;
  // A sum of sums, or of means, is one sum. Maxima stay apart, since each divides its gradient
  // among its own ties.
  if (kind == Node::Kind::kSum) {
    const auto argument = [&](int index) { return Value{x.graph, x.node().arguments[index]}; };
    if (x.node().kind == kind) return ReduceTo(kind, argument(0), node.extents);
    if (x.node().function == Function::kMultiply && argument(0).number() &&
        argument(1).node().kind == kind)
      return argument(0) * ReduceTo(kind, argument(1), node.extents);
  }
  return x.graph->Add(node);
}

}  // namespace lamina::formula
