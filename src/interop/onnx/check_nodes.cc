#include "interop/onnx/check_nodes.h"

#include <fmt/ranges.h>
#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/text.h"

namespace lamina::exporting {
namespace {

// Runs one of ONNX's checks, whose exceptions are of its own types.
void AskOnnx(const std::string& what, const auto& check) {
  try {
    check();
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    // Every node after a wrong one fails too, each on a line of its own.
    Fail("its Export adds {}: {}", what, message.substr(0, message.find('\n')));
  }
}

int OpsetOf(const onnx::ModelProto& model, const std::string& domain) {
  const auto set =
      std::ranges::find(model.opset_import(), domain, &onnx::OperatorSetIdProto::domain);
  return static_cast<int>(set->version());
}

void CheckNode(const onnx::NodeProto& node, int opset, const std::set<Value>& known) {
  const onnx::OpSchema* schema =
      onnx::OpSchemaRegistry::Schema(node.op_type(), opset, node.domain());
  if (schema == nullptr) {
    std::vector<std::string> names;
    for (const onnx::OpSchema& each : onnx::OpSchemaRegistry::get_all_schemas()) {
      if (onnx::OpSchemaRegistry::Schema(each.Name(), opset, node.domain()) != nullptr)
        names.push_back(each.Name());
    }
    std::ranges::sort(names);
    Fail("its Export adds a node of type \"{}\", which is no operator of ONNX opset {}{}",
         node.op_type(), opset, Suggest(node.op_type(), names));
  }
  for (const Value& input : node.input()) {
    if (input.empty() || known.contains(input)) continue;
    Fail(
        "its Export gives a {} node the input \"{}\", which is not a source of the layer or a "
        "value that the graph returned to it",
        node.op_type(), input);
  }
  AskOnnx("a wrong " + node.op_type() + " node", [&] { schema->Verify(node); });
}

// In the graph, integers are int64, and all else is fp32.
onnx::TensorProto::DataType TypeInGraph(DType dtype) {
  return IsFloating(dtype) ? onnx::TensorProto::FLOAT : onnx::TensorProto::INT64;
}

// Another batch size shows up a graph that suits only the planned one.
BlobSpec WithOtherBatch(BlobSpec spec) {
  constexpr int64_t kFactor = 13;
  if (spec.shape.rank() > 0) spec.shape = spec.shape.Row().Batched(spec.shape[0] * kFactor);
  return spec;
}

void AddSource(onnx::GraphProto& graph, const Value& name, const BlobSpec& spec) {
  onnx::ValueInfoProto& input = *graph.add_input();
  input.set_name(name);
  onnx::TypeProto::Tensor& tensor = *input.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(TypeInGraph(spec.dtype));
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const int64_t extent : spec.shape.dims()) shape.add_dim()->set_dim_value(extent);
}

// Whatever ONNX could not infer is taken to be right.
void CheckOutput(const onnx::TypeProto::Tensor& made, const BlobSpec& declared, size_t index) {
  const onnx::TensorProto::DataType wanted = TypeInGraph(declared.dtype);
  if (made.elem_type() != onnx::TensorProto::UNDEFINED && made.elem_type() != wanted) {
    Fail("its Export gives output {} as {}, and it must be {}; use graph.Cast", index,
         onnx::TensorProto::DataType_Name(
             static_cast<onnx::TensorProto::DataType>(made.elem_type())),
         onnx::TensorProto::DataType_Name(wanted));
  }
  if (!made.has_shape()) return;
  bool fits = made.shape().dim_size() == declared.shape.rank();
  std::vector<std::string> extents;
  for (const onnx::TensorShapeProto::Dimension& dim : made.shape().dim()) {
    const int axis = static_cast<int>(extents.size());
    fits = fits && (!dim.has_dim_value() || dim.dim_value() == declared.shape[axis]);
    extents.push_back(dim.has_dim_value() ? std::to_string(dim.dim_value()) : "?");
  }
  if (fits) return;
  Fail("its Export gives output {} the shape [{}] in a batch where it must be {}", index,
       fmt::join(extents, ", "), declared.shape.ToString());
}

}  // namespace

void CheckNodes(onnx::ModelProto model, const Declaration& layer, const std::vector<Value>& sources,
                const std::vector<Value>& outputs) {
  onnx::GraphProto& graph = *model.mutable_graph();
  std::set<Value> known;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (known.insert(sources[i]).second)
      AddSource(graph, sources[i], WithOtherBatch(layer.sources[i]));
  }
  for (const onnx::TensorProto& constant : graph.initializer()) known.insert(constant.name());
  for (const onnx::NodeProto& node : graph.node()) {
    CheckNode(node, OpsetOf(model, node.domain()), known);
    known.insert(node.output(0));
  }
  AskOnnx("nodes whose types or shapes do not fit", [&] {
    onnx::shape_inference::InferShapes(model, onnx::OpSchemaRegistry::Instance(),
                                       {/*check_type_val=*/true, /*strict_mode_val=*/1});
  });

  graph.mutable_value_info()->MergeFrom(graph.input());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!known.contains(outputs[i])) {
      Fail(
          "its Export returns \"{}\", which is not a source of the layer or a value that the graph "
          "returned to it",
          outputs[i]);
    }
    const auto info =
        std::ranges::find(graph.value_info(), outputs[i], &onnx::ValueInfoProto::name);
    if (info == graph.value_info().end()) continue;
    CheckOutput(info->type().tensor_type(), WithOtherBatch(layer.outputs[i].spec), i);
  }
}

}  // namespace lamina::exporting
