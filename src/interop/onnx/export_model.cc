#include "interop/onnx/export_model.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "interop/onnx/check_nodes.h"
#include "interop/onnx/table.h"
#include "job/table_inputs.h"

namespace lamina::exporting {
namespace {

Exportable::Context ContextOf(const Node& node, const ParamStore& params) {
  Exportable::Context layer{node.spec->conf};
  for (size_t i = 0; i < node.params.size(); ++i) {
    layer.params.push_back(
        params.Value(*node.params[i]).As(DType::kFloat32).Reshaped(node.declared.params[i].shape));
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

// In the graph, integers are int64, and all else is fp32.
Value Converted(Graph& graph, const Value& value, DType from, DType to) {
  if (IsFloating(from) == IsFloating(to)) return value;
  return graph.Cast(value, IsFloating(to) ? DType::kFloat32 : DType::kInt64);
}

Value ExportInput(Graph& graph, const Node& node, const Exportable::Context& layer) {
  const DType given = node.declared.sources[0].dtype;
  const Value rows =
      layer.conf.table_conf().has_found()
          ? ExportTable(graph, layer.conf.table_conf())
          : graph.Input(layer.conf.name(), layer.in().Row(),
                        IsFloating(given) ? onnx::TensorProto::FLOAT : onnx::TensorProto::INT64);
  return Converted(graph, rows, given, node.declared.outputs[0].spec.dtype);
}

// `values` has those of the tensors so far.
std::vector<Value> ExportNode(Graph& graph, const Node& node, const ModelRunner& model,
                              const std::map<int, Value>& values) {
  Exportable::Context layer = ContextOf(node, model.params());
  if (node.spec->role == Role::kInput) {
    layer.sources = {ExportInput(graph, node, layer)};
    if (layer.conf.table_conf().has_found()) return layer.sources;
  }
  for (size_t i = 0; node.spec->role != Role::kInput && i < node.sources.size(); ++i) {
    const DType made = model.plan().tensors[node.sources[i]].spec.dtype;
    const DType seen = node.computes() ? node.declared.sources[i].dtype : made;
    layer.sources.push_back(Converted(graph, values.at(node.sources[i]), made, seen));
  }
  if (node.declared.Has(Trait::kChangesBatch))
    Fail("it cuts or joins the batch, whose size ONNX leaves free");
  const auto* exportable = dynamic_cast<const Exportable*>(node.layer.get());
  // A view in another layout has its elements in another order.
  const bool reorders = node.declared.source_layout != node.declared.output_layout;
  if (!node.computes() && (!reorders || exportable == nullptr))
    return ExportViews(graph, node, layer);
  if (exportable == nullptr) {
    Fail("{} cannot be exported; --layer exports the net up to another layer",
         layer.conf.has_user_type() ? "a plugin's layer that is no lamina::Exportable"
                                    : "this type");
  }
  const Graph::Size before = graph.size();
  std::vector<Value> made = exportable->Export(graph, layer);
  if (node.spec->role != Role::kInput && made.size() != node.outputs.size())
    Fail("its Export gives {} values, and it has {} outputs", made.size(), node.outputs.size());
  if (node.spec->role != Role::kInput && layer.conf.has_user_type())
    CheckNodes(graph.AddedSince(before), node.declared, layer.sources, made);
  return made;
}

Value InTargetUnits(Graph& graph, const Value& standardised, const ModelRunner::Output& output) {
  Value values =
      graph.Op("Add", {graph.Op("Mul", {standardised, graph.Float(ScaleOf(*output.target))}),
                       graph.Float(OffsetOf(*output.target))});
  if (output.meaning.has_least())
    values = graph.Op("Max", {values, graph.Float(output.meaning.least())});
  if (output.meaning.quantile_size() < 2) return values;
  std::vector<Value> rising{graph.Slice(values, 1, 0, 1)};
  for (int i = 1; i < output.meaning.quantile_size(); ++i)
    rising.push_back(graph.Op("Max", {rising.back(), graph.Slice(values, 1, i, i + 1)}));
  return graph.Op("Concat", rising, {{"axis", int64_t{1}}});
}

}  // namespace

std::string ExportModel(const ModelRunner& model) {
  const Plan& plan = model.plan();
  Graph graph(model.job().proto().name());
  std::map<int, Value> values;  // By tensor.
  for (const Node& node : plan.nodes) {
    graph.set_scope(node.name);
    const std::vector<Value> made =
        At(node.spec->place, [&] { return ExportNode(graph, node, model, values); });
    for (size_t i = 0; i < made.size(); ++i) values[node.outputs[i]] = made[i];
  }
  for (size_t i = 0; i < plan.results.size(); ++i) {
    const ModelRunner::Output& output = model.outputs()[i];
    Value result = Converted(graph, values.at(plan.results[i]),
                             plan.tensors[plan.results[i]].spec.dtype, DType::kFloat32);
    if (output.is_regression()) result = InTargetUnits(graph, result, output);
    const bool probabilities = output.kind == Prediction::Kind::kProbabilities ||
                               output.kind == Prediction::Kind::kEachLabel;
    const std::string usual_name = probabilities           ? "probabilities"
                                   : output.is_quantiles() ? "quantiles"
                                                           : "output";
    const std::string name = output.meaning.has_layer()   ? usual_name + output.suffix
                             : model.outputs_are_listed() ? output.name
                                                          : usual_name;
    graph.Output(result, name, output.row);
    const auto describe = [&](const std::string& key, const auto& list) {
      if (list.empty()) return;
      graph.Describe(i == 0 ? key : fmt::format("{}.{}", key, name),
                     nlohmann::json(std::vector(list.begin(), list.end())).dump());
    };
    describe("class_names", output.class_names);
    describe("decision_weights", output.meaning.decision_weight());
    describe("quantiles", output.meaning.quantile());
  }
  const TextProto& text = plan.spec.Inputs()[0]->conf.text_conf();
  if (text.has_vocabulary()) graph.Describe("vocabulary", text.vocabulary());
  if (text.has_tokenizer_json()) graph.Describe("tokenizer", text.tokenizer_json());
  return graph.Serialize();
}

}  // namespace lamina::exporting
