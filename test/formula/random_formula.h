// Seeded random formulas, with sources and params whose shapes broadcast.
#pragma once

#include <fmt/ranges.h>

#include <string>
#include <vector>

#include "lamina/blob.h"
#include "lamina/random.h"

namespace lamina::test {

// Its values stay moderate, and its functions within their domains.
class RandomFormula {
 public:
  RandomFormula(uint64_t seed, const Shape& whole) : random_(seed), whole_(whole) {
    sources = {{whole}, {PartOfRow().Batched(whole[0])}};
    params = {PartOfRow(), PartOfRow()};
    expression = "t = " + Term(2) + "; ";
    names_.emplace_back("t");
    expression += Term(3);
    expression += " + tanh(p * x) * (q + y)";
  }

  std::string Layer(const char* type) const {
    return fmt::format(
        "type: {} formula_conf {{ expression: '{}' input: ['x', 'y'] "
        "learn {{ name: 'p' init: 0.5 shape: [{}] }} learn {{ name: 'q' shape: [{}] }} }}",
        type, expression, fmt::join(params[0].dims(), ", "), fmt::join(params[1].dims(), ", "));
  }

  std::string expression;
  std::vector<BlobSpec> sources;
  std::vector<Shape> params;

 private:
  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_.Bits(draws_++) % limit); }

  // Some of the row's last axes, some of which are 1.
  Shape PartOfRow() {
    std::vector<int64_t> dims;
    for (auto axis = static_cast<int>(1 + Below(whole_.rank())); axis < whole_.rank(); ++axis)
      dims.push_back(Below(3) == 0 ? 1 : whole_[axis]);
    return Shape(dims);
  }

  std::string Term(int depth) {
    static const std::vector<std::string> kForms{"({0} + {1})",
                                                 "({0} - {1})",
                                                 "({0} * tanh({1}))",
                                                 "({0} / (2 + sin({1})))",
                                                 "min({0}, {1})",
                                                 "max({0}, 0.3 * {1})",
                                                 "where({0} > 0.1, {1}, -{0})",
                                                 "clamp({0}, -1, abs({1}))",
                                                 "pow(1 + sigmoid({0}), cos({1}))",
                                                 "exp(erf({0}))",
                                                 "log(1 + softplus({0}))",
                                                 "log1p(abs({0}))",
                                                 "sqrt(1 + pow({0}, 2))",
                                                 "rsqrt(2 + expm1(tanh({0})))",
                                                 "relu({0})",
                                                 "silu({0})",
                                                 "gelu({0})",
                                                 "mean({0} + x, {2})",
                                                 "tanh(0.1 * sum({0} * x, {2}))",
                                                 "amax({0} + x, {2})",
                                                 "amin({0} - x, {2})",
                                                 "({1} - mean({0} * x, {2}, {3}))",
                                                 "({1} * mean(p * q * {4}, -1))"};
    if (depth == 0) return names_[Below(std::ssize(names_))];
    const std::string& form = kForms[Below(std::ssize(kForms))];
    const std::string first = Term(depth - 1);
    const std::string second = Term(static_cast<int>(Below(depth)));
    const int64_t axis = 1 + Below(whole_.rank() - 1);
    const int64_t other_axis = -1 - Below(whole_.rank() - 1);
    const bool has_axis = params[0].rank() + params[1].rank() > 0;
    return fmt::format(fmt::runtime(form), first, second, axis, other_axis, has_axis ? "2" : "x");
  }

  Random random_;
  uint64_t draws_ = 0;
  Shape whole_;
  std::vector<std::string> names_{"x", "x", "y", "p", "q", "0.7"};
};

}  // namespace lamina::test
