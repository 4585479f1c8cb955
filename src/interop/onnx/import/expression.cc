#include "interop/onnx/import/expression.h"

#include <cmath>

#include "base/fail.h"

namespace lamina::importing {
namespace {

void AddTerms(const Value& x, Values& terms) {
  if (std::ranges::count(terms, x) > 0) return;
  for (const Value& argument : x->arguments) AddTerms(argument, terms);
  terms.push_back(x);
}

Constant ComputeReduction(const Term& term, const Constant& x) {
  const int rank = x.shape().rank();
  Dims order = Sequence(rank);
  std::ranges::stable_partition(
      order, [&](int64_t axis) { return !term.reduced.contains(static_cast<int>(axis) - rank); });
  Shape shape = x.shape();
  for (const int axis : term.reduced) shape = WithExtent(shape, axis, 1);
  if (x.shape().size() == 0) Fail("it reduces a tensor with no elements");
  const Constant rows = x.Transposed(order);
  const int64_t width = x.shape().size() / shape.size();
  return Constant::Make(shape, shape.size(), [&](int64_t i) {
    return term.function->compute(std::span(rows.values()).subspan(i * width, width));
  });
}

// Folds it if its arguments are constants. Otherwise it keeps within what one formula may have.
Value Finished(NetBuilder& net, Term term) {
  constexpr size_t kMostTerms = 32;
  std::vector<Constant> constants;
  for (const Value& argument : term.arguments) {
    if (argument->constant) constants.push_back(*argument->constant);
  }
  if (constants.size() == term.arguments.size())
    return ValueOf(Compute(term, constants), term.integer);
  Value x = std::make_shared<Term>(std::move(term));
  if (TermsOf(x).size() <= kMostTerms) return x;
  for (const Value& argument : x->arguments) {
    if (argument->function != nullptr) Store(net, argument);
  }
  return x;
}

}  // namespace

Constant Compute(const Term& term, const std::vector<Constant>& arguments) {
  if (!term.reduced.empty()) return ComputeReduction(term, arguments[0]);
  Shape shape;
  int64_t largest = 0;
  for (const Constant& argument : arguments) {
    shape = Broadcast(shape, argument.shape());
    largest = std::max(largest, argument.shape().size());
  }
  std::vector<Constant> expanded;
  for (const Constant& argument : arguments)
    expanded.push_back(argument.shape().size() == 1 ? argument : argument.Expanded(shape));
  std::vector<double> x(arguments.size());
  return Constant::Make(shape, largest, [&](int64_t i) {
    for (size_t a = 0; a < x.size(); ++a)
      x[a] = expanded[a][expanded[a].shape().size() == 1 ? 0 : i];
    return term.function->compute(x);
  });
}

Values TermsOf(const Value& x) {
  Values terms;
  AddTerms(x, terms);
  return terms;
}

bool IsLearned(const Term& constant) {
  return !constant.integer && !constant.constant->name().empty() &&
         std::ranges::all_of(constant.constant->values(),
                             [](double value) { return std::abs(value) < 1e4; });
}

Value Apply(NetBuilder& net, const Function& function, Values arguments) {
  Term term{Shape(), LineUp(net, arguments), arguments.back()->integer};
  for (const Value& argument : arguments) term.shape = Broadcast(term.shape, argument->shape);
  for (const Value& argument : arguments) {
    // Only a constant may be repeated along the batch's axis.
    if (argument->batch && argument->shape[argument->batch->axis] != term.shape[term.batch->axis])
      RequireNoBatch(*argument, 0, argument->rank());
  }
  term.function = &function;
  term.arguments = std::move(arguments);
  return Finished(net, std::move(term));
}

Value Reduce(NetBuilder& net, const Function& function, const Value& x, const std::set<int>& axes) {
  if (axes.empty()) return x;
  Term term{x->shape, x->batch, x->integer};
  for (const int axis : axes) {
    RequireNoBatch(*x, axis, axis + 1);
    term.shape = WithExtent(term.shape, axis, 1);
    term.reduced.insert(axis - x->rank());
  }
  term.function = &function;
  term.arguments = {x};
  return Finished(net, std::move(term));
}

bool FoldIntoLayer(NetBuilder& net, const Value& x, const Value& constant,
                   const std::string& param) {
  if (!constant->constant || !x->stored || x->shared || !x->stored->view.is_whole() ||
      x->stored->scale != 1 || constant->rank() > x->rank())
    return false;
  const NetBuilder::Layer& layer = net.layer(x->stored->layer);
  if (!layer.channel_axis || layer.params.contains("bias") || layer.params.contains(param) ||
      (param != "bias" && !layer.unset.contains(param)))
    return false;
  // The constant must vary along the layer's channels, and along nothing else.
  const int64_t channels = layer.row[*layer.channel_axis];
  const Shape shape = WithRank(constant->shape, x->rank());
  for (int axis = 0; axis < x->rank() && shape.size() == channels; ++axis) {
    if (shape[axis] != channels || x->shape[axis] != channels ||
        (x->batch && x->batch->axis == axis) ||
        x->shape.Count(0, axis) != layer.row.Count(0, *layer.channel_axis))
      continue;
    net.AddParam(x->stored->layer, param, constant->constant->Reshaped({channels}));
    return true;
  }
  return false;
}

}  // namespace lamina::importing
