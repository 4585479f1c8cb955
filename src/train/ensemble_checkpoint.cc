#include "train/ensemble_checkpoint.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "job/ensemble.h"
#include "job/net_spec.h"
#include "job/parse.h"
#include "model/ensemble_model.h"
#include "train/checkpoint.h"

namespace lamina {
namespace {

constexpr std::string_view kReserved = "lamina/";

// What is no param keeps its reserved start.
std::string JoinedName(int member, const std::string& name) {
  return (name.starts_with(kReserved) ? std::string(kReserved) : "") + MemberPrefix(member) + name;
}

// An input layer's mean or deviation, which the members share as they do the layer.
bool BelongsToInput(const std::string& name, const Job& job) {
  return std::ranges::any_of(job.proto().neuralnet().layer(), [&](const LayerProto& layer) {
    return layer.has_store_conf() &&
           (name.starts_with(layer.name() + ".mean(") || name.starts_with(layer.name() + ".std("));
  });
}

// A table's findings can be large, and the ensemble's model has the same.
JobProto WithoutFindings(JobProto job) {
  for (LayerProto& layer : *job.mutable_neuralnet()->mutable_layer()) {
    if (layer.table_conf().has_found()) layer.mutable_table_conf()->mutable_found()->Clear();
  }
  return job;
}

// The model has the members' input layers, in the same order.
Job WithFindings(Job job, const JobProto& model) {
  const auto has_findings = [](const LayerProto& layer) { return layer.table_conf().has_found(); };
  auto theirs = model.neuralnet().layer().begin();
  const auto end = model.neuralnet().layer().end();
  for (LayerProto& layer : *job.proto().mutable_neuralnet()->mutable_layer()) {
    if (!has_findings(layer)) continue;
    theirs = std::find_if(theirs, end, has_findings);
    if (theirs == end) Fail("its members read a table that its model does not describe");
    *layer.mutable_table_conf()->mutable_found() = (theirs++)->table_conf().found();
  }
  return job;
}

}  // namespace

ModelFile JoinModels(const std::map<int, ModelFile>& members, EnsembleProto::Average average) {
  std::map<int, Job> jobs;
  for (const auto& [number, member] : members) jobs.emplace(number, member.job);
  ModelFile joined{EnsembleModelJob(jobs, average)};
  for (const auto& [number, member] : members) {
    joined.step = std::max(joined.step, member.step);
    for (const auto& [name, blob] : member.tensors)
      joined.tensors[BelongsToInput(name, member.job) ? name : JoinedName(number, name)] = blob;
  }
  return joined;
}

ModelFile JoinCheckpoints(const EnsembleState& state, EnsembleProto::Average average) {
  nlohmann::json json{{"divergences", state.divergences}, {"metric_lines", state.metric_lines}};
  for (const auto& [number, member] : state.members) {
    json["members"].push_back({{"number", number},
                               {"job", PrintText(WithoutFindings(member.job.proto()))},
                               {"step", member.step},
                               {"notes", member.notes}});
  }
  ModelFile joined = JoinModels(state.members, average);
  joined.notes[kEnsembleKey] = json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return joined;
}

EnsembleState SplitCheckpoint(const ModelFile& file) {
  if (!file.notes.contains(kEnsembleKey)) Fail("the job is an ensemble, and it is of one net");
  const nlohmann::json json = nlohmann::json::parse(file.notes.at(kEnsembleKey));
  EnsembleState state{{}, json.at("divergences"), json.at("metric_lines")};
  NamedBlobs shared = file.tensors;
  std::erase_if(shared, [&](const auto& each) { return !BelongsToInput(each.first, file.job); });
  for (const nlohmann::json& entry : json.at("members")) {
    const int number = entry.at("number");
    ModelFile member{WithFindings(Job::FromText(entry.at("job")), file.job.proto()),
                     entry.at("step"), shared, entry.at("notes")};
    for (const std::string& prefix :
         {MemberPrefix(number), std::string(kReserved) + MemberPrefix(number)}) {
      for (auto each = file.tensors.lower_bound(prefix);
           each != file.tensors.end() && each->first.starts_with(prefix); ++each)
        member.tensors[each->first.substr(prefix.size())] = each->second;
    }
    state.members.emplace(number, std::move(member));
  }
  return state;
}

}  // namespace lamina
