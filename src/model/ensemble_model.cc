#include "model/ensemble_model.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "job/ensemble.h"
#include "job/net_spec.h"

namespace lamina {
namespace {

using ScoreKind = LossLayer::Scores;

// What the input layers make of a row.
std::string InputsOf(const NetSpec& net) {
  std::string text;
  for (const LayerSpec* layer : net.Inputs()) {
    LayerProto conf = layer->conf;
    conf.mutable_store_conf()->clear_batchsize();
    conf.mutable_store_conf()->clear_shuffle();
    if (conf.has_table_conf()) conf.mutable_table_conf()->clear_split();
    text += conf.SerializePartialAsString();
  }
  return text;
}

void PrefixParams(const std::string& prefix, LayerProto& conf) {
  if (conf.has_params_of()) conf.set_params_of(prefix + conf.params_of());
  for (ParamProto& param : *conf.mutable_param()) {
    if (param.has_name()) param.set_name(prefix + param.name());
    if (param.has_share_from()) param.set_share_from(prefix + param.share_from());
    for (SliceOfParamProto& slice : *param.mutable_slice()) {
      if (slice.has_name()) slice.set_name(prefix + slice.name());
    }
  }
}

class EnsembleNet {
 public:
  EnsembleNet(const std::map<int, Job>& members, EnsembleProto::Average average)
      : job_(members.begin()->second), average_(average) {
    for (const auto& [number, job] : members) nets_.emplace(number, SelectInferenceNet(job));
    auto& layers = *job_.proto().mutable_neuralnet()->mutable_layer();
    layers.erase(std::remove_if(layers.begin(), layers.end(),
                                [](const LayerProto& layer) { return !layer.has_store_conf(); }),
                 layers.end());
  }

  Job Build() && {
    for (const auto& [number, net] : nets_) {
      if (InputsOf(net) != InputsOf(first())) {
        Fail(
            "members {} and {} read or encode their input differently, and the model has one "
            "input{}",
            nets_.begin()->first, number,
            first().Inputs()[0]->conf.type() == kTableInput
                ? "; a table is encoded by its training rows, so validation_folds needs a "
                  "validation_fold"
                : "");
      }
      for (const LayerSpec& layer : net.layers) {
        if (!IsShared(layer)) AddCopy(number, layer);
      }
    }
    for (const Role role : {Role::kLoss, Role::kOutput}) {
      for (const LayerSpec& layer : first().layers) {
        if (layer.role == role) AddReaderOfMean(layer);
      }
    }
    for (const LayerSpec& layer : first().layers) {
      const auto& outputs = job_.proto().neuralnet().output();
      if (!IsShared(layer) && std::ranges::count(outputs, layer.name()) > 0)
        AddMean(layer.name(),
                Each([&](int number) { return MemberPrefix(number) + layer.name(); }));
    }
    return std::move(job_);
  }

 private:
  const NetSpec& first() const { return nets_.begin()->second; }
  static bool IsShared(const LayerSpec& layer) { return layer.role != Role::kOther; }

  template <class Name>
  std::vector<std::string> Each(const Name& name) const {
    std::vector<std::string> names;
    for (const auto& [number, net] : nets_) names.push_back(name(number));
    return names;
  }

  std::string SourceName(int number, const Link& link) const {
    const LayerSpec& source = nets_.at(number).layers[link.layer];
    const std::string name = (IsShared(source) ? "" : MemberPrefix(number)) + source.name();
    return link.output < 0 ? name : fmt::format("{}:{}", name, link.output);
  }

  LayerProto& Add(LayerProto conf, const std::vector<std::string>& sources) {
    conf.clear_include();
    conf.clear_exclude();
    conf.mutable_srclayers()->Assign(sources.begin(), sources.end());
    return *job_.proto().mutable_neuralnet()->add_layer() = std::move(conf);
  }
  LayerProto& Add(const std::string& name, LayerType type,
                  const std::vector<std::string>& sources) {
    LayerProto conf;
    conf.set_name(name);
    conf.set_type(type);
    return Add(std::move(conf), sources);
  }
  std::string AddFormula(const std::string& name, const char* expression, const std::string& x) {
    Add(name, kFormula, {x}).mutable_formula_conf()->set_expression(expression);
    return name;
  }
  std::string AddMean(const std::string& name, const std::vector<std::string>& parts) {
    if (parts.size() == 1) return AddFormula(name, "x", parts[0]);
    Add(name, kAdd, parts).mutable_add_conf()->set_mean(true);
    return name;
  }

  void AddCopy(int number, const LayerSpec& layer) {
    std::vector<std::string> sources;
    for (const Link& link : layer.sources) sources.push_back(SourceName(number, link));
    LayerProto& copy = Add(layer.conf, sources);
    copy.set_name(MemberPrefix(number) + layer.name());
    PrefixParams(MemberPrefix(number), copy);
  }

  // What `predict` would give for one member.
  std::string AddPrediction(int number, const LayerSpec& reader, ScoreKind scores) {
    const std::vector<LayerSpec>& layers = nets_.at(number).layers;
    const auto own = std::ranges::find(layers, reader.name(), &LayerSpec::name);
    if (own == layers.end()) Fail("member {} has no layer \"{}\"", number, reader.name());
    std::string source = SourceName(number, own->sources[0]);
    std::string name = MemberPrefix(number) + reader.name();
    if (scores == ScoreKind::kValues) return source;
    if (scores == ScoreKind::kLogProbabilities) return AddFormula(name, "exp(x)", source);
    LayerProto& added = Add(name, scores == ScoreKind::kLogits ? kSoftmax : kSigmoid, {source});
    if (const SoftmaxLossProto& conf = reader.conf.softmaxloss_conf(); conf.has_axis())
      added.mutable_softmax_conf()->set_axis(conf.axis());
    return name;
  }

  // The mean of the predictions, turned back into scores of the kind that the reader takes.
  std::string AddMeanScores(const LayerSpec& reader) {
    const auto layer = Registry::Global().Create<Layer>(reader.type);
    const auto* loss = dynamic_cast<const LossLayer*>(layer.get());
    const bool as_they_are = loss == nullptr || average_ == EnsembleProto::SCORES;
    const ScoreKind scores = as_they_are ? ScoreKind::kValues : loss->scores();
    std::string mean =
        AddMean(reader.name() + ".mean",
                Each([&](int number) { return AddPrediction(number, reader, scores); }));
    if (scores == ScoreKind::kValues) return mean;
    return AddFormula(reader.name() + ".scores",
                      scores == ScoreKind::kSigmoidLogits
                          ? "log(max(x, 1e-37)) - log(max(1 - x, 3e-8))"
                          : "log(max(x, 1e-37))",
                      mean);
  }

  void AddReaderOfMean(const LayerSpec& reader) {
    std::vector<std::string> sources;
    for (const Link& link : reader.sources)
      sources.push_back(SourceName(nets_.begin()->first, link));
    if (!IsShared(first().layers[reader.sources[0].layer])) {
      if (!means_.contains(sources[0])) means_[sources[0]] = AddMeanScores(reader);
      sources[0] = means_[sources[0]];
    }
    Add(reader.conf, sources);
  }

  Job job_;
  EnsembleProto::Average average_;
  std::map<int, NetSpec> nets_;
  std::map<std::string, std::string> means_;  // By the first member's part in them.
};

}  // namespace

Job EnsembleModelJob(const std::map<int, Job>& members, EnsembleProto::Average average) {
  Job job = EnsembleNet(members, average).Build();
  job.proto().clear_checkpoint_path();
  job.proto().clear_checkpoint_prefix();
  return Job(job.proto(), "the ensemble's model");
}

}  // namespace lamina
