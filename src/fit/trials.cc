#include "fit/trials.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "base/log_redirect.h"
#include "fit/train_in_memory.h"
#include "job/ensemble.h"
#include "table/split.h"

namespace lamina::fit {
namespace {

constexpr int kMostFolds = 5;

// Enough for a steady score: so many rows in all, and of the rarer class of two.
int FoldsFor(const Problem& problem, double share) {
  constexpr double kEnoughRows = 1500;
  constexpr double kEnoughOfAClass = 80;
  if (problem.request.table.split().has_by_time()) return 1;
  double wanted = kEnoughRows;
  for (const Target& target : problem.targets) {
    if (target.class_shares.size() == 2)
      wanted = std::max(wanted, kEnoughOfAClass / std::ranges::min(target.class_shares));
  }
  const Effort effort = problem.request.effort;
  wanted *= effort == Effort::kQuick ? 0.25 : effort == Effort::kBest ? 3 : 1;
  return static_cast<int>(
      std::clamp(std::round(wanted / (share * static_cast<double>(problem.search_rows))), 1.0,
                 double{kMostFolds}));
}

// Each row's part in the error: its loss over the mean loss, and half of that for a root.
std::vector<double> RelativeLosses(const Answers& answers) {
  std::vector<double> relative(answers.rows.size());
  for (const TargetAnswers& own : answers.targets) {
    std::vector<double> losses;
    for (size_t row = 0; row < own.labels.size(); ++row) {
      const std::span<const float> logits = ClassAnswers{own.values, own.labels}.ScoresOf(row);
      double sum = 0;
      for (const double logit : logits) sum += std::exp(logit - logits[own.labels[row]]);
      losses.push_back(std::log(sum));
    }
    for (size_t row = 0; row < own.truths.size(); ++row)
      losses.push_back(std::pow(own.values[row] - own.truths[row], 2));
    const double mean =
        std::reduce(losses.begin(), losses.end()) / static_cast<double>(losses.size());
    for (size_t row = 0; row < losses.size() && mean > 0; ++row)
      relative[row] += losses[row] / mean * (own.classifies() ? 1 : 0.5) /
                       static_cast<double>(answers.targets.size());
  }
  return relative;
}

}  // namespace

double StandardErrorOfDifference(const Trial& first, const Trial& second) {
  const std::vector<double> a = RelativeLosses(first.answers);
  const std::vector<double> b = RelativeLosses(second.answers);
  double squares = 0;
  for (size_t row = 0; row < a.size(); ++row) squares += (a[row] - b[row]) * (a[row] - b[row]);
  return std::sqrt(squares) / static_cast<double>(a.size());
}

Verdict Judge(const Problem& problem, Answers answers) {
  constexpr double kNegligible = 1e-3;
  Verdict verdict{};
  for (size_t t = 0; t < problem.targets.size(); ++t) {
    const Target& target = problem.targets[t];
    TargetAnswers& own = answers.targets[t];
    verdict.calibrations.push_back(Calibrate(target, own, answers.weights));
    if (t == 0) verdict.score = ScoreOf(target.metric, own, answers.weights);
    std::vector<double> errors{ErrorOf(target.metric, own, answers.weights)};
    // The log loss steadies a metric that counts rows, and so is coarse on few of them.
    if (ShouldRise(target.metric))
      errors.push_back(ErrorOf(Metric::kLogLoss, own, answers.weights));
    if (!own.levels.empty()) errors.push_back(PinballLoss(own, answers.weights));
    for (const double error : errors)
      verdict.error += std::log(error / target.found.std() + kNegligible) /
                       static_cast<double>(errors.size() * problem.targets.size());
  }
  if (std::isnan(verdict.error)) verdict.error = HUGE_VAL;
  return verdict;
}

std::optional<std::string> WhyUnusable(const TableData& data, const TableSplitProto& split) {
  const std::vector<int64_t> trained = RowsFor(Phase::kTrain, data, split);
  const std::vector<int64_t> held_out = RowsFor(Phase::kVal, data, split);
  const auto is_always = [](const Column& column, const std::vector<int64_t>& rows, double value) {
    return std::ranges::all_of(rows, [&](int64_t row) { return column.values[row] == value; });
  };
  for (const Column& target : data.targets) {
    if (is_always(target, trained, target.values[trained[0]]))
      return fmt::format("all the other rows would have the same {}", Shown(target.name));
  }
  if (data.weight && (is_always(*data.weight, trained, 0) || is_always(*data.weight, held_out, 0)))
    return fmt::format("the weight {} would be 0 in all of those rows, or in all the others",
                       Shown(data.weight->name));
  return std::nullopt;
}

Validator::Validator(const Problem& problem, const TableData& data)
    : problem_(problem), data_(data) {
  constexpr double kMostValidationScores = 1e6;
  double outputs = 0;
  for (const Target& target : problem.targets) outputs += OutputsFor(target.found);
  const double most_rows = std::clamp(kMostValidationScores / outputs, 2000.0, 20'000.0);
  TableSplitProto split = problem.request.table.split();
  split.set_validation(std::min(0.2, most_rows / static_cast<double>(problem.search_rows)));
  const int wanted = FoldsFor(problem, split.validation());
  std::optional<std::string> obstacle;
  for (int fold = 0; fold < kMostFolds && folds() < wanted; ++fold) {
    split.set_fold(fold);
    obstacle = WhyUnusable(data, split);
    if (!obstacle) folds_.push_back({split, std::ssize(RowsFor(Phase::kTrain, data, split))});
  }
  if (folds_.empty())
    Fail("{}: fit cannot hold out rows to choose its nets by: {}", data.path,
         obstacle.value_or(""));
}

void Validator::Run(std::span<Trial> trials) {
  // What there is to say of the table is said of the jobs that are trained in the end.
  const Silence silence;
  std::vector<Job> jobs;
  for (const Trial& trial : trials) {
    for (const TrainingRows& fold : folds_) {
      Job job = Job::FromText(
          JobText(problem_, {trial.encoding, trial.features, {{trial.network}}}, fold), "fit");
      job.proto().set_test_steps(0);
      job.proto().set_validate_steps(0);
      job.proto().set_disp_freq(0);
      jobs.push_back(MemberJobs(job)[0]);
    }
  }
  cache_.Trim();
  std::vector<std::optional<ModelFile>> models =
      TrainInMemory(jobs, problem_.request.device, cache_);
  for (auto next = models.begin(); Trial & trial : trials) {
    const std::span own(std::exchange(next, next + folds()), folds_.size());
    if (std::ranges::count(own, false, &std::optional<ModelFile>::has_value) > 0) continue;
    for (size_t fold = 0; fold < own.size(); ++fold) {
      ModelRunner model(std::move(own[fold]).value(), {problem_.request.device});
      trial.answers.Append(Answer(model, data_, RowsFor(Phase::kVal, data_, folds_[fold].split)));
    }
    for (size_t t = 0; t < problem_.targets.size(); ++t)
      ToLogits(problem_.targets[t], trial.answers.targets[t]);
    const Verdict verdict = Judge(problem_, trial.answers);
    trial.error = verdict.error;
    trial.score = verdict.score;
    for (size_t t = 0; t < problem_.targets.size(); ++t) {
      const double temperature =
          trial.temperatures.emplace_back(verdict.calibrations[t].temperature);
      for (float& value : trial.answers.targets[t].values) value /= static_cast<float>(temperature);
    }
  }
}

}  // namespace lamina::fit
