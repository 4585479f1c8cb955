#include "fit/fit.h"

#include <map>

#include "base/fail.h"
#include "base/log.h"
#include "base/log_redirect.h"
#include "base/text.h"
#include "fit/fit_report.h"
#include "fit/importance.h"
#include "fit/job_text.h"
#include "fit/search.h"
#include "fit/search_space.h"
#include "fit/train_in_memory.h"
#include "job/ensemble.h"
#include "job/parse.h"
#include "job/validate.h"
#include "report/progress.h"
#include "table/column_table.h"
#include "table/findings.h"
#include "table/split.h"
#include "table/supervised_encoding.h"
#include "train/choose_device.h"
#include "train/driver.h"
#include "train/ensemble_checkpoint.h"
#include "train/ineffective_overrides.h"
#include "train/planned_job.h"
#include "train/workspace.h"

namespace lamina::fit {
namespace {

class FitRun {
 public:
  explicit FitRun(const FitRequest& request) { ReadTable(request); }

  FitResult Run(const std::function<const std::atomic<bool>*()>& stop) {
    std::optional<Workspace> workspace;
    if (const std::filesystem::path folder = DryRun(); !request().in_memory)
      workspace.emplace(folder);
    SearchResult search = Search(problem_, *data_, found_, since_start_);
    settings_ = std::move(search.chosen);
    report_.trials = std::move(search.trials);
    Note("chose {}, with {}:", Plural(std::ssize(settings_.members), "net"),
         Describe(settings_.encoding));
    for (const MemberSettings& member : settings_.members) Note("    {}", Describe(member.network));
    for (const TrainingRows& rows : RowsToScoreWithout()) ScoreWithout(rows);

    const Job job = JobOfAllRows();
    if (request().in_memory) return FinishInMemory(job);
    workspace.reset();  // The run locks it again.
    FitResult result{TrainInWorkspace(job, stop())};
    if (result.run.model.empty()) return result;
    workspace.emplace(result.run.workspace);
    try {
      At("the model is written, but not all that describes it", [&] {
        ModelFile file = ReadModel(workspace->model());
        if (Document(file, workspace->test_predictions(), result))
          WriteModel(workspace->model(), file);
        WriteFile(workspace->report(), ToHtml(report_));
      });
    } catch (const Error& error) {  // As when memory runs out.
      Warn("{}", error.what());
    }
    return result;
  }

 private:
  const FitRequest& request() const { return problem_.request; }

  void ReadTable(const FitRequest& request) {
    constexpr int64_t kFewestRows = 10;
    TableProto conf = TableFor(request, {});
    conf.set_text_features(kTextFeatures);
    data_ = LoadTable(request.path, conf);
    if (const int64_t fewest = std::max<int64_t>(kFewestRows, request.folds);
        data_->size() < fewest) {
      Fail("{}: it has {}, and fit needs {} to hold some out", data_->path,
           Plural(data_->size(), "row"), fewest);
    }
    const std::vector<int64_t> rows = RowsFor(Phase::kTrain, *data_, conf.split());
    found_ = FindEncodings(*data_, rows, conf);
    ShowColumns(*data_, found_);
    report_.columns = DescribeColumns(*data_, found_);
    problem_ = ProblemOf(request, *data_, rows, found_);
    for (const std::string& name : FindLikelyCodes(*data_, rows, conf, found_)) {
      Warn(
          "{}: column {} is read as numbers, but its values tell more than their order does. If "
          "they are codes, add --column {}",
          data_->path, Shown(name), Shown(name + "=category"));
    }
  }

  // Plans a job and does not run it, so that a wrong test file, flag or workspace is refused at
  // once. Returns the workspace.
  std::filesystem::path DryRun() {
    for (const TrainingRows& rows : RowsToScoreWithout()) {
      if (const auto obstacle =
              rows.split.has_folds() ? WhyUnusable(*data_, rows.split) : std::nullopt)
        Fail("{}: fold {} of --folds cannot be held out: {}", data_->path, rows.split.fold() + 1,
             *obstacle);
    }
    // It has every layer that an override may name.
    Encoding encoding = FirstEncoding(problem_, found_);
    encoding.text_features = kTextFeatures;
    encoding.log_link = true;
    const Network network{8, kDeepest, 1, 0.1, 0.1, true, 0.001, 1, 1};
    const Hyperparameters settings{
        encoding, 1, {{network}}, std::vector<Calibration>(problem_.targets.size())};
    Job job =
        OverriddenJob(JobText(problem_, settings,
                              {request().table.split(), problem_.search_rows, request().test_path}),
                      request().overrides);
    problem_.request.device = ChooseDevice(job, request().device, Ranks::Alone()).name();
    const PlannedJob planned(MemberJobs(job)[0], {request().device});
    return Workspace::Locate(job);
  }

  std::vector<TrainingRows> RowsToScoreWithout() const {
    std::vector<TrainingRows> all;
    TableSplitProto split = request().table.split();
    if (split.test() > 0) all.push_back({split, problem_.search_rows});
    for (int fold = 0; fold < request().folds; ++fold) {
      split.set_validation(1.0 / request().folds);
      split.set_folds(request().folds);
      split.set_fold(fold);
      all.push_back({split, std::ssize(RowsFor(Phase::kTrain, *data_, split))});
    }
    return all;
  }

  ModelFile TrainEnsembleInMemory(const Job& job, Curves* curves = nullptr) const {
    DataCache cache;
    std::map<int, ModelFile> members;
    for (int number = 0; std::optional<ModelFile> & member :
                         TrainInMemory(MemberJobs(job), request().device, cache, curves)) {
      if (member) members.emplace(number, std::move(*member));
      ++number;
    }
    if (members.empty())
      FailRun("every net diverged. Try a lower base_lr, warmup_steps or clip_norm");
    return JoinModels(members, job.proto().ensemble().average());
  }

  void ScoreWithout(const TrainingRows& rows) {
    Note("training them on {}, to score them on others", Plural(rows.count, "row"));
    Job job = OverriddenJob(JobText(problem_, settings_, rows), request().overrides);
    if (rows.split.has_folds()) job.proto().set_validate_freq(0);
    ModelRunner model(TrainEnsembleInMemory(job), {request().device});
    // An override may have changed the table or its split, so the model's own job says which rows
    // it left out.
    const LayerProto& input = model.job().proto().neuralnet().layer(0);
    const TableSplitProto& split = input.table_conf().split();
    const Phase phase = rows.split.has_folds() ? Phase::kVal : Phase::kTest;
    if ((phase == Phase::kVal ? split.validation() : split.test()) == 0) return;
    test_.conf = input.table_conf();
    test_.data = LoadTable(input.store_conf().path(), test_.conf);
    test_.rows = RowsFor(phase, *test_.data, split);
    test_.conf.clear_found();
    Score(model);
  }

  void Score(ModelRunner& model) {
    const Answers answers = Answer(model, *test_.data, test_.rows);
    if (answers.targets.empty()) return;  // An override has changed what the net predicts.
    report_.answers.Append(answers);
    const double folds = std::max(request().folds, 1);
    if (folds > 1)
      fold_scores_.push_back(
          ScoreOf(problem_.targets[0].metric, answers.targets[0], answers.weights));
    const bool hurries = request().effort == Effort::kQuick || request().time_limit;
    const auto importance = PermutationImportance(model, *test_.data, answers, request().metric,
                                                  (hurries ? 0.2 : 1) / folds);
    importance_.resize(importance.size());
    for (size_t t = 0; t < importance.size(); ++t) {
      for (const auto& [column, loss] : importance[t]) importance_[t][column] += loss / folds;
    }
  }

  Job JobOfAllRows() {
    TableSplitProto split = request().table.split();
    split.clear_test();
    report_.job = JobText(problem_, settings_, {split, problem_.all_rows, request().test_path});
    Job job = OverriddenJob(report_.job, request().overrides);
    WarnOfOverridesOutsideTraining(job, request().overrides);
    if (!request().overrides.empty()) report_.job = PrintText(job.proto());
    return job;
  }

  FitResult FinishInMemory(const Job& job) {
    Note("training them on all {}", Plural(problem_.all_rows, "row"));
    FitResult result{};
    Document(result.model.emplace(TrainEnsembleInMemory(job, &report_.curves)), {}, result);
    result.report = ToHtml(report_);
    return result;
  }

  TrainResult TrainInWorkspace(const Job& job, const std::atomic<bool>* stop) {
    const auto show = [&](Phase phase, int64_t step, const Scores& scores) {
      report_.curves.Add({std::string(NameOf(phase)), step, scores.values});
      if (TerminalWidth() > 0) ShowStatus(fmt::format("step {}  {}", step, FormatScores(scores)));
    };
    return TrainFromText(job, report_.job,
                         {.device = request().device, .stop = stop, .report = show});
  }

  Evaluation EvaluateAnswers() const {
    Evaluation evaluation = Evaluate(report_.answers, *test_.data, request().metric);
    evaluation.fold_scores = fold_scores_;
    for (size_t t = 0; t < importance_.size(); ++t) {
      std::vector<TargetEvaluation::Importance>& columns = evaluation.targets[t].columns;
      for (const auto& [column, loss] : importance_[t]) columns.push_back({column, loss});
      std::ranges::stable_sort(columns, std::greater<>(),
                               &TargetEvaluation::Importance::loss_of_score);
    }
    return evaluation;
  }

  // Scores the model on a file of test rows, or records the scores that it had without its own.
  // Then writes those rows, and completes the report. Returns whether it has changed the model.
  bool Document(ModelFile& file, const std::filesystem::path& rows_path, FitResult& result) {
    const bool records = request().test_path.empty() && !report_.answers.rows.empty() &&
                         !result.run.scores.contains(Phase::kTest);
    ModelRunner model(file, {request().device});
    if (!request().test_path.empty()) {
      const WarningsOnly quiet;
      test_ = TestRowsOf(model.job().Where(""), model, {}, {});
      Score(model);
    }
    if (!report_.answers.rows.empty()) {
      const Evaluation& evaluation =
          result.evaluation.emplace(report_.evaluation = EvaluateAnswers());
      result.run.scores[Phase::kTest] = evaluation.scores;
      if (records) RecordEvaluation(evaluation, file);
      result.mistakes = report_.mistakes =
          WriteTestRows(rows_path, model.outputs(), report_.answers, *test_.data, test_.conf);
    }
    report_.name = request().name;
    report_.method = Method();
    return records;
  }

  std::string Method() const {
    const std::string learned =
        fmt::format("An ensemble of {} that has learned from all {}",
                    Plural(std::ssize(settings_.members), "net"), Plural(problem_.all_rows, "row"));
    if (request().folds > 0)
      return fmt::format("{}. The scores are from {}-fold cross-validation", learned,
                         request().folds);
    if (problem_.holds_out())
      return learned + ". The scores are of the same job, trained without the test rows";
    return learned + (request().test_path.empty() ? ". No rows were held out to score it"
                                                  : ". The test rows are another file's");
  }

  Stopwatch since_start_;
  FitReport report_;
  LogSink keep_warnings_{[this](bool warning, const std::string& line) {
    if (warning) report_.warnings.push_back(line);
    LogLine(warning, line);
  }};
  LogRedirect redirect_{&keep_warnings_};

  std::shared_ptr<const TableData> data_;
  TableFindingsProto found_;  // Of the search's rows, with all that an encoding may use but bins.
  Problem problem_;
  Hyperparameters settings_;
  TestRows test_;                                          // The last that were scored.
  std::vector<std::map<std::string, double>> importance_;  // By target and column.
  std::vector<double> fold_scores_;
};

}  // namespace

FitResult Fit(const FitRequest& request, const std::function<const std::atomic<bool>*()>& stop) {
  return FitRun(request).Run(stop);
}

}  // namespace lamina::fit
