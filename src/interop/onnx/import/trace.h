#pragma once

#include "interop/onnx/import/net_builder.h"
#include "interop/onnx/import/onnx_file.h"

namespace lamina::importing {

struct TracedNet {
  NetProto conf;  // Its input layers come first, and have only their shapes.
  NamedBlobs params;
  std::vector<Shape> outputs;  // The shape of a row of each.
};

// Turns the graph into layers. `rows` are the shapes of its inputs' rows: none, one for all, or one
// for each. They are needed where the file leaves a size free.
TracedNet Trace(const OnnxFile& file, const std::vector<Shape>& rows);

}  // namespace lamina::importing
