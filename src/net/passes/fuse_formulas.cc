// A formula takes in the element-wise layers before and after it, whichever sources they are. A
// group ends in one layer, and has those before it whose outputs only the group reads.
#include <algorithm>
#include <set>

#include "base/text.h"
#include "formula/tokens.h"
#include "layers/formula/formula_layer.h"
#include "net/plan.h"
#include "net/variant.h"

namespace lamina {
namespace {

class FormulaFuser {
 public:
  explicit FormulaFuser(Plan& plan) : plan_(plan), readers_(plan.tensors.size()) {
    for (int i = 0; i < std::ssize(plan.nodes); ++i) {
      if (!plan.nodes[i].live()) continue;
      for (const int source : plan.nodes[i].sources) readers_[source].push_back(i);
      for (const int output : plan.nodes[i].outputs) makers_[output] = i;
    }
    for (const int result : plan.results) readers_[result].push_back(-1);
  }

  void Run() {
    for (int last = static_cast<int>(plan_.nodes.size()); last-- > 0;) {
      if (FormulaOf(last) == nullptr) continue;
      const std::set<int> group = GroupEndingAt(last);
      const auto runs_formula = [&](int i) { return AsFormula(i)->runs_formula(); };
      if (group.size() > 1 && std::ranges::any_of(group, runs_formula)) Merge(group);
    }
  }

 private:
  // Within these, a merged formula stays far from a kernel's limits on registers and operands.
  static constexpr size_t kMostTokens = 200;
  static constexpr size_t kMostTensors = 20;

  const HasFormula* AsFormula(int i) const {
    return dynamic_cast<const HasFormula*>(plan_.nodes[i].layer.get());
  }

  // Null unless the layer may be merged. Reports read the sources of a loss with further metrics.
  const Formula* FormulaOf(int i) const {
    const Node& node = plan_.nodes[i];
    if (!node.live() || !node.computes() || !node.fusion.empty() || AsFormula(i) == nullptr ||
        NamesALibrary(node.spec->type) || node.declared.metrics.size() > 1)
      return nullptr;
    const Formula* formula = AsFormula(i)->formula();
    return formula == nullptr || formula->has_views() ? nullptr : formula;
  }

  std::set<int> GroupEndingAt(int last) const {
    const Declaration& declared = plan_.nodes[last].declared;
    std::set<int> group;
    std::set<int> candidates{last};
    size_t tokens = 0;
    size_t tensors = 0;
    // The latest first, so that all of a candidate's readers have been decided.
    while (!candidates.empty()) {
      const int i = candidates.extract(std::prev(candidates.end())).value();
      const Node& node = plan_.nodes[i];
      const Formula* formula = FormulaOf(i);
      if (formula == nullptr || node.declared.setting.dtype != declared.setting.dtype ||
          node.declared.source_layout != declared.source_layout)
        continue;
      if (i != last && !std::ranges::all_of(readers_[node.outputs[0]],
                                            [&](int reader) { return group.contains(reader); }))
        continue;
      tokens += formula::Tokenize(formula->expression).size();
      tensors += node.sources.size() + node.params.size();
      if (tokens > kMostTokens || tensors > kMostTensors) break;
      group.insert(i);
      for (const int source : node.sources) {
        if (makers_.contains(source)) candidates.insert(makers_.at(source));
      }
    }
    return group;
  }

  void Merge(const std::set<int>& group) {
    std::vector<FormulaPart> parts;
    std::vector<int> sources;
    std::map<int, FormulaPart::Source> known;  // By tensor.
    for (const int i : group) {
      const Node& node = plan_.nodes[i];
      FormulaPart& part = parts.emplace_back(FormulaPart{*FormulaOf(i), {}});
      for (const int tensor : node.sources) {
        const auto [entry, fresh] =
            known.emplace(tensor, FormulaPart::Source{static_cast<int>(sources.size())});
        if (fresh) sources.push_back(tensor);
        part.sources.push_back(entry->second);
      }
      for (const int output : node.outputs)
        known[output] = {static_cast<int>(parts.size()) - 1, true};
    }
    const Layout layout = plan_.nodes[*group.rbegin()].declared.source_layout;
    ReplaceNodes(plan_, {group.begin(), group.end()}, std::move(sources),
                 std::make_unique<MergedFormulasLayer>(std::move(parts), layout), kFuseFormulaPass);
  }

  Plan& plan_;
  std::vector<std::vector<int>> readers_;
  std::map<int, int> makers_;  // The node of each tensor.
};

}  // namespace

void FuseFormulas(Plan& plan) {
  if (plan.options.Enabled(kFusePass) && plan.options.Enabled(kFuseFormulaPass))
    FormulaFuser(plan).Run();
}

}  // namespace lamina
