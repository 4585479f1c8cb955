#include "fit/fit.h"

#include <map>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "fit/search.h"
#include "report/progress.h"
#include "table/column_table.h"
#include "table/encoder.h"
#include "table/findings.h"
#include "table/split.h"
#include "train/driver.h"
#include "train/ineffective_overrides.h"
#include "train/planned_job.h"
#include "train/workspace.h"

namespace lamina {
namespace {

// A job that is planned and not run, so that a wrong test file, flag or workspace is refused at
// once.
std::unique_ptr<PlannedJob> DryRun(const FitRequest& request) {
  Job job = Job::FromText(JobText(request.problem, {0, {8}, 0, 0.001, 0, 32, 1}), "fit");
  for (const std::string& assignment : request.overrides) {
    // Which layers there are is known only after the search.
    if (!assignment.starts_with("layer") && !assignment.starts_with("neuralnet"))
      job.Set(assignment);
  }
  return std::make_unique<PlannedJob>(job, PlanRequest{request.device});
}

}  // namespace

FitResult Fit(FitRequest request) {
  constexpr int64_t kFewestRows = 10;
  constexpr int64_t kMostResidentBytes = 1'000'000'000;
  Problem& problem = request.problem;
  const std::shared_ptr<const TableData> data = LoadTable(problem.path, problem.table);
  if (data->size() < kFewestRows) {
    Fail("{}: it has {}, and fit needs {} to hold some out", data->path,
         Plural(data->size(), "row"), kFewestRows);
  }
  const std::vector<int64_t> rows = RowsFor(Phase::kTrain, *data, problem.table.split());
  std::map<int, int64_t> widths;
  const auto features = [&](int bins) {
    if (widths.contains(bins)) return widths[bins];
    TableProto conf = problem.table;
    conf.set_bins(bins);
    const TableFindingsProto found = FindEncodings(*data, rows, conf);
    if (widths.empty()) ShowColumns(*data, found);
    problem.classes = found.target().category_size();
    return widths[bins] = TableEncoder(found, data->features).width();
  };
  problem.rows = std::ssize(rows);
  problem.streams = 16 * features(0) * problem.rows > kMostResidentBytes;
  const std::unique_ptr<PlannedJob> dry_run = DryRun(request);  // It keeps the test file's rows.
  std::optional<Workspace> reserved(std::in_place, Workspace::Locate(dry_run->job()));

  Note("choosing a net, by validation:");
  const Hyperparameters settings = ChooseHyperparameters(problem, features, request.device);
  Note("chose an ensemble of {} of {}", Plural(settings.ensemble_size, "net"), Describe(settings));

  const std::string text = JobText(problem, settings);
  Job job = Job::FromText(text, "fit");
  for (const std::string& assignment : request.overrides) job.Set(assignment);
  WarnOfOverridesOutsideTraining(job, request.overrides);
  reserved.reset();  // The run locks it again.
  const auto show = [&](Phase, int64_t step, const Scores& scores) {
    if (TerminalWidth() > 0) ShowStatus(fmt::format("step {}  {}", step, FormatScores(scores)));
  };
  FitResult result{TrainFromText(
      job, request.overrides.empty() ? text : "",
      {.device = request.device, .stop = request.stop ? request.stop() : nullptr, .report = show})};
  if (result.run.model.empty() || !result.run.scores.contains(Phase::kTest)) return result;
  try {
    result.evaluation = At("the model is written, but only its plain scores can be shown", [&] {
      return Evaluate(result.run.model, {result.run.device}, {}, true);
    });
  } catch (const Error& error) {  // As when memory runs out.
    Warn("{}", error.what());
    result.evaluation = Evaluation{result.run.scores.at(Phase::kTest)};
  }
  return result;
}

}  // namespace lamina
