// Exporters spell one activation or norm in many ways. So these are known by what they compute on
// trial inputs, and not by their operators.
#include <fmt/format.h>

#include <cmath>
#include <map>
#include <numbers>

#include "interop/onnx/import/expression.h"
#include "lamina/random.h"

namespace lamina::importing {
namespace {

// What x would be if `input` were that constant. Nothing if x depends on anything else, or if a
// constant of its own would make it larger.
std::optional<Constant> Evaluate(const Value& x, const Value& input, const Constant& trial) {
  std::map<const Term*, Constant> known{{input.get(), trial}};
  const Values before = TermsOf(input);
  for (const Value& term : TermsOf(x)) {
    if (!term->is_number() && std::ranges::count(before, term) > 0) continue;
    if (term->constant && term->shape.size() <= trial.shape().size())
      known.emplace(term.get(), *term->constant);
    std::vector<Constant> arguments;
    for (const Value& argument : term->arguments) {
      if (known.contains(argument.get())) arguments.push_back(known.at(argument.get()));
    }
    if (term->function == nullptr || arguments.size() < term->arguments.size()) continue;
    const Constant result = Compute(*term, arguments);
    if (result.shape().size() <= trial.shape().size()) known.emplace(term.get(), result);
  }
  const auto found = known.find(x.get());
  if (found == known.end() || found->second.shape().size() != trial.shape().size())
    return std::nullopt;
  return found->second;
}

// The exporter's constants are rounded to fp32.
bool AreClose(double a, double b) { return std::abs(a - b) <= 1e-6 * std::max(1.0, std::abs(b)); }

// The numbers among its terms, which may be the bounds of a clamp, or an epsilon.
std::vector<double> NumbersIn(const Value& x) {
  std::vector<double> numbers;
  for (const Value& term : TermsOf(x)) {
    if (term->is_number() && std::isfinite(term->constant->Number()))
      numbers.push_back(term->constant->Number());
  }
  return numbers;
}

struct KnownActivation {
  LayerType type;
  std::function<double(double)> compute;
  std::string settings{};
};

// `slope` is what the function gives for -1, negated.
std::vector<KnownActivation> ActivationsWith(double slope) {
  const auto alpha = static_cast<float>(-slope / std::expm1(-1.0));
  return {{kReLU, [](double x) { return std::max(x, 0.0); }},
          {kReLU, [=](double x) { return x > 0 ? x : std::clamp(slope, 0.0, 0.5) * x; },
           fmt::format("relu_conf {{ negative_slope: {} }}", NumberText(slope))},
          {kSigmoid, Logistic},
          {kTanh, [](double x) { return std::tanh(x); }},
          {kGELU, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
          {kGELUTanh,
           [](double x) {
             return x * Logistic(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
           }},
          {kSiLU, [](double x) { return x * Logistic(x); }},
          {kMish, [](double x) { return x * std::tanh(SoftPlus(x)); }},
          {kHardSwish, [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }},
          {kELU, [=](double x) { return x > 0 ? x : alpha * std::expm1(x); },
           fmt::format("elu_conf {{ alpha: {} }}", NumberText(alpha))}};
}

std::optional<int> AddActivation(NetBuilder& net, const Value& x, const Value& input) {
  std::vector<double> points{-1, 1e6, -1e6, 300, -300};
  for (int i = -40; i <= 40; ++i) points.push_back(i * 0.27);
  for (const double number : NumbersIn(x))
    points.insert(points.end(), {number, 2 * number, -2 * number});
  const std::optional<Constant> y = Evaluate(x, input, {{std::ssize(points)}, points});
  if (!y) return std::nullopt;
  for (const KnownActivation& known : ActivationsWith(-(*y)[0])) {
    if (std::ranges::equal(y->values(), points, AreClose, {}, known.compute))
      return net.Add(known.type, {LayerOf(net, input, RowOf(*x))}, RowOf(*x), known.settings);
  }
  return std::nullopt;
}

std::vector<double> Normalized(const Constant& x, bool centres, double epsilon) {
  std::vector<double> values = x.values();
  const double mean = centres ? kMeanOver.compute(values) : 0;
  double squares = 0;
  for (double& value : values) squares += std::pow(value -= mean, 2);
  for (double& value : values)
    value /= std::sqrt(squares / static_cast<double>(values.size()) + epsilon);
  return values;
}

// The first result is the bias, and the second gives the weight. Nothing if the others disagree.
std::optional<std::vector<double>> WeightOfNorm(const std::vector<Constant>& trials,
                                                const std::vector<Constant>& results, bool centres,
                                                double epsilon) {
  const Constant& bias = results[0];
  std::vector<double> weight = Normalized(trials[1], centres, epsilon);
  for (int64_t i = 0; i < std::ssize(weight); ++i)
    weight[i] = (results[1][i] - bias[i]) / weight[i];
  for (size_t trial = 2; trial < trials.size(); ++trial) {
    const std::vector<double> z = Normalized(trials[trial], centres, epsilon);
    for (int64_t i = 0; i < std::ssize(weight); ++i) {
      if (!AreClose(results[trial][i], z[i] * weight[i] + bias[i])) return std::nullopt;
    }
  }
  return weight;
}

// A layer norm or an RMS norm over the last `count` axes.
std::optional<int> AddNorm(NetBuilder& net, const Value& x, const Value& input, int count) {
  constexpr int64_t kWidest = 1 << 20;
  if (count > x->rank() || count > RowOf(*x).rank() ||
      UnitAxis(x->shape, x->batch) >= x->rank() - count)
    return std::nullopt;
  const Shape shape(Dims(x->shape.dims().end() - count, x->shape.dims().end()));
  if (shape.size() < 3 || shape.size() > kWidest) return std::nullopt;
  // No element of a trial lies near its mean. The smallest shows the epsilon.
  std::vector<Constant> trials, results;
  for (const double size : {0.0, 1.0, 1e-2, 1e-5, 1e3}) {
    trials.push_back(Constant::Make(shape, 0, [&](int64_t i) {
      return size * (i % 2 == 0 ? 3 : -2) * (1 + Random(trials.size()).Uniform(i));
    }));
    const std::optional<Constant> y = Evaluate(x, input, trials.back());
    if (!y) return std::nullopt;
    results.push_back(*y);
  }
  const Constant& bias = results[0];
  std::string name;
  for (const Value& term : TermsOf(x)) {
    if (term->constant && term->shape.size() == shape.size()) name = term->constant->name();
  }
  for (const double epsilon : NumbersIn(x)) {
    for (const bool centres : {true, false}) {
      if (epsilon <= 0 || (!centres && !bias.IsAll(0))) continue;
      const auto weight = WeightOfNorm(trials, results, centres, epsilon);
      if (!weight) continue;
      const int layer = net.Add(
          centres ? kLayerNorm : kRMSNorm, {LayerOf(net, input, RowOf(*x))}, RowOf(*x),
          fmt::format("layernorm_conf {{ axis: {} epsilon: {} }}", -count, NumberText(epsilon)));
      net.AddParam(layer, "weight", {shape, *weight, name});
      if (centres) net.AddParam(layer, "bias", bias.Reshaped(shape));
      return layer;
    }
  }
  return std::nullopt;
}

std::optional<int> AddGlobalPooling(NetBuilder& net, const Term& x) {
  const bool averages = x.function == &kMeanOver;
  if ((!averages && x.function != &kMaxOver) || x.rank() != 4 || x.reduced != std::set{-2, -1} ||
      UnitAxis(x.shape, x.batch) != 0)
    return std::nullopt;
  const Value& image = x.arguments[0];
  return net.Add(kPooling, {LayerOf(net, image, image->shape.Row())}, x.shape.Row(),
                 fmt::format("pooling_conf {{ pool: {} global: true }}", averages ? "AVG" : "MAX"));
}

// How many of the last axes the reductions between `input` and x cover, if they agree. It is 0 if
// there are none, and no constants but numbers.
std::optional<int> ReducedAxesAfter(const Value& x, const Value& input) {
  const Values before = TermsOf(input);
  std::optional<std::set<int>> reduced;
  bool has_tensors = false;
  for (const Value& term : TermsOf(x)) {
    if (std::ranges::count(before, term) > 0) continue;
    has_tensors = has_tensors || (term->constant && !term->is_number());
    if (term->reduced.empty()) continue;
    if (reduced && *reduced != term->reduced) return std::nullopt;
    reduced = term->reduced;
  }
  if (!reduced) return has_tensors ? std::nullopt : std::optional(0);
  const int count = -*reduced->begin();
  return count == std::ssize(*reduced) ? std::optional(count) : std::nullopt;
}

}  // namespace

std::optional<int> AddKnownLayer(NetBuilder& net, const Value& x) {
  if (const std::optional<int> layer = AddGlobalPooling(net, *x)) return layer;
  for (const Value& input : TermsOf(x)) {
    if (input == x || input->constant || input->shape != x->shape) continue;
    const std::optional<int> count = ReducedAxesAfter(x, input);
    if (!count) continue;
    if (const auto layer =
            *count == 0 ? AddActivation(net, x, input) : AddNorm(net, x, input, *count))
      return layer;
  }
  const auto is_whole = [&](const Value& term) {
    return !term->constant && term->shape == x->shape;
  };
  if (x->function != &kSum || !std::ranges::all_of(x->arguments, is_whole)) return std::nullopt;
  const Values terms = x->arguments;
  const int first = LayerOf(net, terms[0], RowOf(*x));
  return net.Add(kAdd, {first, LayerOf(net, terms[1], RowOf(*x))}, RowOf(*x));
}

}  // namespace lamina::importing
