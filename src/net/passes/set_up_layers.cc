#include <map>

#include "base/fail.h"
#include "base/text.h"
#include "data/label_advice.h"
#include "layers/connection/change_layout.h"
#include "layers/input/store_input.h"
#include "net/plan.h"
#include "net/variant.h"
#include "runtime/dispatch.h"

namespace lamina {
namespace {

class Builder {
 public:
  // `exact` marks the layers of the spec whose outputs must not be narrowed in a 16-bit job.
  Builder(Plan& plan, std::vector<bool> exact) : plan_(plan), exact_(std::move(exact)) {}

  void Run() {
    for (const LayerSpec& spec : plan_.spec.layers) Add(spec, exact_[made_.size()]);
    for (const Link& result : plan_.options.results) {
      const Node& node = *made_[result.layer];
      if (result.output >= std::ssize(node.outputs))
        Fail("{}: it has no such output", node.spec->place);
      plan_.results.push_back(InLayout(node.outputs[result.output], Layout::kPlanar, *node.spec));
    }
  }

  // After Run: the layers that make ids, or that carry them to a layer that expects them.
  std::vector<bool> CarriersOfIds() const {
    std::vector<bool> carries(made_.size());
    for (size_t i = made_.size(); i-- > 0;) {
      const Declaration& declared = made_[i]->declared;
      if (declared.Has(Trait::kMakesIndices)) {
        carries[i] = true;
        continue;
      }
      const std::vector<Link>& sources = plan_.spec.layers[i].sources;
      for (int s = 0; s < std::ssize(sources); ++s) {
        if (carries[i] || declared.integer_limits.contains(s)) carries[sources[s].layer] = true;
      }
    }
    return carries;
  }

  // After Run: the input layers whose floating-point features a layer takes, whole, as integers.
  std::set<int> InputsReadAsIntegers() const {
    std::set<int> roots;
    for (const Node* node : made_) {
      for (const auto& [source, limit] : node->declared.integer_limits)
        roots.insert(plan_.Root(node->sources[source]));
    }
    std::set<int> inputs;
    for (int i = 0; i < std::ssize(made_); ++i) {
      const Node& node = *made_[i];
      if (node.spec->role == Role::kInput && roots.contains(node.outputs[0]) &&
          !node.spec->conf.store_conf().integers() && !StoreInputLayer::Transforms(node.spec->conf))
        inputs.insert(i);
    }
    return inputs;
  }

  // After Run: the input layers that mix rows with integer labels, and the number of classes among
  // which each label chooses. That is 0 if the labels are numbers.
  std::map<int, int64_t> ClassesOfMixedLabels() const {
    std::map<int, int64_t> mixers;
    for (int i = 0; i < std::ssize(made_) && plan_.spec.phase == Phase::kTrain; ++i) {
      const Node& input = *made_[i];
      if (input.spec->role != Role::kInput || !Mixer::IsWanted(input.spec->conf.augment_conf()))
        continue;
      if (inputs_ > 1)
        Fail("{}: mixup and cutmix need a net with one input, and no named arrays",
             input.spec->place);
      if (input.outputs.size() < 2 || IsFloating(plan_.tensors[input.outputs[1]].spec.dtype))
        continue;
      mixers[i] = 0;
      for (const Node* node : made_) {
        for (const Declaration::ClassLabels& labels : node->declared.class_labels) {
          if (plan_.Root(node->sources[labels.source]) == input.outputs[1] &&
              node->declared.sources[0].shape.size() >
                  node->declared.sources[labels.source].shape.size())
            mixers[i] = labels.classes;
        }
      }
    }
    return mixers;
  }

 private:
  void Add(const LayerSpec& spec, bool exact) {
    Node node;
    node.spec = &spec;
    node.name = spec.name();
    Setting wanted = plan_.options.setting;
    // An fp16 loss's gradient could underflow before it was scaled.
    const bool scaled = wanted.dtype == DType::kFloat16 && spec.role == Role::kLoss;
    if (exact || scaled) wanted.dtype = MasterType(wanted.dtype);
    At(spec.place, [&] {
      if (spec.role == Role::kInput) ConnectData(node);
      for (const Link& link : spec.sources) node.sources.push_back(SourceTensor(link));
      ChooseVariant(node, spec.role == Role::kInput ? StoreInputLayer::kType : spec.type, wanted);
    });
    Declare(plan_, node, spec);
    for (int& source : node.sources) source = InLayout(source, node.declared.source_layout, spec);
    made_.push_back(&Append(std::move(node), exact));
  }

  int SourceTensor(const Link& link) const {
    const Node& from = *made_[link.layer];
    const int outputs = static_cast<int>(from.outputs.size());
    if (link.output == Link::kLabels && outputs < 2) {
      Fail("it needs labels, and input layer \"{}\" has none; {}", from.name,
           LabelAdvice(from.spec->conf));
    }
    const int output = link.output < 0 ? outputs - 1 : link.output;
    if (output == 1 && outputs == 1 && from.spec->role == Role::kInput) {
      Fail(
          "it reads the labels of input layer \"{}\", which has none here. There are never any in "
          "prediction, so a value that a prediction needs must be a named array with a path",
          from.name);
    }
    if (output >= outputs) {
      Fail("it reads output {} of layer \"{}\", which has {}; see its srclayers", output, from.name,
           Plural(outputs, "output"));
    }
    return from.outputs[output];
  }

  void ConnectData(Node& node) {
    const int input = inputs_++;
    const DataSpec& data = plan_.inputs[input];
    node.sources.push_back(
        plan_.Add({.spec = data.features, .home = Tensor::Home::kData, .input = input}));
    if (!data.labels) return;
    node.sources.push_back(plan_.Add(
        {.spec = *data.labels, .home = Tensor::Home::kData, .input = input, .labels = true}));
  }

  static void ChooseVariant(Node& node, const std::string& type, const Setting& wanted) {
    Variant variant = MakeVariant(type, wanted);
    node.layer = std::move(variant.layer);
    node.variant = variant.class_name;
    node.on_host = variant.setting.device != wanted.device;
    node.declared.setting = variant.setting;
  }

  // `tensor`, or a copy of it in that layout, which all who want one share.
  int InLayout(int tensor, Layout layout, const LayerSpec& reader) {
    const Tensor given = plan_.tensors[tensor];
    if (given.layout == layout || !LayoutMatters(given.spec.shape) ||
        !(IsFloating(given.spec.dtype) || given.is_integer_features())) {
      return tensor;
    }
    if (copies_.contains(tensor)) return copies_[tensor];
    LayerSpec& spec = plan_.inserted.emplace_back(
        LayerSpec{{}, reader.index, ChangeLayoutLayer::kType, Role::kOther, reader.place});
    spec.conf.set_name(layout == Layout::kPlanar ? "(to NCHW)" : "(to NHWC)");
    Node node;
    node.spec = &spec;
    node.name = spec.name();
    node.sources = {tensor};
    Setting setting = plan_.options.setting;
    setting.dtype = IsFloating(given.spec.dtype) ? given.spec.dtype : MasterType(setting.dtype);
    ChooseVariant(node, spec.type, setting);
    Declare(plan_, node, spec);
    return copies_[tensor] = Append(std::move(node), true).outputs[0];
  }

  // Between layers, features have the job's type, whatever each computes in. Targets are not
  // narrowed.
  Node& Append(Node node, bool exact) {
    LayerSummary summary{.spec = node.spec, .node = static_cast<int>(plan_.nodes.size())};
    const bool input = node.spec->role == Role::kInput;
    for (auto [spec, view_of] : node.declared.outputs) {
      const bool labels = input && !node.outputs.empty();
      if (spec.dtype == node.declared.setting.dtype && !labels && !exact) {
        spec.dtype = plan_.options.setting.dtype;
      }
      const int id =
          view_of ? plan_.AddView(node.sources[*view_of], spec.shape) : plan_.Add({spec});
      plan_.tensors[id].layout =
          spec.shape.rank() > 2 ? node.declared.output_layout : Layout::kPlanar;
      if (input) {
        plan_.tensors[id].input = inputs_ - 1;
        plan_.tensors[id].labels = labels;
      }

      node.outputs.push_back(id);
      summary.shapes.push_back(spec.shape);
    }
    if (node.declared.Has(Trait::kChangesBatch)) plan_.changes_batch = true;
    if (node.declared.slice_axis) TraceCells(node);
    plan_.summaries.push_back(std::move(summary));
    return plan_.nodes.emplace_back(std::move(node));
  }

  // So that ids and labels are checked where they are read from, however they are cut up.
  void TraceCells(const Node& slice) {
    const Tensor& whole = plan_.tensors[slice.sources[0]];
    if (whole.input < 0) return;
    const Shape& shape = whole.spec.shape;
    const int axis = *slice.declared.slice_axis;
    const int64_t inner = shape.Count(axis + 1, shape.rank());
    int64_t begin = 0;
    for (const int output : slice.outputs) {
      Tensor& part = plan_.tensors[output];
      part.input = whole.input;
      part.labels = whole.labels;
      if (axis == 0) part.cells = whole.cells;
      const int64_t run = part.spec.shape[axis] * inner;
      for (int64_t i = 0; axis > 0 && i < part.spec.shape.row_size(); ++i) {
        const int64_t cell = i / run * shape[axis] * inner + begin + i % run;
        part.cells.push_back(whole.cells.empty() ? cell : whole.cells[cell]);
      }
      begin += run;
    }
  }

  Plan& plan_;
  std::vector<bool> exact_;
  std::vector<const Node*> made_;  // For each layer of the spec.
  std::map<int, int> copies_;
  int inputs_ = 0;
};

void FindParams(Plan& plan, ParamStore& store) {
  std::vector<ParamStore::Request> requests;
  std::vector<size_t> askers;
  for (size_t n = 0; n < plan.nodes.size(); ++n) {
    const Node& node = plan.nodes[n];
    const std::vector<Declaration::Param>& declared = node.declared.params;
    if (node.spec->conf.param_size() > std::ssize(declared)) {
      Fail("{}: the job gives settings for {}, and the layer has {}", node.spec->place,
           Plural(node.spec->conf.param_size(), "param"), declared.size());
    }
    for (int i = 0; i < std::ssize(declared); ++i) requests.push_back({node.spec, i, &declared[i]});
    askers.resize(requests.size(), n);
  }
  const std::vector<Param*> params =
      store.Resolve(requests, plan.options.learns && !plan.options.is_copy);
  for (size_t i = 0; i < requests.size(); ++i) {
    plan.nodes[askers[i]].params.push_back(params[i]);
    if (params[i]->place == requests[i].layer->place && !params[i]->state) {
      plan.summaries[askers[i]].params += params[i]->shape.size();
    }
  }
}

}  // namespace

void Declare(const Plan& plan, Node& node, const LayerSpec& spec) {
  const bool input = spec.role == Role::kInput;
  const Tensor& first = plan.tensors[node.sources[0]];
  // All input layers draw the same numbers, so that their rows stay together when shuffled.
  node.declared = {node.declared.setting,
                   input ? "" : spec.name(),
                   {},
                   first.layout,
                   input && plan.options.streamed.contains(first.input),
                   !input && first.is_integer_features(),
                   !plan.changes_batch};
  std::string shapes;
  for (const int source : node.sources) {
    BlobSpec& seen = node.declared.sources.emplace_back(plan.tensors[source].spec);
    node.declared.made_as.push_back(seen.dtype);
    if (!input && (IsFloating(seen.dtype) || plan.tensors[source].is_integer_features()))
      seen.dtype = node.declared.setting.dtype;
    shapes += (shapes.empty() ? "" : " and ") + plan.tensors[source].spec.shape.ToString();
  }
  SetupContext context(node.declared);
  At(fmt::format("{}, given {}", spec.place, shapes),
     [&] { node.layer->Setup(spec.conf, context); });
}

void SetUpLayers(Plan& plan, ParamStore& params) {
  const auto with_results = [&](std::vector<bool> exact) {
    for (const Link& result : plan.options.results) exact[result.layer] = true;
    return exact;
  };
  Builder first(plan, with_results(std::vector<bool>(plan.spec.layers.size())));
  first.Run();
  // A layer asks for integers only when those before it are set up. They are then set up again:
  // input layers give integers, and in a 16-bit job the layers in between keep full precision.
  // In the same way, labels that are mixed become as wide as the loss's scores.
  const std::vector<bool> carriers = first.CarriersOfIds();
  const std::set<int> inputs = first.InputsReadAsIntegers();
  const std::map<int, int64_t> mixers = first.ClassesOfMixedLabels();
  if (!inputs.empty() || !mixers.empty() ||
      (!IsFullPrecision(plan.options.setting.dtype) && std::ranges::count(carriers, true) > 0)) {
    plan = {std::move(plan.spec), std::move(plan.inputs), std::move(plan.options)};
    for (const int i : inputs) plan.spec.layers[i].conf.mutable_store_conf()->set_integers(true);
    for (const auto& [i, classes] : mixers)
      plan.spec.layers[i].conf.mutable_augment_conf()->set_classes(static_cast<int32_t>(classes));
    Builder(plan, with_results(carriers)).Run();
  }
  FindParams(plan, params);
}

}  // namespace lamina
