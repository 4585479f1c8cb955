// `lamina export`. It is part of the program, and not of the library, which so needs no ONNX.
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/flags.h"
#include "interop/onnx/layers.h"
#include "layers/connection/change_layout.h"
#include "model/model_runner.h"

namespace lamina::exporting {
namespace {

LayerView ViewOf(const Node& node, const ParamStore& params, const std::map<int, Value>& values) {
  LayerView layer{node, {}, {}};
  for (const int source : node.sources) {
    if (node.spec->role != Role::kInput) layer.sources.push_back(values.at(source));
  }
  for (size_t i = 0; i < node.params.size(); ++i) {
    layer.params.push_back(ParamStore::Slice(params.values(), *node.params[i])
                               .As(DType::kFloat32)
                               .Reshaped(node.declared.params[i].shape));
  }
  return layer;
}

std::string Export(const ModelRunner& model) {
  const Plan& plan = model.plan();
  Graph graph(model.job().proto().name());
  std::map<int, Value> values;  // By tensor.
  for (const Node& node : plan.nodes) {
    graph.set_scope(node.name);
    const LayerView layer = ViewOf(node, model.params(), values);
    const std::vector<Value> made = At(node.spec->place, [&] {
      if (node.spec->type == ChangeLayoutLayer::kType) return layer.sources;
      return node.spec->role == Role::kInput ? std::vector{ExportInput(graph, layer)}
                                             : ExportLayer(graph, layer);
    });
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
    graph.Describe("class_names", cli::Json(model.class_names()).dump());
  const TextProto& text = plan.spec.Inputs()[0]->conf.text_conf();
  if (text.has_vocabulary()) graph.Describe("vocabulary", text.vocabulary());
  return graph.Serialize();
}

class ExportCommand : public cli::Command {
 public:
  std::string Examples() const override {
    return "  lamina export runs/mlp/model.safetensors -o mlp.onnx\n"
           "  lamina export runs/autoencoder/model.safetensors --layer code -o encoder.onnx";
  }

  void Declare(cli::Arguments& arguments) override {
    arguments.Required("MODEL", model_, "A model or a checkpoint");
    arguments.Optional("-o,--output", "FILE", output_, "The .onnx file to write");
    arguments.Optional("--layer", "NAME", layer_,
                       "Give this layer's output in place of the prediction");
    flags_.Declare(arguments);
  }

  int Run() override {
    flags_.Apply();
    std::error_code missing;
    if (output_.empty()) Fail("export needs -o FILE.onnx");
    if (std::filesystem::equivalent(model_, output_, missing))
      Fail("-o would overwrite {}", model_);
    flags_.overrides.emplace_back("disable_pass=fuse,libraries");
    const std::string bytes = Export(ModelRunner(model_, {"cpu", layer_, flags_.overrides}));
    WriteFile(output_, bytes);
    Note("wrote {} to {}", FormatBytes(std::ssize(bytes)), output_);
    if (flags_.json) cli::PrintJson({{"output", output_}, {"bytes", bytes.size()}});
    return 0;
  }

 private:
  cli::RunFlags flags_;
  std::string model_, output_, layer_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<ExportCommand>("export", {.summary = "Write a model as ONNX"});
}

}  // namespace lamina::exporting
