#pragma once

#include "interop/onnx/graph.h"
#include "lamina/job.pb.h"

namespace lamina::exporting {

// Adds an input for each column, and returns the encoded features.
Value ExportTable(Graph& graph, const TableProto& table);

}  // namespace lamina::exporting
