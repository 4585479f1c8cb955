#pragma once

#include <vector>

#include "formula/parse.h"
#include "layers/formula/definition.h"

namespace lamina {

// The graph of some formulas, for sources of given shapes. Its inputs are numbered in this order:
// the sources, the params, the tables, and the draws.
struct BoundFormula {
  // Throws Error if an expression has a mistake. `parts` must outlive it.
  BoundFormula(const std::vector<FormulaPart>& parts, const std::vector<Shape>& source_rows);

  int input_count() const {
    return static_cast<int>(sources.size() + params.size() + tables.size() + draws.size());
  }

  // For each source and then each param, as formula::Gradients gives them. A loss is the mean of
  // the result. Otherwise the result's gradient is the next input.
  std::vector<formula::Value> Gradients(bool is_loss);

  formula::Graph graph;
  std::vector<formula::Value> sources, params;
  std::vector<const Formula::Table*> tables;
  std::vector<Random> draws;
  formula::Names names;   // Those of the last part.
  formula::Value result;  // It has a row for each of the batch.
};

}  // namespace lamina
