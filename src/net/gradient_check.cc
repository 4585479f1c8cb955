// The objective is a loss's own mean, plus each output times fixed random weights. Its derivative
// along one element is taken from both sides, and the layer's gradient must lie between the two:
// that also holds at a kink, such as ReLU's.
#include "lamina/gradient_check.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "job/schema.h"
#include "net/lone_layer.h"
#include "runtime/finite.h"

namespace lamina {
namespace {

using Fault = std::optional<std::string>;
using Values = std::vector<double>;

template <class Draw>
void Fill(const Blob& blob, const Draw& draw) {
  Values values(blob.size());
  // Through fp32, so that every variant starts from the very same numbers.
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(draw(i));
  blob.CopyFrom(Blob::From(blob.shape(), values).As(blob.dtype()));
}

int64_t RealRows(const LoneLayer& layer) {
  return std::max<int64_t>(layer.declared().sources[0].shape[0] - 1, 1);
}

void Randomize(const LoneLayer& layer, Random seed, bool positive) {
  const Bindings& blobs = layer.blobs();
  uint64_t stream = 0;
  for (int s = 0; s < std::ssize(blobs.sources); ++s) {
    const Random random = seed.Fork(stream++);
    const std::map<int, int64_t>& limits = layer.declared().integer_limits;
    double classes = limits.contains(s) && limits.at(s) < INT32_MAX ? limits.at(s) : 2;
    for (const auto& labels : layer.declared().class_labels) {
      if (labels.source == s) classes = static_cast<double>(labels.classes);
    }
    Fill(*blobs.sources[s], [&](uint64_t i) {
      if (!IsFloating(blobs.sources[s]->dtype())) return std::floor(random.Uniform(i) * classes);
      return positive ? 0.1 + 0.8 * random.Uniform(i) : random.Normal(i);
    });
  }
  for (size_t p = 0; p < blobs.params.size(); ++p) {
    const Random random = seed.Fork(stream++);
    const DefaultInit init = layer.declared().params[p].init;
    const double spread = init.low == init.high ? 0.25 : 0;  // A constant could hide a wrong index.
    Fill(*blobs.params[p], [&](uint64_t i) {
      return std::lerp(init.low - spread, init.high + spread, random.Uniform(i));
    });
  }
  for (const std::optional<Blob>& grad : blobs.output_grads) {
    const Random random = seed.Fork(stream++);
    if (!grad) continue;
    const auto real = static_cast<uint64_t>(RealRows(layer) * grad->shape().row_size());
    Fill(*grad, [&](uint64_t i) { return i < real ? random.Normal(i) : 0; });
  }
  layer.SetRealRows(RealRows(layer));
}

// All that the layer computes, by name.
std::vector<std::pair<std::string, Values>> Results(const LoneLayer& layer, float poison = NAN) {
  layer.Forward(poison);
  std::vector<std::pair<std::string, Values>> results;
  const Bindings& blobs = layer.blobs();
  const auto add = [&](const std::string& name, const std::optional<Blob>& blob) {
    if (blob) results.emplace_back(name, blob->ToVector<double>());
  };
  for (size_t i = 0; i < blobs.outputs.size(); ++i)
    add(fmt::format("output {}", i), blobs.outputs[i]);
  for (const std::string& name : layer.declared().metrics) {
    results.emplace_back("its " + name, Values{*layer.Mean(name)});
  }
  if (dynamic_cast<const OutputLayer*>(&layer.layer()) != nullptr) return results;
  layer.Backward(poison);
  for (size_t i = 0; i < blobs.sources.size(); ++i) {
    add(fmt::format("the gradient of source {}", i), blobs.source_grads[i]);
  }
  for (size_t i = 0; i < blobs.params.size(); ++i) {
    add("the gradient of " + layer.declared().params[i].name, blobs.param_grads[i]);
  }
  return results;
}

// No result may depend on what its memory held before.
Fault FirstUnwritten(const LoneLayer& layer) {
  const auto one = Results(layer, 3);
  const auto other = Results(layer, -5);
  for (size_t r = 0; r < one.size(); ++r) {
    const Values& values = one[r].second;
    const auto same = [](double a, double b) {
      return !(std::abs(a - b) > 1e-3 * (1 + std::abs(a)));
    };
    const auto at =
        std::mismatch(values.begin(), values.end(), other[r].second.begin(), same).first;
    if (at == values.end()) continue;
    return fmt::format("element {} of {} depends on what was there before, and must be overwritten",
                       at - values.begin(), one[r].first);
  }
  return std::nullopt;
}

Fault FirstNotFinite(const LoneLayer& layer, bool with_gradients = true) {
  for (const auto& [name, values] : Results(layer)) {
    if (!with_gradients && name.starts_with("the gradient")) break;
    const auto bad =
        std::find_if(values.begin(), values.end(), [](double x) { return !std::isfinite(x); });
    if (bad == values.end()) continue;
    return fmt::format("element {} of {} is {}", bad - values.begin(), name, *bad);
  }
  return std::nullopt;
}

double RootMeanSquare(const Values& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                   static_cast<double>(std::max<size_t>(values.size(), 1)));
}

class Differencer {
 public:
  Differencer(const LoneLayer& layer, Random random)
      : layer_(layer), random_(random), base_(Terms()) {
    const bool wide = layer.declared().setting.dtype == DType::kFloat64;
    step_ = wide ? 0x1p-22 : 0x1p-8;
    tolerance_ = wide ? 1e-6 : 2e-3;
    rounding_ = wide ? 0x1p-53 : 0x1p-24;
  }

  Fault Check(const std::string& name, const Blob& blob, const Values& gradient) const {
    const double typical = RootMeanSquare(gradient);
    for (const int64_t i : Sample(gradient)) {
      const Blob element = blob.Reshaped({blob.size()}).Rows(i, 1);
      if (const auto found = Contradict(element, {1}, gradient[i], tolerance_, typical)) {
        return fmt::format(
            "element {} of the gradient of {} is {:.6g}, and finite differences give {:.6g}", i,
            name, gradient[i], *found);
      }
    }
    // One element of a wide mean moves it less than rounding does, so all are moved together too.
    // That crosses kinks, and is held to less.
    constexpr double kTogether = 0.02;
    Values uphill(gradient.size());
    for (size_t i = 0; i < uphill.size(); ++i) {
      uphill[i] = std::copysign(1, gradient[i] != 0 ? gradient[i] : random_.Normal(i));
    }
    const double steepest = std::inner_product(uphill.begin(), uphill.end(), gradient.begin(), 0.0);
    if (const auto found = Contradict(blob, uphill, steepest, kTogether, 0)) {
      return fmt::format(
          "the gradient of {} adds up to a derivative of {:.6g}, and finite differences give "
          "{:.6g}",
          name, steepest, *found);
    }
    return std::nullopt;
  }

 private:
  // The derivative that finite differences give along a direction, if it is not the one claimed. A
  // function that bends sharply gets a second try, with a smaller step.
  std::optional<double> Contradict(const Blob& blob, const Values& direction, double claimed,
                                   double tolerance, double typical) const {
    double found = 0;
    for (const double step : {step_, step_ / 8}) {
      const auto [above, noise_above] = Slope(blob, direction, step);
      const auto [below, noise_below] = Slope(blob, direction, -step);
      const double miss =
          std::max(std::min(above, below) - claimed, claimed - std::max(above, below));
      if (miss <= tolerance * (std::abs(above) + typical) + noise_above + noise_below)
        return std::nullopt;
      found = (above + below) / 2;
    }
    return found;
  }

  // The terms whose sum is the objective.
  Values Terms() const {
    layer_.Forward();
    Values terms{layer_.Mean("loss").value_or(0) * layer_.declared().loss_fraction};
    const Bindings& blobs = layer_.blobs();
    for (size_t o = 0; o < blobs.outputs.size(); ++o) {
      if (!blobs.output_grads[o]) continue;
      const Values y = blobs.outputs[o]->ToVector<double>();
      const Values weights = blobs.output_grads[o]->ToVector<double>();
      for (size_t i = 0; i < y.size(); ++i) terms.push_back(y[i] * weights[i]);
    }
    return terms;
  }

  // With how much of it rounding could account for.
  std::pair<double, double> Slope(const Blob& blob, const Values& direction, double step) const {
    const Blob original = blob.To(Cpu());
    Values moved = original.ToVector<double>();
    for (size_t i = 0; i < moved.size(); ++i) moved[i] += step * direction[i];
    blob.CopyFrom(Blob::From(blob.shape(), moved).As(blob.dtype()));
    const Values terms = Terms();
    blob.CopyFrom(original);
    double change = 0;
    double squares = base_[0] * base_[0] + typical_term_ * typical_term_;
    for (size_t i = 0; i < terms.size(); ++i) {
      change += terms[i] - base_[i];
      if (terms[i] != base_[i]) squares += terms[i] * terms[i] + typical_term_ * typical_term_;
    }
    return {change / step, 8 * rounding_ * std::sqrt(squares) / std::abs(step)};
  }

  // Every element of a small blob. Of a large one its ends, its steepest, and some at random.
  std::vector<int64_t> Sample(const Values& gradient) const {
    constexpr int64_t kMost = 64;
    const int64_t size = std::ssize(gradient);
    std::vector<int64_t> picks(std::min(size, kMost));
    std::iota(picks.begin(), picks.end(), 0);
    if (size <= kMost) return picks;
    for (int64_t i = 1; i < kMost; ++i) picks[i] = static_cast<int64_t>(random_.Bits(i) % size);
    picks[1] = size - 1;
    picks[2] = std::max_element(gradient.begin(), gradient.end()) - gradient.begin();
    picks[3] = std::min_element(gradient.begin(), gradient.end()) - gradient.begin();
    return picks;
  }

  const LoneLayer& layer_;
  Random random_;
  Values base_;
  double typical_term_ = RootMeanSquare(base_);
  double step_, tolerance_, rounding_;
};

Fault CheckPadding(const LoneLayer& layer) {
  for (const std::optional<Blob>& grad : layer.blobs().source_grads) {
    if (!grad || grad->shape()[0] <= RealRows(layer)) continue;
    if (RootMeanSquare(grad->Rows(RealRows(layer), 1).ToVector<double>()) == 0) continue;
    return "a row of padding has a gradient; only the first pass.step()->rows rows may count";
  }
  return std::nullopt;
}

// The layer has just run both ways.
Fault CheckDifferences(const LoneLayer& layer, Random random) {
  if (dynamic_cast<const OutputLayer*>(&layer.layer()) != nullptr) return std::nullopt;
  if (layer.declared().Has(Trait::kDetaches)) return CheckPadding(layer);
  const Bindings& blobs = layer.blobs();
  const Differencer differencer(layer, random);
  for (size_t i = 0; i < blobs.sources.size(); ++i) {
    if (!blobs.source_grads[i] || layer.declared().constant_source == i) continue;
    const Values gradient = blobs.source_grads[i]->ToVector<double>();
    if (Fault fault = differencer.Check(fmt::format("source {}", i), *blobs.sources[i], gradient))
      return fault;
  }
  for (size_t i = 0; i < blobs.params.size(); ++i) {
    if (!blobs.param_grads[i]) continue;
    const Values gradient = blobs.param_grads[i]->ToVector<double>();
    if (Fault fault =
            differencer.Check(layer.declared().params[i].name, *blobs.params[i], gradient))
      return fault;
  }
  return CheckPadding(layer);
}

Fault Compare(const LoneLayer& layer, const LoneLayer& reference) {
  constexpr double kTolerance = 1e-4;
  const auto results = Results(layer);
  const auto expected = Results(reference);
  const auto describe = [](const LoneLayer& each) {
    const Setting& setting = each.declared().setting;
    return fmt::format("{} in {}", setting.device->name(), NameOf(setting.dtype));
  };
  if (results.size() != expected.size()) return "its variants declare different blobs";
  for (size_t r = 0; r < results.size(); ++r) {
    const Values& got = results[r].second;
    const Values& want = expected[r].second;
    if (got.size() != want.size()) return "its variants declare different shapes";
    const double typical = RootMeanSquare(want);
    for (size_t i = 0; i < got.size(); ++i) {
      if (std::abs(got[i] - want[i]) <= kTolerance * (std::abs(want[i]) + typical)) continue;
      return fmt::format("element {} of {} is {:.6g} on {}, and {:.6g} on {}", i, results[r].first,
                         got[i], describe(layer), want[i], describe(reference));
    }
  }
  return std::nullopt;
}

bool OnlyViews(const Declaration& declared) {
  return declared.metrics.empty() && !declared.outputs.empty() &&
         std::all_of(declared.outputs.begin(), declared.outputs.end(),
                     [](const auto& output) { return output.view_of.has_value(); });
}

// The variants that `device` has: in fp64 first, if there is one.
std::vector<LoneLayer> VariantsOn(Device& device, const LayerProto& conf,
                                  const std::vector<BlobSpec>& sources, uint64_t seed) {
  std::vector<LoneLayer> variants;
  const bool wide = Registry::Global().Create<Layer>(TypeOf(conf))->Supports(DType::kFloat64);
  for (const DType dtype : {DType::kFloat64, DType::kFloat32}) {
    if (dtype == DType::kFloat64 && !wide) continue;
    LoneLayer layer(conf, sources, {.device = &device, .dtype = dtype, .seed = seed});
    if (layer.blobs().device == &device) variants.push_back(std::move(layer));
  }
  return variants;
}

}  // namespace

GradientReport CheckGradients(const LayerProto& conf, const std::vector<BlobSpec>& sources,
                              Device& device, uint64_t seed) {
  const Random random(seed);
  std::vector<LoneLayer> variants = VariantsOn(Cpu(), conf, sources, seed);
  const size_t first_on_gpu = variants.size();
  if (&device != &Cpu()) {
    for (LoneLayer& layer : VariantsOn(device, conf, sources, seed))
      variants.push_back(std::move(layer));
  }
  const LoneLayer& reference = variants.front();
  if (OnlyViews(reference.declared())) return {true, "a view, with nothing to compute"};

  // A layer that takes roots or logarithms gets numbers between 0 and 1.
  Randomize(reference, random, false);
  const bool positive = !FirstUnwritten(reference) && FirstNotFinite(reference, false);
  for (size_t v = 0; v < variants.size(); ++v) {
    const LoneLayer& layer = variants[v];
    Randomize(layer, random, positive);
    Fault fault = FirstUnwritten(layer);
    if (!fault) fault = FirstNotFinite(layer);
    if (!fault && v > 0) fault = Compare(layer, reference);
    if (!fault && (v == 0 || v == first_on_gpu)) fault = CheckDifferences(layer, random.Fork(v));
    if (fault) return {false, fmt::format("{}: {}", layer.class_name(), *fault)};
  }
  std::string checked =
      fmt::format("finite differences in {}", NameOf(reference.declared().setting.dtype));
  if (reference.declared().Has(Trait::kDetaches))
    checked = "no finite differences, since it holds a gradient back by design";
  if (positive) checked += ", on sources in (0, 1), since others give values that are not finite";
  if (variants.size() > first_on_gpu) {
    checked += fmt::format("; {} agrees with the CPU", variants.back().class_name());
  } else if (&device != &Cpu()) {
    checked += "; it has no GPU variant";
  }
  return {true, checked};
}

GradientReport CheckGradients(const std::string& conf, const std::vector<BlobSpec>& sources,
                              Device& device, uint64_t seed) {
  return CheckGradients(ParseLayer(conf), sources, device, seed);
}

}  // namespace lamina
