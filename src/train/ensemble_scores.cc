#include "train/ensemble_scores.h"

#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "base/log_redirect.h"
#include "net/evaluator.h"
#include "table/csv_writer.h"

namespace lamina {
namespace {

// The members have given all the warnings that their layers and data call for.
class ScoringJob {
 public:
  ScoringJob(Job job, PlanRequest request) {
    job.proto().set_train_steps(0);
    job.proto().clear_epochs();
    job.proto().clear_step();
    job.proto().clear_updater();
    job.proto().clear_accumulation();
    for (LayerProto& layer : *job.proto().mutable_neuralnet()->mutable_layer())
      layer.set_frozen(true);
    request.members = 1;
    planned_.emplace(job, request);
  }

  PlannedJob& planned() { return planned_.value(); }

 private:
  Silence silence_;
  std::optional<PlannedJob> planned_;
};

}  // namespace

Scores MeanOf(const std::vector<Scores>& all) {
  Scores mean;
  std::map<std::string, int> counts;
  for (const Scores& each : all) {
    mean.rows = std::max(mean.rows, each.rows);
    for (const auto& [name, value] : each.values) {
      mean.values[name] += value;
      ++counts[name];
    }
  }
  for (auto& [name, sum] : mean.values) sum /= counts[name];
  return mean;
}

Scores MeanOf(const std::map<int, TrainResult>& outcomes, Phase phase) {
  std::vector<Scores> all;
  for (const auto& [number, outcome] : outcomes) {
    if (outcome.scores.contains(phase)) all.push_back(outcome.scores.at(phase));
  }
  return MeanOf(all);
}

std::string MembersAsCsv(const std::vector<Job>& members,
                         const std::map<int, TrainResult>& outcomes) {
  std::vector<std::pair<Phase, std::string>> columns;
  for (const Phase phase : kPhases) {
    for (const auto& [name, mean] : MeanOf(outcomes, phase).values)
      columns.emplace_back(phase, name);
  }
  CsvWriter csv(0, '.');
  for (const char* name : {"member", "status", "seed", "step"}) csv.Add(name);
  for (const auto& [phase, name] : columns) csv.Add(fmt::format("{}_{}", NameOf(phase), name));
  csv.EndRow();
  for (int number = 0; number < std::ssize(members); ++number) {
    std::vector<std::string> cells{std::to_string(number),
                                   outcomes.contains(number) ? "done" : "diverged",
                                   std::to_string(members[number].proto().seed())};
    if (outcomes.contains(number)) {
      TrainResult result = outcomes.at(number);
      cells.push_back(std::to_string(result.best_step.value_or(result.step)));
      for (const auto& [phase, name] : columns) {
        const std::map<std::string, double>& values = result.scores[phase].values;
        cells.push_back(values.contains(name) ? fmt::to_string(values.at(name)) : "");
      }
    }
    cells.resize(4 + columns.size());
    for (const std::string& cell : cells) csv.Add(cell);
    csv.EndRow();
  }
  return std::move(csv).Take();
}

EnsembleScores ScoreEnsemble(const ModelFile& model, PlanRequest request, bool validates) {
  ScoringJob job(model.job, std::move(request));
  PlannedJob& planned = job.planned();
  planned.ReadData();
  planned.Allocate();
  FillParams(planned.params(), model.tensors);
  const JobProto& conf = model.job.proto();
  EnsembleScores together;
  for (const auto& [phase, most_batches] :
       {std::pair(Phase::kVal, conf.validate_steps()), {Phase::kTest, conf.test_steps()}}) {
    const NeuralNet* net = planned.net(phase);
    if (net == nullptr || (phase == Phase::kVal && !validates)) continue;
    Evaluator evaluator(*net, most_batches);
    together.scores[phase] = evaluator.Run();
    if (phase == Phase::kTest || planned.net(Phase::kTest) == nullptr)
      together.analysis = AnalyseErrors(*net, evaluator.batches(), conf);
  }
  return together;
}

void CheckEnsembleModel(const Job& model_job, PlanRequest request) {
  const ScoringJob planned(model_job, std::move(request));
}

}  // namespace lamina
