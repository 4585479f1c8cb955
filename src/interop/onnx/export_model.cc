#include "interop/onnx/export_model.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "interop/onnx/table.h"

namespace lamina::exporting {
namespace {

Exportable::Context ContextOf(const Node& node, const ParamStore& params) {
  Exportable::Context layer{node.spec->conf};
  for (size_t i = 0; i < node.params.size(); ++i) {
    layer.params.push_back(ParamStore::Slice(params.values(), *node.params[i])
                               .As(DType::kFloat32)
                               .Reshaped(node.declared.params[i].shape));
  }
  for (const BlobSpec& source : node.declared.sources) layer.source_shapes.push_back(source.shape);
  for (const Declaration::Output& output : node.declared.outputs)
    layer.output_shapes.push_back(output.spec.shape);
  return layer;
}

std::vector<Value> ExportViews(Graph& graph, const Node& node, const Exportable::Context& layer) {
  std::vector<Value> views;
  for (const auto& [spec, source] : node.declared.outputs) {
    const Value& whole = layer.sources[*source];
    views.push_back(spec.shape == layer.source_shapes[*source]
                        ? whole
                        : graph.Reshape(whole, spec.shape.Row()));
  }
  return views;
}

// `values` has those of the tensors so far.
std::vector<Value> ExportNode(Graph& graph, const Node& node, const ParamStore& params,
                              const std::map<int, Value>& values) {
  Exportable::Context layer = ContextOf(node, params);
  if (node.spec->role != Role::kInput) {
    for (const int source : node.sources) layer.sources.push_back(values.at(source));
  } else if (layer.conf.table_conf().has_found()) {
    return {ExportTable(graph, layer.conf.table_conf())};
  } else {
    layer.sources = {graph.Input(layer.conf.name(), layer.in().Row())};
  }
  if (node.declared.Has(Trait::kChangesBatch))
    Fail("it cuts or joins the batch, whose size ONNX leaves free");
  if (!node.computes()) return ExportViews(graph, node, layer);
  const auto* exportable = dynamic_cast<const Exportable*>(node.layer.get());
  if (exportable == nullptr) {
    Fail("{} cannot be exported; --layer exports the net up to another layer",
         layer.conf.has_user_type() ? "a plugin's layer that is no lamina::Exportable"
                                    : "this type");
  }
  std::vector<Value> made = exportable->Export(graph, layer);
  if (node.spec->role != Role::kInput && made.size() != node.outputs.size())
    Fail("its Export gives {} values, and it has {} outputs", made.size(), node.outputs.size());
  return made;
}

}  // namespace

std::string ExportModel(const ModelRunner& model) {
  const Plan& plan = model.plan();
  Graph graph(model.job().proto().name());
  std::map<int, Value> values;  // By tensor.
  for (const Node& node : plan.nodes) {
    graph.set_scope(node.name);
    const std::vector<Value> made =
        At(node.spec->place, [&] { return ExportNode(graph, node, model.params(), values); });
    for (size_t i = 0; i < made.size(); ++i) values[node.outputs[i]] = made[i];
  }
  Value result = values.at(plan.result);
  if (model.is_regression()) {
    const FoundColumnProto& target = model.table()->found().target();
    result = graph.Op(
        "Add", {graph.Op("Mul", {result, graph.Float(target.std())}), graph.Float(target.mean())});
  }
  const bool probabilities = model.kind() == Prediction::Kind::kProbabilities ||
                             model.kind() == Prediction::Kind::kEachLabel;
  graph.Output(result, probabilities ? "probabilities" : "output",
               plan.tensors[plan.result].spec.shape.Row());
  if (!model.class_names().empty())
    graph.Describe("class_names", nlohmann::json(model.class_names()).dump());
  const TextProto& text = plan.spec.Inputs()[0]->conf.text_conf();
  if (text.has_vocabulary()) graph.Describe("vocabulary", text.vocabulary());
  return graph.Serialize();
}

}  // namespace lamina::exporting
