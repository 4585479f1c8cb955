#include "formula/builtins.h"

#include <fmt/ranges.h>

#include <functional>
#include <numbers>

#include "base/fail.h"
#include "base/text.h"

namespace lamina::formula {
namespace {

using Arguments = std::vector<Value>;

struct Builtin {
  static constexpr int kValueAndAxes = -1;

  int arity;
  std::function<Value(const Arguments&)> make;
};

Builtin Primitive(Function function) {
  return {InfoOf(function).arity, [=](const Arguments& all) { return Apply(function, all); }};
}

Builtin Composite(Value (*make)(Value)) {
  return {1, [=](const Arguments& all) { return make(all[0]); }};
}

// The extents of the first argument, with 1 along the axes that the others name.
Extents ReducedExtents(const Arguments& all) {
  const int rank = all[0].node().rank + 1;
  Extents extents = all[0].extents();
  for (size_t i = 1; i < all.size(); ++i) {
    const double given = all[i].number().value_or(NAN);
    if (given != std::floor(given)) Fail("an axis must be a whole number, such as 1 or -1");
    const double axis = given < 0 ? given + rank : given;
    if (axis == 0) {
      Fail("axis {} of {} is the batch axis, which cannot be reduced", given,
           BroadcastTo(all[0], ExtentsOf({}, true)).ShapeText());
    }
    if (axis < 0 || axis >= rank) Fail("{} has no axis {}", all[0].ShapeText(), given);
    extents[kAxes - rank + static_cast<int>(axis)] = 1;
  }
  return extents;
}

Builtin Reduction(Value (*make)(Value, const Extents&)) {
  return {Builtin::kValueAndAxes,
          [=](const Arguments& all) { return make(all[0], ReducedExtents(all)); }};
}

const std::map<std::string, Builtin>& Builtins() {
  using Kind = Node::Kind;
  static const std::map<std::string, Builtin> kAll{
      {"abs", Primitive(Function::kAbs)},
      {"clamp", Primitive(Function::kClamp)},
      {"cos", Primitive(Function::kCos)},
      {"erf", Primitive(Function::kErf)},
      {"exp", Primitive(Function::kExp)},
      {"expm1", Primitive(Function::kExpm1)},
      {"floor", Primitive(Function::kFloor)},
      {"log", Primitive(Function::kLog)},
      {"log1p", Primitive(Function::kLog1p)},
      {"max", Primitive(Function::kMax)},
      {"min", Primitive(Function::kMin)},
      {"pow", Primitive(Function::kPow)},
      {"rsqrt", Primitive(Function::kRsqrt)},
      {"sigmoid", Primitive(Function::kSigmoid)},
      {"sign", Primitive(Function::kSign)},
      {"sin", Primitive(Function::kSin)},
      {"softplus", Primitive(Function::kSoftplus)},
      {"sqrt", Primitive(Function::kSqrt)},
      {"tanh", Primitive(Function::kTanh)},
      {"where", Primitive(Function::kWhere)},
      {"detach", Composite(Detach)},
      {"relu", Composite([](Value x) {
         const Value zero = x.graph->Number(0);
         return Where(LessEqual(x, zero), zero, x);
       })},
      {"silu", Composite([](Value x) { return x * Apply(Function::kSigmoid, {x}); })},
      {"gelu", Composite([](Value x) {
         return 0.5 * x * (1 + Apply(Function::kErf, {1 / std::numbers::sqrt2 * x}));
       })},
      {"sum", Reduction([](Value x, const Extents& to) { return ReduceTo(Kind::kSum, x, to); })},
      {"amax", Reduction([](Value x, const Extents& to) { return ReduceTo(Kind::kMax, x, to); })},
      {"amin", Reduction([](Value x, const Extents& to) { return -ReduceTo(Kind::kMax, -x, to); })},
      {"mean", Reduction([](Value x, const Extents& to) {
         const double share =
             static_cast<double>(RowOf(to).size()) / static_cast<double>(x.row().size());
         return share * ReduceTo(Kind::kSum, x, to);
       })},
  };
  return kAll;
}

}  // namespace

std::vector<std::string> BuiltinNames() {
  std::vector<std::string> names;
  for (const auto& [name, builtin] : Builtins()) names.push_back(name);
  return names;
}

Value CallBuiltin(const std::string& name, const std::vector<Value>& arguments) {
  const auto found = Builtins().find(name);
  if (found == Builtins().end()) {
    const std::string near = Suggest(name, BuiltinNames());
    Fail("unknown function \"{}\"{}", name,
         near.ends_with('?')
             ? near
             : fmt::format("; the functions are: {}", fmt::join(BuiltinNames(), ", ")));
  }
  const auto& [arity, make] = found->second;
  if (arity == Builtin::kValueAndAxes) {
    if (arguments.size() < 2) Fail("{0} needs a value and an axis, as in {0}(x, -1)", name);
  } else if (std::ssize(arguments) != arity) {
    Fail(
        "{} takes {}, and has {}{}", name, Plural(arity, "argument"), arguments.size(),
        Builtins().contains("a" + name) ? fmt::format("; a{}(x, axis) reduces an axis", name) : "");
  }
  return make(arguments);
}

}  // namespace lamina::formula
