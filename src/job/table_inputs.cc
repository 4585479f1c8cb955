#include "job/table_inputs.h"

#include <algorithm>

#include "base/fail.h"
#include "job/ensemble.h"
#include "job/layer_list.h"
#include "job/net_spec.h"

namespace lamina {

void SplitTableInputs(Job& job) {
  std::vector<PlacedLayer> layers = LayersOf(job);
  const auto is_trained = [](const PlacedLayer& layer) {
    return layer.conf.type() == kTableInput && InNet(layer.conf, Phase::kTrain);
  };
  if (std::ranges::none_of(layers, is_trained)) return;
  std::vector<PlacedLayer> split;
  for (const PlacedLayer& layer : layers) {
    const size_t own = split.size();
    split.push_back(layer);
    if (!is_trained(layer)) continue;
    if (job.proto().validation_split() > 0) {
      const bool has_own = layer.conf.table_conf().split().validation() > 0;
      if (has_own && !job.proto().has_validation_folds()) {
        Fail("{}: it holds rows out for validation, and so does validation_split; keep one",
             PlaceOf(job, layer));
      }
      TableSplitProto& shares = *split[own].conf.mutable_table_conf()->mutable_split();
      shares.set_validation(job.proto().validation_split());
      if (!shares.has_seed() && !has_own) shares.set_seed(SplitSeed(job.proto()));
      if (job.proto().has_validation_folds()) {
        shares.set_folds(job.proto().validation_folds());
        shares.set_fold(job.proto().validation_fold());
      }
    }
    const TableSplitProto shares = split[own].conf.table_conf().split();
    if (shares.test() == 0 && shares.validation() == 0) continue;
    split[own].conf.clear_exclude();
    split[own].conf.clear_include();
    split[own].conf.add_include(kTrain);
    for (const auto& [phase, kind, share] : {std::tuple(Phase::kVal, kVal, shares.validation()),
                                             {Phase::kTest, kTest, shares.test()}}) {
      const auto feeds_it = [&, phase = phase](const PlacedLayer& other) {
        return &other != &layer && other.conf.name() == layer.conf.name() &&
               InNet(other.conf, phase);
      };
      if (share == 0 || std::ranges::any_of(layers, feeds_it)) continue;
      LayerProto& copy = split.emplace_back(layer).conf;
      copy.clear_table_conf();
      copy.clear_exclude();
      copy.clear_include();
      copy.add_include(kind);
    }
  }
  job.proto().clear_validation_split();
  job.proto().clear_validation_folds();
  job.proto().clear_validation_fold();
  ReplaceLayers(job, std::move(split));
}

const TableProto* TableOf(const JobProto& job) {
  const auto& layers = job.neuralnet().layer();
  const auto found = std::ranges::find_if(
      layers, [](const LayerProto& layer) { return layer.table_conf().has_found(); });
  return found == layers.end() ? nullptr : &found->table_conf();
}

}  // namespace lamina
