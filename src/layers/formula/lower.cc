#include "layers/formula/lower.h"

#include <memory>

#include "layers/formula/bound_formula.h"
#include "persistent/formulas.h"

namespace lamina {

Lowerable::Lowered LowerFormula(const Formula& formula, persistent::Builder& net,
                                const Lowerable::Operands& layer) {
  if (formula.draws) return std::nullopt;
  std::vector<FormulaPart> parts{{formula, {}}};
  std::vector<Shape> rows;
  for (const BlobSpec& source : layer.source_specs) {
    parts[0].sources.push_back({static_cast<int>(rows.size())});
    rows.push_back(source.shape.Row());
  }
  const auto bound = std::make_shared<BoundFormula>(parts, rows);
  std::vector<formula::Value> results{bound->result};
  for (size_t i = 1; i < formula.metrics.size(); ++i)
    results.push_back(bound->names.at(formula.metrics[i]));
  const bool is_loss = !formula.metrics.empty();
  const std::vector<formula::Value> gradients =
      net.learns() ? bound->Gradients(is_loss) : std::vector<formula::Value>();
  std::vector<formula::Value> all = results;
  all.insert(all.end(), gradients.begin(), gradients.end());
  if (!persistent::FormulaLowering::Suits(all)) return std::nullopt;

  std::vector<persistent::Param> params = layer.params;
  for (const Formula::Table* table : bound->tables)
    params.push_back(net.AddConstant(table->values));
  persistent::FormulaLowering lowering(net, {bound, &bound->graph}, layer.sources, params);
  if (!is_loss)
    return std::vector{lowering.AddLayer(bound->result, gradients, bound->input_count())};
  const bool starts_gradient = formula.metrics[0] == "loss";
  lowering.AddLoss(results, layer.first_metric,
                   starts_gradient ? gradients : std::vector<formula::Value>());
  return std::vector<persistent::Value>();
}

}  // namespace lamina
