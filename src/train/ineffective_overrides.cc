#include "train/ineffective_overrides.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "job/net_spec.h"

namespace lamina {
namespace {

// A name may hold dots, so the longest that fits is meant. Empty if none does.
std::string LayerNamedBy(const JobProto& job, std::string_view path) {
  std::string name;
  for (const LayerProto& layer : job.neuralnet().layer()) {
    if (layer.name().size() > name.size() && path.starts_with(layer.name() + "."))
      name = layer.name();
  }
  return name;
}

void WarnOfMembersOwnSettings(const JobProto& job, const std::string& assignment) {
  const std::string start = assignment.substr(0, assignment.find('=') + 1);
  const auto has_own = [&](const MemberProto& member) {
    return std::ranges::any_of(member.set(), [&](const std::string& own) {
      return own.starts_with(start) && own != assignment;
    });
  };
  if (const auto count = std::ranges::count_if(job.ensemble().member(), has_own); count > 0)
    Warn("--set {}: the ensemble has {} with a value of its own, which stays", assignment,
         Plural(count, "member block"));
}

}  // namespace

void WarnOfOverridesOutsideTraining(const Job& job, const std::vector<std::string>& overrides) {
  for (const std::string& assignment : overrides) {
    WarnOfMembersOwnSettings(job.proto(), assignment);
    std::string_view path = std::string_view(assignment).substr(0, assignment.find('='));
    for (const std::string_view prefix : {"neuralnet.", "layer."}) {
      if (path.starts_with(prefix)) path.remove_prefix(prefix.size());
    }
    const bool of_layer =
        assignment.starts_with("layer.") || assignment.starts_with("neuralnet.layer.");
    if (!of_layer || path.ends_with("path") || path.ends_with(".include") ||
        path.ends_with(".exclude"))
      continue;
    const std::string name = LayerNamedBy(job.proto(), path);
    const auto is_trained = [&](const LayerProto& layer) {
      return layer.name() == name && InNet(layer, Phase::kTrain);
    };
    if (name.empty() || std::ranges::any_of(job.proto().neuralnet().layer(), is_trained)) continue;
    Warn(
        "--set {0}: layer \"{1}\" is not in the train net, so this does not change training; if "
        "that is meant, write {1}@test or {1}@val",
        assignment, name);
  }
}

}  // namespace lamina
