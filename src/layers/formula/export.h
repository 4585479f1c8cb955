#pragma once

#include "lamina/export.h"
#include "layers/formula/bound_formula.h"

namespace lamina {

// Writes the formula's result as ONNX nodes. The layer's sources are fp32.
GraphBuilder::Value ExportFormula(const BoundFormula& bound, GraphBuilder& graph,
                                  const Exportable::Context& layer);

}  // namespace lamina
