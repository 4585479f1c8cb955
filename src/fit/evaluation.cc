#include "fit/evaluation.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/log.h"
#include "job/table_inputs.h"
#include "model/held_out_scores.h"
#include "model/test_job.h"
#include "table/split.h"

namespace lamina::fit {
namespace {

std::vector<TargetEvaluation::Coverage> CoverageOf(const TargetAnswers& answers,
                                                   std::span<const double> weights) {
  std::vector<TargetEvaluation::Coverage> all;
  const double total = weights.empty() ? static_cast<double>(answers.truths.size())
                                       : std::reduce(weights.begin(), weights.end());
  for (size_t q = 0; q < answers.levels.size(); ++q) {
    TargetEvaluation::Coverage& coverage =
        all.emplace_back(TargetEvaluation::Coverage{answers.levels[q], 0, 0});
    for (size_t row = 0; row < answers.truths.size(); ++row) {
      const float quantile = answers.quantiles[row * answers.levels.size() + q];
      const double each = (weights.empty() ? 1 : weights[row]) / total;
      coverage.below += answers.truths[row] < quantile ? each : 0;
      coverage.at_most += answers.truths[row] <= quantile ? each : 0;
    }
  }
  return all;
}

// Empty unless the table is split by group.
std::vector<int64_t> GroupsOf(const TableData& data, std::vector<int64_t> rows) {
  if (!data.split_key || data.split_key->kind != CATEGORY) return {};
  for (int64_t& row : rows) row = static_cast<int64_t>(data.split_key->values[row]);
  return rows;
}

}  // namespace

// As in a net's scores, the loss is the sum over the targets, and the others are the first's.
Evaluation Evaluate(const Answers& answers, const TableData& data, std::optional<Metric> asked) {
  const std::vector<int64_t> groups = GroupsOf(data, answers.rows);
  Evaluation evaluation{{std::ssize(answers.rows), {}}};
  std::map<std::string, double>& scores = evaluation.scores.values;
  for (const TargetAnswers& own : answers.targets) {
    TargetEvaluation& target = evaluation.targets.emplace_back(
        TargetEvaluation{own.target.name(), MetricFor(own.target, asked), {}});
    if (own.classifies()) {
      const ClassScorecard card = ScoreClasses(own.values, own.labels, own.class_names(),
                                               static_cast<int32_t>(own.target.fill()), groups,
                                               own.decision_weights, own.positive);
      scores["loss"] += card.log_loss.value;
      scores.emplace("accuracy", card.accuracy.value);
      target.card = card;
    } else {
      const RegressionScorecard card =
          ScoreRegression(own.values, own.truths, own.target.mean(), groups);
      scores["loss"] += std::pow(card.rmse.value / ScaleOf(own.target), 2);
      scores.emplace("rmse", card.rmse.value);
      target.card = card;
    }
    if (!answers.weights.empty())
      target.weighted_score = ScoreOf(target.metric, own, answers.weights);
    target.decision_weights = own.decision_weights;
    target.coverage = CoverageOf(own, answers.weights);
  }
  return evaluation;
}

void RecordEvaluation(const Evaluation& evaluation, ModelFile& model) {
  const std::string details =
      DetailsJson(evaluation).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  RecordHeldOutScores({evaluation.scores, ToText(evaluation), details}, model);
}

TestRows TestRowsOf(const std::filesystem::path& path, const ModelRunner& model,
                    const TestOptions& options, const TableProto& extra) {
  const NetSpec net = NetToTest(path, model.job(), options, extra);
  const LayerProto& input = net.Inputs()[0]->conf;
  TestRows test{input.table_conf(), LoadTable(input.store_conf().path(), input.table_conf()), {}};
  test.rows = RowsFor(InNet(input, Phase::kTrain) ? Phase::kTrain : Phase::kTest, *test.data,
                      test.conf.split());
  return test;
}

Evaluation Evaluate(const std::filesystem::path& path, const TestOptions& options,
                    const TableProto& extra) {
  ModelFile file = ReadModel(path);
  if (TableOf(file.job.proto()) == nullptr) return {Test(path, options)};
  ModelRunner model(std::move(file), {options.device, "", options.overrides});
  const ModelRunner::Output& first = model.outputs()[0];
  if (first.target == nullptr) return {Test(path, options, extra)};
  const TestRows test = TestRowsOf(path, model, options, extra);  // Which keeps the table for Test.
  const auto& layers = model.job().proto().neuralnet().layer();
  const auto is_learned = [&](const LayerProto& layer) {
    std::error_code missing;
    return InNet(layer, Phase::kTrain) &&
           std::filesystem::equivalent(layer.store_conf().path(), options.data, missing);
  };
  if (std::ranges::any_of(layers, is_learned))
    Warn("{}: the model has learned from this table, so these scores flatter it",
         options.data.string());
  Evaluation evaluation = Evaluate(Answer(model, *test.data, test.rows), *test.data, std::nullopt);
  // The net knows nothing of what the table's settings do to its outputs.
  if (!first.meaning.has_layer() || evaluation.targets.empty() || !options.labels.empty())
    evaluation.scores = Test(path, options, extra);
  return evaluation;
}

}  // namespace lamina::fit
