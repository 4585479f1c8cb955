#pragma once

#include "interop/onnx/graph.h"
#include "net/plan.h"

namespace lamina::exporting {

// One layer of an unfused net, as it is being exported.
struct LayerView {
  const Node& node;
  std::vector<Value> sources;
  std::vector<Blob> params;  // In fp32.

  const LayerProto& conf() const { return node.spec->conf; }
  const Shape& in() const { return node.declared.sources[0].shape; }
  const Shape& out() const { return node.declared.outputs[0].spec.shape; }
};

// Returns a value for each of its outputs. Throws Error if the type has no form in ONNX.
std::vector<Value> ExportLayer(Graph& graph, const LayerView& layer);

// These are among those.
Value ExportConvolution(Graph& graph, const LayerView& layer);
Value ExportPooling(Graph& graph, const LayerView& layer);
Value ExportLrn(Graph& graph, const LayerView& layer);
Value ExportImagePreprocess(Graph& graph, const LayerView& layer);
Value ExportRecurrent(Graph& graph, const LayerView& layer);

// Adds the graph's inputs for an input layer, and returns that layer's output.
Value ExportInput(Graph& graph, const LayerView& layer);
Value ExportTable(Graph& graph, const TableProto& table);

// The middle of the last two axes.
Value Crop(Graph& graph, Value images, const Shape& from, const Shape& to);

}  // namespace lamina::exporting
