#include "interop/onnx/layers.h"

#include <numbers>

#include "base/fail.h"
#include "layers/neuron/activation.h"

namespace lamina::exporting {
namespace {

int64_t AxisOf(int axis, const Shape& shape) { return (axis + shape.rank()) % shape.rank(); }

Value Activate(Graph& graph, const Activation& activation, const Value& x) {
  const auto times = [&](const Value& value, double factor) {
    return graph.Op("Mul", {value, graph.Float(factor)});
  };
  using Kind = Activation::Kind;
  switch (activation.kind) {
    case Kind::kRelu:
      return graph.Op("Relu", {x});
    case Kind::kLeakyRelu:
      return graph.Op("LeakyRelu", {x}, {{"alpha", activation.parameter}});
    case Kind::kSigmoid:
      return graph.Op("Sigmoid", {x});
    case Kind::kTanh:
      return graph.Op("Tanh", {x});
    case Kind::kScaledTanh:
      return times(graph.Op("Tanh", {times(x, 0.66666667)}), 1.7159047);
    case Kind::kGelu:
      return graph.Op("Mul", {times(x, 0.5),
                              graph.Op("Add", {graph.Op("Erf", {times(x, 1 / std::numbers::sqrt2)}),
                                               graph.Float(1)})});
    case Kind::kSoftRelu:
    case Kind::kSoftReluByOutput:
      return graph.Op("Softplus", {graph.Op("Clip", {x, graph.Float(-activation.parameter),
                                                     graph.Float(activation.parameter)})});
    default:
      return x;
  }
}

Value InnerProduct(Graph& graph, const LayerView& layer) {
  const bool transposed = layer.conf().innerproduct_conf().transpose();
  const int64_t width = layer.params[0].shape()[transposed ? 0 : 1];
  std::vector<Value> operands{layer.sources[0], graph.Constant(layer.params[0])};
  if (layer.in().rank() != 2)
    operands[0] = graph.Op("Reshape", {operands[0], graph.List({-1, width})});
  if (layer.params.size() > 1) operands.push_back(graph.Constant(layer.params[1]));
  const Value y = graph.Op("Gemm", operands, {{"transB", int64_t{transposed ? 0 : 1}}});
  Ints dims = layer.out().dims();
  dims[0] = -1;
  return dims.size() == 2 ? y : graph.Op("Reshape", {y, graph.List(dims)});
}

Value Rbm(Graph& graph, const LayerView& layer) {
  const Value y = graph.Op("Gemm",
                           {graph.Reshape(layer.sources[0], {layer.in().row_size()}),
                            graph.Constant(layer.params[0]), graph.Constant(layer.params[2])},
                           {{"transB", int64_t{1}}});
  return layer.conf().rbm_conf().gaussian() ? y : graph.Op("Sigmoid", {y});
}

Value Softmax(Graph& graph, const LayerView& layer) {
  const SoftmaxProto& own = layer.conf().softmax_conf();
  const Value x = layer.in() == layer.out() ? layer.sources[0]
                                            : graph.Reshape(layer.sources[0], layer.out().Row());
  return graph.Op(layer.conf().type() == kLogSoftmax ? "LogSoftmax" : "Softmax", {x},
                  {{"axis", int64_t{own.has_axis() ? own.axis() : -1}}});
}

// The two axes go last and become one, from which the diagonal is gathered.
Value Trace(Graph& graph, const LayerView& layer) {
  const TraceProto& own = layer.conf().trace_conf();
  const Shape& x = layer.in();
  const auto rows = static_cast<int>(AxisOf(own.axis1(), x));
  const auto columns = static_cast<int>(AxisOf(own.axis2(), x));
  Ints order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != rows && axis != columns) order.push_back(axis);
  }
  order.insert(order.end(), {rows, columns});
  Ints flat = layer.out().Row().dims();
  flat.push_back(x[rows] * x[columns]);
  Ints diagonal;
  for (int64_t i = 0; i < x[rows]; ++i) {
    if (own.offset() >= -i && own.offset() < x[columns] - i)
      diagonal.push_back(i * x[columns] + i + own.offset());
  }
  const Value matrices =
      graph.Reshape(graph.Op("Transpose", {layer.sources[0]}, {{"perm", order}}), Shape(flat));
  const Value terms =
      diagonal.empty()
          ? graph.Op("Mul", {graph.Op("Sign", {graph.Slice(matrices, -1, 0, 1)}), graph.Float(0)})
          : graph.Op("Gather", {matrices, graph.List(diagonal)}, {{"axis", int64_t{-1}}});
  return graph.Op("ReduceSum", {terms, graph.List({std::ssize(flat)})}, {{"keepdims", int64_t{0}}});
}

Value WithParams(Graph& graph, const LayerView& layer, const char* type,
                 const Attributes& attributes) {
  std::vector<Value> operands = layer.sources;
  for (const Blob& param : layer.params) operands.push_back(graph.Constant(param));
  return graph.Op(type, operands, attributes);
}

Value Embedding(Graph& graph, const LayerView& layer) {
  Ints dims = layer.out().Row().dims();
  const int64_t width = dims.back();
  dims.pop_back();
  const Value ids = graph.Reshape(graph.Cast(layer.sources[0], Graph::kInt64), Shape(dims));
  if (!layer.params.empty()) return graph.Op("Gather", {graph.Constant(layer.params[0]), ids});
  return graph.Op("OneHot",
                  {ids, graph.List({width}), graph.Constant(Blob::From<float>({2}, {0, 1}))});
}

Value Add(Graph& graph, const LayerView& layer) {
  return graph.Op(layer.conf().add_conf().mean() ? "Mean" : "Sum", layer.sources);
}

std::vector<Value> Slices(Graph& graph, const LayerView& layer) {
  const int64_t axis = AxisOf(layer.conf().slice_conf().slice_dim(), layer.in());
  std::vector<Value> parts;
  int64_t begin = 0;
  for (const Declaration::Output& output : layer.node.declared.outputs) {
    const int64_t end = begin + output.spec.shape[static_cast<int>(axis)];
    parts.push_back(graph.Slice(layer.sources[0], axis, std::exchange(begin, end), end));
  }
  return parts;
}

}  // namespace

std::vector<Value> ExportLayer(Graph& graph, const LayerView& layer) {
  const LayerProto& conf = layer.conf();
  if (conf.has_user_type())
    Fail("a plugin's layer cannot be exported; --layer exports the net up to another");
  if (layer.node.declared.changes_batch)
    Fail("it cuts or joins the batch, whose size ONNX leaves free");
  if (const auto* own = dynamic_cast<const ActivationLayer*>(layer.node.layer.get()))
    return {Activate(graph, own->activation(), layer.sources[0])};
  switch (conf.type()) {
    case kInnerProduct:
      return {InnerProduct(graph, layer)};
    case kRBM:
      return {Rbm(graph, layer)};
    case kSoftmax:
    case kCudnnSoftmax:
    case kLogSoftmax:
      return {Softmax(graph, layer)};
    case kTrace:
      return {Trace(graph, layer)};
    case kConvolution:
    case kCudnnConv:
      return {ExportConvolution(graph, layer)};
    case kPooling:
    case kCudnnPool:
      return {ExportPooling(graph, layer)};
    case kLRN:
    case kCudnnLRN:
      return {ExportLrn(graph, layer)};
    case kImagePreprocess:
      return {ExportImagePreprocess(graph, layer)};
    case kBatchNorm:
    case kBM:
    case kCudnnBM:
      return {
          WithParams(graph, layer, "BatchNormalization", {{"epsilon", conf.bm_conf().epsilon()}})};
    case kLayerNorm:
      return {WithParams(graph, layer, "LayerNormalization",
                         {{"epsilon", conf.layernorm_conf().epsilon()},
                          {"axis", int64_t{conf.layernorm_conf().axis()}}})};
    case kEmbedding:
    case kOneHot:
      return {Embedding(graph, layer)};
    case kGRU:
    case kLSTM:
    case kCudnnGRU:
    case kCudnnLSTM:
      return {ExportRecurrent(graph, layer)};
    case kAdd:
      return {Add(graph, layer)};
    case kConcate:
      return {graph.Op("Concat", layer.sources,
                       {{"axis", int64_t{conf.concate_conf().concate_dim()}}})};
    case kSlice:
      return Slices(graph, layer);
    case kReshape:
      return {graph.Reshape(layer.sources[0], layer.out().Row())};
    case kDropout:
    case kSplit:
      return std::vector(layer.node.outputs.size(), layer.sources[0]);
    default:
      Fail("this type cannot be exported; --layer exports the net up to another layer");
  }
}

}  // namespace lamina::exporting
