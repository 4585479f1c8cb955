#pragma once

#include <vector>

#include "interop/onnx/graph.h"
#include "runtime/declaration.h"

namespace lamina::exporting {

// Checks the nodes that a layer's Export has added, which are all that `model` holds, against
// ONNX's operator schemas. Throws Error if a node is wrong, or if one of `outputs` has another type
// or shape than the layer declared.
void CheckNodes(onnx::ModelProto model, const Declaration& layer, const std::vector<Value>& sources,
                const std::vector<Value>& outputs);

}  // namespace lamina::exporting
