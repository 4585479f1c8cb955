#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "interop/onnx/import/operators.h"

namespace lamina::importing {
namespace {

using X = std::span<const double>;

double Truth(bool holds) { return holds ? 1 : 0; }
double Clamped(double x, double low, double high) { return std::min(std::max(x, low), high); }

// An operator that is one function of its inputs, and then of some attributes.
struct PlainOperator {
  const char* name;
  size_t inputs;
  Function function;
  std::vector<std::pair<std::string_view, double>> attributes{};
  bool is_comparison = false;
};

const std::vector<PlainOperator>& PlainOperators() {
  // clang-format off
  static const std::vector<PlainOperator> kAll{
      {"Abs", 1, {"abs($0)", [](X x) { return std::abs(x[0]); }}},
      {"Ceil", 1, {"-floor(-$0)", [](X x) { return std::ceil(x[0]); }}},
      {"Cos", 1, {"cos($0)", [](X x) { return std::cos(x[0]); }}},
      {"Erf", 1, {"erf($0)", [](X x) { return std::erf(x[0]); }}},
      {"Exp", 1, {"exp($0)", [](X x) { return std::exp(x[0]); }}},
      {"Floor", 1, {"floor($0)", [](X x) { return std::floor(x[0]); }}},
      {"Log", 1, {"log($0)", [](X x) { return std::log(x[0]); }}},
      {"Neg", 1, {"-$0", [](X x) { return -x[0]; }}},
      {"Reciprocal", 1, {"1 / $0", [](X x) { return 1 / x[0]; }}},
      {"Sign", 1, {"sign($0)", [](X x) { return Truth(x[0] > 0) - Truth(x[0] < 0); }}},
      {"Sin", 1, {"sin($0)", [](X x) { return std::sin(x[0]); }}},
      {"Sqrt", 1, {"sqrt($0)", [](X x) { return std::sqrt(x[0]); }}},
      {"Sub", 2, {"$0 - $1", [](X x) { return x[0] - x[1]; }}},
      {"Where", 3, {"where($0, $1, $2)", [](X x) { return x[0] != 0 ? x[1] : x[2]; }}},

      {"Relu", 1, {"relu($0)", [](X x) { return std::max(x[0], 0.0); }}},
      {"Sigmoid", 1, {"sigmoid($0)", [](X x) { return Logistic(x[0]); }}},
      {"Tanh", 1, {"tanh($0)", [](X x) { return std::tanh(x[0]); }}},
      {"Softplus", 1, {"softplus($0)", [](X x) { return SoftPlus(x[0]); }}},
      {"Softsign", 1, {"$0 / (1 + abs($0))", [](X x) { return x[0] / (1 + std::abs(x[0])); }}},
      {"Mish", 1, {"$0 * tanh(softplus($0))", [](X x) { return x[0] * std::tanh(SoftPlus(x[0])); }}},
      {"HardSwish", 1, {"$0 * clamp($0 + 3, 0, 6) / 6", [](X x) { return x[0] * Clamped(x[0] + 3, 0, 6) / 6; }}},
      {"PRelu", 2, {"where($0 > 0, $0, $1 * $0)", [](X x) { return x[0] > 0 ? x[0] : x[1] * x[0]; }}},
      {"LeakyRelu", 1, {"where($0 > 0, $0, $1 * $0)", [](X x) { return x[0] > 0 ? x[0] : x[1] * x[0]; }},
       {{"alpha", 0.01}}},
      {"ThresholdedRelu", 1, {"where($0 > $1, $0, 0)", [](X x) { return x[0] > x[1] ? x[0] : 0; }}, {{"alpha", 1}}},
      {"Swish", 1, {"$0 * sigmoid($1 * $0)", [](X x) { return x[0] * Logistic(x[1] * x[0]); }}, {{"alpha", 1}}},
      {"HardSigmoid", 1, {"clamp($1 * $0 + $2, 0, 1)", [](X x) { return Clamped(x[1] * x[0] + x[2], 0, 1); }},
       {{"alpha", 0.2}, {"beta", 0.5}}},
      {"Elu", 1, {"relu($0) + $1 * expm1(min($0, 0))", [](X x) { return x[0] > 0 ? x[0] : x[1] * std::expm1(x[0]); }},
       {{"alpha", 1}}},
      {"Celu", 1, {"relu($0) + $1 * expm1(min($0, 0) / $1)",
                   [](X x) { return x[0] > 0 ? x[0] : x[1] * std::expm1(x[0] / x[1]); }}, {{"alpha", 1}}},
      {"Selu", 1, {"$2 * (relu($0) + $1 * expm1(min($0, 0)))",
                   [](X x) { return x[2] * (x[0] > 0 ? x[0] : x[1] * std::expm1(x[0])); }},
       {{"alpha", 1.67326319}, {"gamma", 1.05070102}}},

      {"Equal", 2, {"$0 == $1", [](X x) { return Truth(x[0] == x[1]); }}, {}, true},
      {"Less", 2, {"$0 < $1", [](X x) { return Truth(x[0] < x[1]); }}, {}, true},
      {"LessOrEqual", 2, {"$0 <= $1", [](X x) { return Truth(x[0] <= x[1]); }}, {}, true},
      {"Greater", 2, {"$0 > $1", [](X x) { return Truth(x[0] > x[1]); }}, {}, true},
      {"GreaterOrEqual", 2, {"$0 >= $1", [](X x) { return Truth(x[0] >= x[1]); }}, {}, true},
      {"IsNaN", 1, {"$0 != $0", [](X x) { return Truth(std::isnan(x[0])); }}, {}, true},
      {"Not", 1, {"$0 == 0", [](X x) { return Truth(x[0] == 0); }}, {}, true},
      {"And", 2, {"$0 && $1", [](X x) { return Truth(x[0] != 0 && x[1] != 0); }}, {}, true},
      {"Or", 2, {"$0 || $1", [](X x) { return Truth(x[0] != 0 || x[1] != 0); }}, {}, true}};
  // clang-format on
  return kAll;
}

// clang-format off
constexpr Function kQuotient{"$0 / $1", [](X x) { return x[0] / x[1]; }};
constexpr Function kPower{"pow($0, $1)", [](X x) { return std::pow(x[0], x[1]); }};
constexpr Function kSquare{"$0 * $0", [](X x) { return x[0] * x[0]; }};
constexpr Function kRoot{"sqrt($0)", [](X x) { return std::sqrt(x[0]); }};
constexpr Function kTruncated{"sign($0) * floor(abs($0))", [](X x) { return std::trunc(x[0]); }};
constexpr Function kNonZero{"$0 != 0", [](X x) { return Truth(x[0] != 0); }};
constexpr Function kModulus{"$0 - floor($0 / $1) * $1", [](X x) { return x[0] - std::floor(x[0] / x[1]) * x[1]; }};
constexpr Function kRemainder{"$0 - sign($0) * floor(abs($0 / $1)) * abs($1)", [](X x) { return std::fmod(x[0], x[1]); }};
constexpr Function kSmaller{"min($0, $1)", [](X x) { return std::min(x[0], x[1]); }};
constexpr Function kLarger{"max($0, $1)", [](X x) { return std::max(x[0], x[1]); }};
constexpr Function kClamp{"clamp($0, $1, $2)", [](X x) { return Clamped(x[0], x[1], x[2]); }};
constexpr Function kGeluByErf{"gelu($0)", [](X x) { return x[0] * std::erfc(-x[0] / std::numbers::sqrt2) / 2; }};
constexpr Function kGeluByTanh{"$0 * sigmoid(1.59576912 * ($0 + 0.044715 * $0 * $0 * $0))",
                               [](X x) { return x[0] * Logistic(1.59576912 * (x[0] + 0.044715 * std::pow(x[0], 3))); }};
constexpr Function kSumOver{"sum($0, $a)", [](X x) { return std::reduce(x.begin(), x.end()); }};
constexpr Function kMinOver{"amin($0, $a)", [](X x) { return std::ranges::min(x); }};
// clang-format on

Value Number(double number) { return ValueOf(Constant(number)); }

// The same numbers, with another type.
Value Retyped(const Value& x, bool integer) {
  if (x->integer == integer) return x;
  // A copy of a function would be computed twice, with params of its own.
  static constexpr Function kSame{"$0", [](X same) { return same[0]; }};
  Term term = *x;
  if (x->function != nullptr) {
    term.function = &kSame;
    term.arguments = {x};
    term.reduced.clear();
  }
  term.integer = integer;
  return std::make_shared<Term>(std::move(term));
}

Values ImportPlain(const PlainOperator& own, const Node& node) {
  Values arguments;
  for (size_t i = 0; i < own.inputs; ++i) arguments.push_back(node.Input(i));
  for (const auto& [name, usual] : own.attributes)
    arguments.push_back(Number(node.Real(name, usual)));
  const Value y = Apply(node.net, own.function, arguments);
  y->integer = y->integer || own.is_comparison;
  return {y};
}

// Whether adding it to scores hides each step from those before it, and does nothing else.
bool IsCausalMask(const Term& mask, const Term& scores) {
  constexpr double kHidden = -1e4;
  const int64_t steps = scores.shape[-1];
  if (!mask.constant || mask.rank() < 2 || mask.rank() > scores.rank() || mask.shape[-1] != steps ||
      mask.shape[-2] != steps || scores.shape[-2] != steps)
    return false;
  for (int64_t i = 0; i < mask.shape.size(); ++i) {
    const double value = (*mask.constant)[i];
    if (i % steps > i / steps % steps ? value > kHidden : value != 0) return false;
  }
  return true;
}

Values ImportAdd(const Node& node) {
  NetBuilder& net = node.net;
  const bool swaps = node.Input(0)->constant.has_value();
  const Value& x = node.Input(swaps ? 1 : 0);
  const Value& other = node.Input(swaps ? 0 : 1);
  if (FoldIntoLayer(net, x, other, "bias")) return {x};
  const auto add = [&net, x, other] { return Apply(net, kSum, {x, other}); };
  if (!x->scores || x->scores->normalized || !IsCausalMask(*other, *x)) return {add()};
  AttentionScores scores = *x->scores;
  scores.causal = true;
  return {WithScores(*x, scores, add)};
}

// A factor of attention's queries, keys or scores becomes its scale. Otherwise the result is null.
Value ScaledForAttention(const Node& node, const Value& x, double factor) {
  if (x->constant || x->integer || !(factor > 0) || !std::isfinite(factor)) return nullptr;
  if (x->scores && !x->scores->normalized && !x->scores->causal) {
    AttentionScores scores = *x->scores;
    scores.scale *= factor;
    return WithScores(*x, scores, [&net = node.net, x, factor] { return Scale(net, x, factor); });
  }
  const bool leads_to_product = node.reader == "MatMul" || node.reader == "Transpose";
  return x->stored && leads_to_product ? Scale(node.net, x, factor) : nullptr;
}

Values ImportMul(const Node& node) {
  const bool swaps = node.Input(0)->constant.has_value();
  const Value& x = node.Input(swaps ? 1 : 0);
  const Value& other = node.Input(swaps ? 0 : 1);
  if (FoldIntoLayer(node.net, x, other, "weight")) return {x};
  if (other->is_number() && other->rank() <= x->rank()) {
    if (Value scaled = ScaledForAttention(node, x, other->constant->Number())) return {scaled};
  }
  return {Apply(node.net, kProduct, {x, other})};
}

Values ImportDiv(const Node& node) {
  const Value& x = node.Input(0);
  const Value& divisor = node.Input(1);
  if (divisor->is_number() && divisor->rank() <= x->rank()) {
    if (Value scaled = ScaledForAttention(node, x, 1 / divisor->constant->Number()))
      return {scaled};
  }
  const Value y = Apply(node.net, kQuotient, {x, divisor});
  return {x->integer ? Apply(node.net, kTruncated, {y}) : y};
}

Values ImportPow(const Node& node) {
  const Value& x = node.Input(0);
  const Value& power = node.Input(1);
  if (power->is_number() && power->rank() <= x->rank() && power->constant->IsAll(2))
    return {Apply(node.net, kSquare, {x})};
  const Value y = Apply(node.net, kPower, {x, power});
  y->integer = x->integer;
  return {x->integer ? Apply(node.net, kTruncated, {y}) : y};
}

Values ImportClip(const Node& node) {
  const auto bound = [&](size_t i, const char* name) -> Value {
    if (node.Has(i)) return node.Input(i);
    return node.Attribute(name) != nullptr ? Number(node.Real(name, 0)) : nullptr;
  };
  const Value& x = node.Input(0);
  const Value low = bound(1, "min"), high = bound(2, "max");
  if (low && high) return {Apply(node.net, kClamp, {x, low, high})};
  return {low    ? Apply(node.net, kLarger, {x, low})
          : high ? Apply(node.net, kSmaller, {x, high})
                 : x};
}

Value Cast(NetBuilder& net, const Value& x, bool integer) {
  return Retyped(integer && !x->integer ? Apply(net, kTruncated, {x}) : x, integer);
}

Values ImportCast(const Node& node) {
  const int64_t type = node.Int("to", 0);
  if (type == onnx::TensorProto::BOOL)
    return {Retyped(Apply(node.net, kNonZero, {node.Input(0)}), true)};
  return {Cast(node.net, node.Input(0), IsIntegerType(type))};
}

Value OfAllInputs(const Node& node, const Function& function) {
  Value result = node.Input(0);
  for (size_t i = 1; i < node.inputs.size(); ++i)
    result = Apply(node.net, function, {result, node.Input(i)});
  return result;
}

// `reduce` keeps the axes.
Values ImportReduction(const Node& node, const std::function<Value(const std::set<int>&)>& reduce) {
  const int rank = node.Input(0)->rank();
  Dims named = node.IntsOrInput("axes", 1);
  if (named.empty() && node.Int("noop_with_empty_axes", 0) == 0) named = Sequence(rank);
  std::set<int> axes;
  for (const int64_t axis : named) axes.insert(ResolveAxis(axis, rank));
  const Value y = reduce(axes);
  if (node.Int("keepdims", 1) != 0) return {y};
  const Shape shape = GraphShape(node.net, *y);
  Dims kept;
  for (int axis = 0; axis < rank; ++axis) {
    if (!axes.contains(axis)) kept.push_back(shape[axis]);
  }
  return {Reshape(node.net, y, Shape(kept))};
}

void AddReductions(Operators& all) {
  const auto add = [&](const char* name, const Function& function, bool squares, bool takes_root) {
    const auto import = [=, &function](const Node& node) {
      return ImportReduction(node, [&](const std::set<int>& axes) {
        const Value x = squares ? Apply(node.net, kSquare, {node.Input(0)}) : node.Input(0);
        const Value y = Reduce(node.net, function, x, axes);
        return takes_root ? Apply(node.net, kRoot, {y}) : y;
      });
    };
    all[name] = {import, {"axes", "keepdims", "noop_with_empty_axes"}, true};
  };
  add("ReduceMean", kMeanOver, false, false);
  add("ReduceSum", kSumOver, false, false);
  add("ReduceMax", kMaxOver, false, false);
  add("ReduceMin", kMinOver, false, false);
  add("ReduceSumSquare", kSumOver, true, false);
  add("ReduceL2", kSumOver, true, true);
}

}  // namespace

void AddElementwiseOperators(Operators& all) {
  for (const PlainOperator& own : PlainOperators()) {
    Operator& entry = all[own.name] = {std::bind_front(ImportPlain, std::cref(own)), {}, true};
    for (const auto& [name, usual] : own.attributes) entry.attributes.push_back(name);
  }
  all["Add"] = {ImportAdd, {}, true};
  all["Mul"] = {ImportMul, {}, true};
  all["Div"] = {ImportDiv, {}, true};
  all["Pow"] = {ImportPow, {}, true};
  all["Clip"] = {ImportClip, {"min", "max"}, true};
  all["Cast"] = {ImportCast, {"to", "saturate", "round_mode"}, true};
  const auto add = [&](const char* name, Value (*import)(const Node&),
                       std::vector<std::string_view> attributes = {}) {
    all[name] = {[import](const Node& node) { return Values{import(node)}; }, std::move(attributes),
                 true};
  };
  add("CastLike",
      [](const Node& node) { return Cast(node.net, node.Input(0), node.Input(1)->integer); },
      {"saturate", "round_mode"});
  add("Mod",
      [](const Node& node) {
        return Apply(node.net, node.Int("fmod", 0) != 0 ? kRemainder : kModulus,
                     {node.Input(0), node.Input(1)});
      },
      {"fmod"});
  add("Min", [](const Node& node) { return OfAllInputs(node, kSmaller); });
  add("Max", [](const Node& node) { return OfAllInputs(node, kLarger); });
  add("Sum", [](const Node& node) { return OfAllInputs(node, kSum); });
  add("Mean", [](const Node& node) {
    return Apply(node.net, kQuotient,
                 {OfAllInputs(node, kSum), Number(static_cast<double>(node.inputs.size()))});
  });
  add("Gelu",
      [](const Node& node) {
        return Apply(node.net,
                     node.Text("approximate", "none") == "tanh" ? kGeluByTanh : kGeluByErf,
                     {node.Input(0)});
      },
      {"approximate=none|tanh"});
  AddReductions(all);
}

}  // namespace lamina::importing
