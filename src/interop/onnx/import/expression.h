// Element-wise functions and reductions: they are folded, or become known layers, or formulas.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "interop/onnx/import/value.h"

namespace lamina::importing {

inline double Logistic(double x) { return 1 / (1 + std::exp(-x)); }
inline double SoftPlus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

inline constexpr Function kSum{"$0 + $1", [](std::span<const double> x) { return x[0] + x[1]; }};
inline constexpr Function kProduct{"$0 * $1",
                                   [](std::span<const double> x) { return x[0] * x[1]; }};
inline constexpr Function kMeanOver{"mean($0, $a)", [](std::span<const double> x) {
                                      return std::reduce(x.begin(), x.end()) /
                                             static_cast<double>(x.size());
                                    }};
inline constexpr Function kMaxOver{"amax($0, $a)",
                                   [](std::span<const double> x) { return std::ranges::max(x); }};

// The function must outlast the result.
Value Apply(NetBuilder& net, const Function& function, Values arguments);
Value Reduce(NetBuilder& net, const Function& function, const Value& x, const std::set<int>& axes);
// Gives a constant to the layer that has x, as that param, if that has the same effect as
// multiplying by a "weight" or adding a "bias".
bool FoldIntoLayer(NetBuilder& net, const Value& x, const Value& constant,
                   const std::string& param);

// The result of a function, for those arguments.
Constant Compute(const Term& term, const std::vector<Constant>& arguments);
// The value and all that it is a function of, each once, and each after its own arguments.
Values TermsOf(const Value& x);
// Whether training should change a constant that has become a param.
bool IsLearned(const Term& constant);

// For a function of other values. Returns the last of the layers.
int AddLayersFor(NetBuilder& net, const Value& x);
// The same if one built-in layer computes it from some of its terms: an activation, a norm, a
// pooling or a sum.
std::optional<int> AddKnownLayer(NetBuilder& net, const Value& x);

}  // namespace lamina::importing
