#include "core/dispatch.h"
#include "core/fail.h"
#include "core/text.h"
#include "layers/input/store_input.h"
#include "net/plan.h"
#include "net/variant.h"

namespace lamina {
namespace {

int SourceTensor(const Plan& plan, const Link& link) {
  const Node& from = plan.nodes[link.layer];
  const int outputs = static_cast<int>(from.outputs.size());
  if (link.output == Link::kLabels && outputs < 2) {
    Fail("it needs labels, and input layer \"{}\" has none; give that a label_path", from.name);
  }
  const int output = link.output < 0 ? outputs - 1 : link.output;
  if (output >= outputs) {
    Fail("it reads output {} of layer \"{}\", which has {}; see its srclayers", output, from.name,
         Plural(outputs, "output"));
  }
  return from.outputs[output];
}

void ConnectData(Plan& plan, Node& node, int input) {
  const DataSpec& data = plan.inputs[input];
  node.sources.push_back(
      plan.Add({.spec = data.features, .home = Tensor::Home::kData, .input = input}));
  if (!data.labels) return;
  node.sources.push_back(plan.Add(
      {.spec = *data.labels, .home = Tensor::Home::kData, .input = input, .labels = true}));
}

bool GivesResult(const Plan& plan, const Node& node) {
  return plan.options.result && node.spec == &plan.spec.layers[plan.options.result->layer];
}

// Between layers, features have the job's type, whatever each computes in. Targets and what the
// caller reads are not narrowed.
void AddOutputs(Plan& plan, Node& node) {
  for (const Declaration::Output& output : node.declared.outputs) {
    BlobSpec spec = output.spec;
    const bool labels = node.spec->role == Role::kInput && !node.outputs.empty();
    if (spec.dtype == node.declared.setting.dtype && !labels && !GivesResult(plan, node)) {
      spec.dtype = plan.options.setting.dtype;
    }
    node.outputs.push_back(output.view_of ? plan.AddView(node.sources[*output.view_of], spec.shape)
                                          : plan.Add({spec}));
  }
  if (node.spec->role == Role::kInput && node.outputs.size() > 1) {
    plan.tensors[node.outputs[1]].input = plan.tensors[node.sources[1]].input;
    plan.tensors[node.outputs[1]].labels = true;
  }
}

void ChooseVariant(const Plan& plan, Node& node) {
  const std::string type =
      node.spec->role == Role::kInput ? StoreInputLayer::kType : node.spec->type;
  Setting wanted = plan.options.setting;
  if (GivesResult(plan, node)) wanted.dtype = RealType(wanted.dtype);
  Variant variant = MakeVariant(type, wanted);
  node.layer = std::move(variant.layer);
  node.variant = variant.class_name;
  node.on_host = variant.setting.device != wanted.device;
  node.declared.setting = variant.setting;
}

void FindParams(Plan& plan, ParamStore& store) {
  std::vector<ParamStore::Request> requests;
  for (const Node& node : plan.nodes) {
    const std::vector<Declaration::Param>& declared = node.declared.params;
    if (node.spec->conf.param_size() > std::ssize(declared)) {
      Fail("{}: the job gives settings for {}, and the layer has {}", node.spec->place,
           Plural(node.spec->conf.param_size(), "param"), declared.size());
    }
    for (int i = 0; i < std::ssize(declared); ++i) requests.push_back({node.spec, i, &declared[i]});
  }
  const std::vector<Param*> params = store.Resolve(requests, plan.options.learns);
  for (size_t i = 0; i < requests.size(); ++i) {
    const size_t layer = requests[i].layer - plan.spec.layers.data();
    plan.nodes[layer].params.push_back(params[i]);
    if (params[i]->place == requests[i].layer->place) {
      plan.summaries[layer].params += params[i]->shape.size();
    }
  }
}

}  // namespace

void Declare(const Plan& plan, Node& node, const LayerSpec& spec) {
  // All input layers draw the same numbers, so that their rows stay together when shuffled.
  node.declared = {node.declared.setting, spec.role == Role::kInput ? "" : spec.name(), {}};
  std::string shapes;
  for (const int source : node.sources) {
    BlobSpec& seen = node.declared.sources.emplace_back(plan.tensors[source].spec);
    if (IsFloating(seen.dtype) && spec.role != Role::kInput)
      seen.dtype = node.declared.setting.dtype;
    shapes += (shapes.empty() ? "" : " and ") + plan.tensors[source].spec.shape.ToString();
  }
  SetupContext context(node.declared);
  At(fmt::format("{}, given {}", spec.place, shapes),
     [&] { node.layer->Setup(spec.conf, context); });
}

void SetUpLayers(Plan& plan, ParamStore& params) {
  int inputs = 0;
  for (const LayerSpec& spec : plan.spec.layers) {
    Node& node = plan.nodes.emplace_back();
    node.spec = &spec;
    node.name = spec.name();
    At(spec.place, [&] {
      if (spec.role == Role::kInput) ConnectData(plan, node, inputs++);
      for (const Link& link : spec.sources) node.sources.push_back(SourceTensor(plan, link));
      ChooseVariant(plan, node);
    });
    Declare(plan, node, spec);
    AddOutputs(plan, node);
    LayerSummary& summary = plan.summaries.emplace_back();
    summary.node = static_cast<int>(plan.nodes.size()) - 1;
    for (const auto& output : node.declared.outputs) summary.shapes.push_back(output.spec.shape);
  }
  FindParams(plan, params);
  if (const std::optional<Link>& result = plan.options.result) {
    const Node& node = plan.nodes[result->layer];
    if (result->output >= std::ssize(node.outputs))
      Fail("{}: it has no such output", node.spec->place);
    plan.result = node.outputs[result->output];
  }
}

}  // namespace lamina
