// Writes the element-wise functions that no built-in layer computes as formulas.
#include <fmt/ranges.h>

#include <cmath>
#include <map>

#include "base/fail.h"
#include "interop/onnx/import/expression.h"

namespace lamina::importing {
namespace {

// Whether it is more than one name, number or call.
bool NeedsBrackets(std::string_view text) {
  int depth = 0;
  for (const char c : text) {
    depth += c == '(' ? 1 : c == ')' ? -1 : 0;
    if (depth == 0 && c == ' ') return true;
  }
  return text.starts_with('-');
}

int Mentions(std::string_view text, size_t argument) {
  const std::string mark = fmt::format("${}", argument);
  int count = 0;
  for (size_t at = text.find(mark); at != std::string_view::npos; at = text.find(mark, at + 1))
    ++count;
  return count;
}

// Gives layers of their own to the parts of an expression that are known, the largest first.
void StoreKnownParts(NetBuilder& net, const Value& x) {
  const Values terms = TermsOf(x);
  for (auto term = terms.rbegin() + 1; term != terms.rend(); ++term) {
    Term& part = **term;
    if (part.function == nullptr || part.function == &kSum ||
        std::ranges::count(TermsOf(x), *term) == 0)
      continue;
    if (const std::optional<int> layer = AddKnownLayer(net, *term)) {
      part.stored = {*layer, View(part.shape.size())};
      part.function = nullptr;
      part.arguments.clear();
    }
  }
}

class FormulaWriter {
 public:
  FormulaWriter(NetBuilder& net, const Value& result)
      : net_(net), terms_(TermsOf(result)), rank_(result->rank()) {
    Dims largest(rank_, 1);
    for (const Value& term : terms_) {
      const Shape shape = WithRank(term->shape, rank_);
      for (int axis = 0; axis < rank_; ++axis) largest[axis] = std::max(largest[axis], shape[axis]);
      for (size_t i = 0; i < term->arguments.size(); ++i)
        uses_[term->arguments[i].get()] += Mentions(term->function->text, i);
    }
    unit_ = UnitAxis(Shape(largest), result->batch);
  }

  int Write() {
    for (const Value& term : terms_)
      texts_[term.get()] = term->function != nullptr ? Call(*term)
                           : term->constant          ? Known(*term)
                                                     : Source(term);
    const Term& result = *terms_.back();
    const int layer = net_.Add(
        kFormula, sources_, Row(result),
        fmt::format(R"(formula_conf {{ expression: "{}{}" {} {} }} {})", statements_,
                    texts_[&result], inputs_.size() > 1 ? fmt::format("input: {}", inputs_) : "",
                    learned_,
                    param_blocks_.find("lr_scale") == std::string::npos ? "" : param_blocks_));
    for (const auto& [name, values] : params_) net_.AddParam(layer, name, values);
    return layer;
  }

 private:
  Shape Row(const Term& term) const { return RowOf(WithRank(term.shape, rank_), unit_); }

  std::string Source(const Value& term) {
    sources_.push_back(LayerOf(net_, term, Row(*term)));
    return inputs_.emplace_back(inputs_.empty() ? "x" : fmt::format("x{}", inputs_.size() + 1));
  }

  std::string Known(const Term& term) {
    if (term.is_number()) {
      if (std::isnan(term.constant->Number())) Fail("it computes with NaN");
      return NumberText(term.constant->Number());
    }
    std::string name = params_.empty() ? "weight" : fmt::format("weight{}", params_.size() + 1);
    Dims dims = Row(term).dims();
    dims.erase(dims.begin(),
               std::ranges::find_if(dims, [](int64_t extent) { return extent != 1; }));
    learned_ += fmt::format(R"(learn {{ name: "{}" shape: {} }} )", name, dims);
    param_blocks_ += IsLearned(term) ? "param { } " : "param { lr_scale: 0 } ";
    params_.emplace_back(name, term.constant->Reshaped(Shape(dims)));
    return name;
  }

  std::string Axes(const Term& term) const {
    Dims axes;
    for (const int from_end : term.reduced) {
      const int axis = rank_ + from_end;
      if (axis != unit_) axes.push_back(LayerAxis(axis, unit_));
    }
    return fmt::format("{}", fmt::join(axes, ", "));
  }

  std::string Call(const Term& term) {
    const std::string_view pattern = term.function->text;
    if (!term.reduced.empty() && Axes(term).empty()) return texts_[term.arguments[0].get()];
    std::string text;
    for (size_t i = 0; i < pattern.size(); ++i) {
      if (pattern[i] != '$') {
        text += pattern[i];
      } else if (pattern[++i] == 'a') {
        text += Axes(term);
      } else {
        const std::string& argument = texts_[term.arguments[pattern[i] - '0'].get()];
        const bool stands_alone = (text.ends_with('(') || text.ends_with(", ")) &&
                                  pattern.find_first_of("),", i) == i + 1;
        text += NeedsBrackets(argument) && !stands_alone ? "(" + argument + ")" : argument;
      }
    }
    if (uses_[&term] < 2) return text;
    std::string name = fmt::format("t{}", ++temporaries_);
    statements_ += fmt::format("{} = {}; ", name, text);
    return name;
  }

  NetBuilder& net_;
  Values terms_;
  int rank_;
  std::optional<int> unit_;
  std::map<const Term*, int> uses_;
  std::map<const Term*, std::string> texts_;
  std::vector<int> sources_;
  std::vector<std::string> inputs_;
  std::vector<std::pair<std::string, Constant>> params_;
  std::string statements_, learned_, param_blocks_;
  int temporaries_ = 0;
};

}  // namespace

int AddLayersFor(NetBuilder& net, const Value& x) {
  if (const std::optional<int> layer = AddKnownLayer(net, x)) return *layer;
  StoreKnownParts(net, x);
  return FormulaWriter(net, x).Write();
}

}  // namespace lamina::importing
