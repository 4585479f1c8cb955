// From a job's one list of layers to the graph of each of its nets.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/job.h"
#include "lamina/layer.h"

namespace lamina {

inline constexpr std::array kPhases{Phase::kTrain, Phase::kVal, Phase::kTest};
std::string_view NameOf(Phase phase);  // "train", "val", "test"

// By its `include` and `exclude`.
bool InNet(const LayerProto& layer, Phase phase);

enum class Role { kInput, kLoss, kOutput, kOther };

// One source of a layer.
struct Link {
  static constexpr int kLabels = -1;       // An input layer's labels, which it must have.
  static constexpr int kLabelsIfAny = -2;  // Its labels if it has any, else its features.

  int layer;  // Its position in the net.
  int output = 0;
};

struct LayerSpec {
  LayerProto conf;
  int index;  // Among the job's layers.
  std::string type;
  Role role;
  std::string place;  // `mlp.conf:7: layer "fc1" (kInnerProduct)`
  std::vector<Link> sources{};

  const std::string& name() const { return conf.name(); }
  bool is_named_array() const { return conf.store_conf().has_array_of(); }
  bool is_array_of_labels() const { return is_named_array() && conf.store_conf().has_label_path(); }
};

// Each layer stands after its sources, and otherwise in the job's order.
struct NetSpec {
  Phase phase;
  std::vector<LayerSpec> layers;

  std::vector<const LayerSpec*> Inputs() const;
  bool Has(Role role) const;
};

// The validation and test nets are absent where the job has no data for them, or turns them off.
std::optional<NetSpec> SelectNet(const Job& job, Phase phase);

// The net that a model file runs: the test net, fed as the train net is if the job has no test
// data.
// If it has no loss, it takes the train net's.
NetSpec SelectInferenceNet(const Job& job);

// Only the layers that `results` name, and those from which they are computed. It renumbers
// `results` to suit.
NetSpec Ancestry(const NetSpec& net, std::vector<Link>& results);

}  // namespace lamina
