#include "layers/formula/bound_formula.h"

#include "formula/gradient.h"

namespace lamina {

BoundFormula::BoundFormula(const std::vector<FormulaPart>& parts,
                           const std::vector<Shape>& source_rows) {
  const std::map<int, Shape>& views = parts.front().formula.source_views;
  for (int i = 0; i < std::ssize(source_rows); ++i)
    sources.push_back(graph.Input(i, views.contains(i) ? views.at(i) : source_rows[i], true));
  std::vector<formula::Names> names_of(parts.size());
  for (size_t p = 0; p < parts.size(); ++p) {
    for (const Formula::Param& param : parts[p].formula.params) {
      params.push_back(graph.Input(input_count(), param.view.value_or(param.shape), false));
      names_of[p][param.name] = params.back();
    }
  }
  for (size_t p = 0; p < parts.size(); ++p) {
    for (const Formula::Table& table : parts[p].formula.tables) {
      names_of[p][table.name] = graph.Input(input_count(), table.shape, false);
      tables.push_back(&table);
    }
  }

  std::vector<formula::Value> results;
  for (const auto& [own, given] : parts) {
    names = std::move(names_of[results.size()]);
    for (const auto& [name, number] : own.numbers) names[name] = graph.Number(number);
    for (size_t i = 0; i < given.size(); ++i)
      names[own.inputs[i]] = (given[i].is_part ? results : sources)[given[i].index];
    if (own.draws) {
      names["uniform"] = graph.Input(input_count(), own.draws->row, true);
      draws.push_back(own.draws->random);
    }
    result = BroadcastTo(Parse(own.expression, graph, names), formula::ExtentsOf({}, true));
    results.push_back(result);
  }
}

std::vector<formula::Value> BoundFormula::Gradients(bool is_loss) {
  const Shape row = result.row();
  const formula::Value seed =
      is_loss
          ? BroadcastTo(1 / static_cast<double>(row.size()) / graph.RealRows(), result.extents())
          : graph.Input(input_count(), row, true);
  std::vector<formula::Value> inputs = sources;
  inputs.insert(inputs.end(), params.begin(), params.end());
  return formula::Gradients(result, seed, inputs);
}

}  // namespace lamina
