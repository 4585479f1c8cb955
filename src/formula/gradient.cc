#include "formula/gradient.h"

#include <algorithm>
#include <numbers>

namespace lamina::formula {
namespace {

// PyTorch's rule since its version 2.14. At a bound, x gets nothing if both bounds are numbers, and
// otherwise shares the gradient with that bound.
Value ClampRule(Value x, Value low, Value high, size_t which, Value g) {
  const Value zero = x.graph->Number(0);
  if (low.number() && high.number()) return Where(Less(low, x) * Less(x, high), g, zero);
  const Value tie = which == 0 ? Equal(x, low) + Equal(x, high) : Equal(x, which == 1 ? low : high);
  const Value in_order = LessEqual(low, high);
  const Value wins = which == 0   ? Equal(Less(x, low) + Less(high, x), zero)
                     : which == 1 ? Less(x, low) * in_order
                                  : Less(high, x) * in_order + Less(high, low);
  return Where(tie * Less(low, high), 0.5 * g, Where(wins, g, zero));
}

// What argument `which` of the function `y` gets of y's gradient `g`, if anything.
std::optional<Value> ChainRule(Value y, size_t which, Value g) {
  const std::vector<int>& arguments = y.node().arguments;
  const auto argument = [&](size_t i) {
    return Value{y.graph, arguments[std::min(i, arguments.size() - 1)]};
  };
  const Value a = argument(0);
  const Value b = argument(1);
  const Value c = argument(2);
  const Value zero = y.graph->Number(0);
  const Value own = argument(which);
  const Value other = which == 0 ? b : a;
  switch (y.node().function) {
    case Function::kCopy:
    case Function::kAdd:
      return g;
    case Function::kNegate:
      return -g;
    case Function::kAbs:
      return g * Apply(Function::kSign, {a});
    case Function::kExp:
      return g * y;
    case Function::kExpm1:
      return g * (1 + y);
    case Function::kLog:
      return g / a;
    case Function::kLog1p:
      return g / (1 + a);
    case Function::kSqrt:
      return g / (2 * y);
    case Function::kRsqrt:
      return -0.5 * g * (y * y * y);
    case Function::kSin:
      return g * Apply(Function::kCos, {a});
    case Function::kCos:
      return -g * Apply(Function::kSin, {a});
    case Function::kTanh:
      return g * (1 - y * y);
    case Function::kErf:
      return 2 * std::numbers::inv_sqrtpi * g * Apply(Function::kExp, {-(a * a)});
    case Function::kSigmoid:
      return g * y * (1 - y);
    case Function::kSoftplus:
      return g * Apply(Function::kSigmoid, {a});
    case Function::kSubtract:
      return which == 0 ? g : -g;
    case Function::kMultiply:
      return g * other;
    case Function::kDivide:
      return which == 0 ? g / b : -g * (y / b);
    case Function::kPow:
      if (which == 0) return Where(b, g * (b * Apply(Function::kPow, {a, -1 + b})), zero);
      return g * Where(Equal(a, zero) * LessEqual(zero, b), zero, y * Apply(Function::kLog, {a}));
    case Function::kMin:
      return Where(Less(other, own), zero, Where(Equal(a, b), 0.5 * g, g));
    case Function::kMax:
      return Where(Less(own, other), zero, Where(Equal(a, b), 0.5 * g, g));
    case Function::kWhere:
      if (which == 0) return std::nullopt;
      return which == 1 ? Where(a, g, zero) : Where(a, zero, g);
    case Function::kClamp:
      return ClampRule(a, b, c, which, g);
    case Function::kSign:
    case Function::kFloor:
    case Function::kLess:
    case Function::kLessEqual:
    case Function::kEqual:
    case Function::kNotEqual:
      break;
  }
  return std::nullopt;
}

// The same for any node. A gradient's extents are at least those of its node.
std::optional<Value> Propagate(Value y, size_t which, Value g) {
  const Value x{y.graph, y.node().arguments[which]};
  if (y.node().kind == Node::Kind::kFunction) return ChainRule(y, which, g);
  if (y.node().kind == Node::Kind::kDetach) return std::nullopt;
  if (!y.node().reduces()) return g;
  // Along the reduced axes, g must be summed before it is spread over them again.
  Extents kept = g.extents();
  for (int axis = 1; axis < kAxes; ++axis) {
    if (y.extents()[axis] != x.extents()[axis]) kept[axis] = 1;
  }
  g = ReduceTo(Node::Kind::kSum, g, kept);
  if (y.node().kind == Node::Kind::kSum) return BroadcastTo(g, x.extents());
  const Value is_largest = Equal(x, y);
  return g / ReduceTo(Node::Kind::kSum, is_largest, y.extents()) * is_largest;
}

// Each term is first summed over the axes that the other lacks, which a broadcast would count
// twice.
Value AddTerms(Value a, Value b) {
  return ReduceTo(Node::Kind::kSum, a, b.extents()) + ReduceTo(Node::Kind::kSum, b, a.extents());
}

}  // namespace

std::vector<Value> Gradients(Value result, Value seed, const std::vector<Value>& inputs) {
  Graph& graph = *result.graph;
  std::vector<bool> leads_to_input(graph.size());
  for (const Value input : inputs) leads_to_input[input.id] = true;
  for (int id = 0; id <= result.id; ++id) {
    for (const int argument : graph[id].arguments)
      leads_to_input[id] = leads_to_input[id] || leads_to_input[argument];
  }

  std::vector<std::optional<Value>> gradients(graph.size());
  gradients[result.id] = BroadcastTo(seed, result.extents());
  for (int id = result.id; id >= 0; --id) {
    const std::optional<Value> gradient = gradients[id];
    const std::vector<int>& arguments = graph[id].arguments;
    for (size_t which = 0; gradient && which < arguments.size(); ++which) {
      const int to = arguments[which];
      if (!leads_to_input[to]) continue;
      const std::optional<Value> passed = Propagate({&graph, id}, which, *gradient);
      if (!passed) continue;
      // What depends on params alone keeps its terms apart. The chain rule is linear, so one sum
      // over the batch at the end does for all.
      const Value term =
          graph[to].batched() ? ReduceTo(Node::Kind::kSum, *passed, graph[to].extents) : *passed;
      std::optional<Value>& total = gradients[to];
      total = total ? AddTerms(*total, term) : term;
    }
  }

  std::vector<Value> found;
  found.reserve(inputs.size());
  for (const Value input : inputs) {
    const Value none = BroadcastTo(graph.Number(0), ExtentsOf(input.row(), true));
    found.push_back(gradients[input.id].value_or(none));
  }
  return found;
}

}  // namespace lamina::formula
