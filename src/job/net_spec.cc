#include "job/net_spec.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "base/log.h"
#include "job/schema.h"
#include "job/settings.h"
#include "job/test_views.h"
#include "job/wiring.h"
#include "lamina/data_reader.h"

namespace lamina {
namespace {

bool Lists(const pb::RepeatedField<int>& nets, Phase phase) {
  static constexpr std::array kPhaseValues{kTrain, kVal, kTest};
  return std::count(nets.begin(), nets.end(), kPhaseValues.at(static_cast<size_t>(phase))) > 0;
}

Role RoleOf(const Layer& layer) {
  if (dynamic_cast<const LossLayer*>(&layer) != nullptr) return Role::kLoss;
  if (dynamic_cast<const OutputLayer*>(&layer) != nullptr) return Role::kOutput;
  if (dynamic_cast<const InputLayer*>(&layer) != nullptr) {
    Fail("an input layer needs a data reader of the same name");
  }
  return Role::kOther;
}

LayerSpec Describe(const Job& job, int index) {
  const LayerProto& conf = job.proto().neuralnet().layer(index);
  // A formula's errors give a column in its expression, so they give that line too.
  const std::string field =
      LayerPath(index) + (conf.has_formula_conf() ? ".formula_conf.expression" : "");
  const std::string where = fmt::format("{}: layer \"{}\"", job.Where(field), conf.name());
  if (!conf.has_user_type() && conf.type() == kUserLayer) {
    Fail("{}: it needs a type; `lamina layers` lists them", where);
  }
  if (conf.include_size() > 0 && conf.exclude_size() > 0) {
    Fail("{}: it has both include and exclude; keep one", where);
  }
  if (conf.has_user_type() && conf.type() != kUserLayer)
    Warn("{}: type has no effect beside user_type", where);
  const std::string type = TypeOf(conf);
  LayerSpec layer{conf, index, type, Role::kInput, fmt::format("{} ({})", where, type)};
  const Registry& registry = Registry::Global();
  const Registry::Entry* entry = registry.Find<DataReader>(type);
  if (entry == nullptr) {
    layer.role = At(where, [&] { return RoleOf(*registry.Create<Layer>(type)); });
    entry = registry.Find<Layer>(type);
  }
  LayerProto checked = conf;
  if (conf.image_conf().has_rules()) checked.clear_image_conf();  // Any input layer may have those.
  WarnOfUnreadBlocks(checked, entry->about, layer.place);
  return layer;
}

// The layers of one net, with the input layers of another.
std::vector<LayerSpec> Select(const Job& job, Phase phase, Phase inputs_from) {
  std::map<std::string, const LayerProto*> trained;
  for (const LayerProto& conf : job.proto().neuralnet().layer()) {
    if (InNet(conf, Phase::kTrain)) trained[conf.name()] = &conf;
  }
  std::vector<LayerSpec> layers;
  for (int i = 0; i < job.proto().neuralnet().layer_size(); ++i) {
    LayerSpec layer = Describe(job, i);
    if (!InNet(layer.conf, layer.role == Role::kInput ? inputs_from : phase)) continue;
    // A layer has the params of the train net's layer of the same name, whatever it calls them.
    if (!InNet(layer.conf, Phase::kTrain) && trained.contains(layer.name())) {
      *layer.conf.mutable_param() = trained[layer.name()]->param();
    }
    layers.push_back(std::move(layer));
  }
  return layers;
}

bool HasInput(const std::vector<LayerSpec>& layers) {
  return std::any_of(layers.begin(), layers.end(),
                     [](const LayerSpec& layer) { return layer.role == Role::kInput; });
}

NetSpec SelectTrainNet(const Job& job) {
  std::vector<LayerSpec> layers = Select(job, Phase::kTrain, Phase::kTrain);
  if (!HasInput(layers)) {
    Fail("{}: the train net has no input layer, such as kArrayInput", job.Where("neuralnet"));
  }
  return Wire(job, Phase::kTrain, std::move(layers));
}

// An input layer with no `include` is in every net, so validation must be asked for.
std::optional<NetSpec> SelectValidationNet(const Job& job) {
  const JobProto& conf = job.proto();
  if (conf.has_validate_steps() && conf.validate_steps() == 0) return std::nullopt;
  std::vector<LayerSpec> layers = Select(job, Phase::kVal, Phase::kVal);
  const auto own_input = std::find_if(layers.begin(), layers.end(), [](const LayerSpec& layer) {
    return layer.role == Role::kInput && layer.conf.include_size() > 0 &&
           !InNet(layer.conf, Phase::kTrain);
  });
  if (conf.validation_split() > 0) {
    if (own_input != layers.end()) {
      Fail("{}: it gives validation data, and so does validation_split; keep one",
           own_input->place);
    }
    return Wire(job, Phase::kVal, Select(job, Phase::kVal, Phase::kTrain));
  }
  const bool named = std::any_of(layers.begin(), layers.end(), [](const LayerSpec& layer) {
    return layer.role == Role::kInput &&
           (layer.conf.include_size() > 0 ||
            (!InNet(layer.conf, Phase::kTrain) && !InNet(layer.conf, Phase::kTest)));
  });
  const bool asked = conf.validate_steps() > 0 || conf.validate_freq() > 0;
  if (!HasInput(layers) || !(named || asked)) return std::nullopt;
  return Wire(job, Phase::kVal, std::move(layers));
}

std::optional<NetSpec> SelectTestNet(const Job& job) {
  if (job.proto().has_test_steps() && job.proto().test_steps() == 0) return std::nullopt;
  std::vector<LayerSpec> layers = Select(job, Phase::kTest, Phase::kTest);
  if (!HasInput(layers)) return std::nullopt;
  return WithTestViews(job, Wire(job, Phase::kTest, std::move(layers)));
}

NetSpec SelectFedTestNet(const Job& job) {
  std::vector<LayerSpec> layers = Select(job, Phase::kTest, Phase::kTest);
  if (HasInput(layers)) return Wire(job, Phase::kTest, std::move(layers));
  const auto train_net = [&] {
    return Wire(job, Phase::kTest, Select(job, Phase::kTrain, Phase::kTrain));
  };
  try {
    NetSpec net = Wire(job, Phase::kTest, Select(job, Phase::kTest, Phase::kTrain));
    return net.Inputs().size() < net.layers.size() ? net : train_net();
  } catch (const Error&) {
    return train_net();  // A job with no test data need not have a test net that holds together.
  }
}

// A loss that only trains still says what the scores mean. Adds the one of that name, or with no
// name the first, if `net` has its sources.
void AdoptLoss(const NetSpec& trained, const std::string& name, NetSpec& net) {
  const auto loss = std::ranges::find_if(trained.layers, [&](const LayerSpec& layer) {
    return layer.role == Role::kLoss && (name.empty() || layer.name() == name);
  });
  if (loss == trained.layers.end()) return;
  LayerSpec adopted = *loss;
  for (Link& source : adopted.sources) {
    const auto twin =
        std::find_if(net.layers.begin(), net.layers.end(), [&](const LayerSpec& layer) {
          return layer.name() == trained.layers[source.layer].name();
        });
    if (twin == net.layers.end()) return;
    source.layer = static_cast<int>(twin - net.layers.begin());
  }
  net.layers.push_back(std::move(adopted));
}

}  // namespace

std::string_view NameOf(Phase phase) {
  static constexpr std::array kNames{"train", "val", "test"};
  return kNames.at(static_cast<size_t>(phase));
}

bool InNet(const LayerProto& layer, Phase phase) {
  return layer.include_size() > 0 ? Lists(layer.include(), phase) : !Lists(layer.exclude(), phase);
}

std::vector<const LayerSpec*> NetSpec::Inputs() const {
  std::vector<const LayerSpec*> inputs;
  for (const LayerSpec& layer : layers) {
    if (layer.role == Role::kInput) inputs.push_back(&layer);
  }
  return inputs;
}

bool NetSpec::Has(Role role) const {
  return std::any_of(layers.begin(), layers.end(),
                     [&](const LayerSpec& layer) { return layer.role == role; });
}

std::optional<NetSpec> SelectNet(const Job& job, Phase phase) {
  if (phase == Phase::kTrain) return SelectTrainNet(job);
  return phase == Phase::kVal ? SelectValidationNet(job) : SelectTestNet(job);
}

NetSpec SelectInferenceNet(const Job& job) {
  NetSpec net = SelectFedTestNet(job);
  if (!net.Has(Role::kLoss)) AdoptLoss(SelectTrainNet(job), "", net);
  for (const std::string& name : job.proto().neuralnet().output()) {
    if (std::ranges::count(net.layers, name, &LayerSpec::name) == 0)
      AdoptLoss(SelectTrainNet(job), name, net);
  }
  return WithTestViews(job, std::move(net));
}

NetSpec Ancestry(const NetSpec& net, std::vector<Link>& results) {
  const int last = static_cast<int>(net.layers.size()) - 1;
  std::vector<bool> needed(last + 1);
  for (const Link& result : results) needed[result.layer] = true;
  for (int i = last; i >= 0; --i) {
    if (!needed[i]) continue;
    for (const Link& source : net.layers[i].sources) needed[source.layer] = true;
  }
  NetSpec kept{net.phase, {}};
  std::vector<int> position(last + 1);
  for (int i = 0; i <= last; ++i) {
    if (!needed[i]) continue;
    position[i] = static_cast<int>(kept.layers.size());
    for (Link& source : kept.layers.emplace_back(net.layers[i]).sources) {
      source.layer = position[source.layer];
    }
  }
  for (Link& result : results) result.layer = position[result.layer];
  return kept;
}

}  // namespace lamina
