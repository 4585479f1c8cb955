#include "fit/fine_tune.h"

#include <numeric>

#include "base/fail.h"
#include "base/log.h"
#include "base/log_redirect.h"
#include "base/text.h"
#include "fit/examples.h"
#include "fit/fine_tuning_job.h"
#include "fit/fit_report.h"
#include "fit/linear_probe.h"
#include "job/parse.h"
#include "model/input_files.h"
#include "report/progress.h"
#include "table/findings.h"
#include "table/split.h"
#include "train/driver.h"
#include "train/workspace.h"

namespace lamina::fit {
namespace {

namespace fs = std::filesystem;

void RefuseOtherFlags(const FitRequest& request) {
  const TableProto& table = request.table;
  const bool names_one_text = table.column_size() == 1 && table.column(0).kind() == TEXT;
  for (const auto& [asked, what] : std::initializer_list<std::pair<bool, const char*>>{
           {table.other_target_size() > 0, "a second --target"},
           {table.has_weight(), "--weight"},
           {request.folds > 0, "--folds"},
           {!request.quantiles.empty(), "--quantiles"},
           {request.loss.has_value(), "--loss"},
           {request.time_limit.has_value(), "--time-limit"},
           {table.column_size() > 0 && !names_one_text,
            "--column, except to name the one column of text"}}) {
    if (asked) Fail("--from cannot go together with {}", what);
  }
}

class FineTuningRun {
 public:
  FineTuningRun(const FitRequest& request, ImportFunction* import)
      : request_(request),
        import_(import),
        folder_(fs::absolute(request.workspace)),
        of_images_(fs::is_directory(request.path)) {}

  FitResult Run(const std::function<const std::atomic<bool>*()>& stop) {
    // A mistake in a table is found before the workspace is made.
    if (!of_images_) ReadData(request_.path, request_.test_path, request_.table);
    const Job job = Prepare();
    const auto show = [&](Phase phase, int64_t step, const Scores& scores) {
      report_.curves.Add({std::string(NameOf(phase)), step, scores.values});
      Note("step {}  {}  {}", FormatCount(step), NameOf(phase), FormatScores(scores));
    };
    FitResult result{TrainFromText(job, report_.job,
                                   {.device = request_.device, .stop = stop(), .report = show})};
    if (result.run.model.empty()) return result;
    const Workspace workspace(result.run.workspace);
    if (!test_rows_.empty()) Score(workspace, result);
    report_.name = request_.name;
    report_.method = fmt::format(
        "{}, fine-tuned on {}. {}", request_.from, Plural(std::ssize(train_rows_), "row"),
        test_rows_.empty() ? "No rows were held out to score it"
                           : "The scores are of rows that it has not seen");
    WriteFile(workspace.report(), ToHtml(report_));
    return result;
  }

 private:
  fs::path DataFile(const char* name) const { return folder_ / "data" / name; }

  void ReadData(const std::string& path, const std::string& test_path, TableProto conf) {
    constexpr int64_t kFewestRows = 10;
    conf.mutable_split()->set_validation(0.1);
    test_ = examples_ = ReadExamples(path, conf);
    const TableData& data = *examples_.data;
    if (data.size() < kFewestRows)
      Fail("{}: it has {}, and fit needs {} to hold some out", request_.path,
           Plural(data.size(), "row"), kFewestRows);
    train_rows_ = RowsFor(Phase::kTrain, data, conf.split());
    validation_rows_ = RowsFor(Phase::kVal, data, conf.split());
    if (conf.split().test() > 0) test_rows_ = RowsFor(Phase::kTest, data, conf.split());
    LeaveOutEmptyTexts(examples_, train_rows_);
    LeaveOutEmptyTexts(examples_, validation_rows_);
    found_ = FindEncodings(data, train_rows_, examples_.conf);
    problem_ = ProblemOf(request_, data, train_rows_, found_);
    if (test_path.empty()) return;
    conf.clear_split();
    conf.clear_drop();
    *conf.mutable_column() = examples_.conf.column();
    *conf.mutable_found() = found_;
    test_ = ReadExamples(test_path, conf);
    test_rows_.resize(test_.data->size());
    std::iota(test_rows_.begin(), test_rows_.end(), 0);
  }

  void ReadImages() {
    TableProto conf;
    conf.set_target(request_.table.target());
    conf.set_task(TableProto::CLASSIFY);
    conf.set_exact_labels(true);
    *conf.mutable_split() = request_.table.split();
    ListImages(request_.path, conf.target(), DataFile("images.csv"));
    const fs::path test_list = request_.test_path.empty() ? "" : DataFile("test_images.csv");
    if (!test_list.empty()) ListImages(request_.test_path, conf.target(), test_list);
    ReadData(DataFile("images.csv"), test_list, conf);
  }

  // Writes the imported model and the rows of each net into the workspace.
  Job Prepare() {
    using Data = ImportOptions::Data;
    const Workspace lock(folder_);
    std::error_code error;
    fs::create_directories(folder_ / "data", error);
    if (error) Fail("cannot make the folder {}: {}", (folder_ / "data").string(), error.message());
    if (of_images_) ReadImages();
    const Imported imported = import_(request_.from, folder_ / "pretrained",
                                      {.classes = OutputsFor(found_.target()),
                                       .data = of_images_ ? Data::kImages : Data::kTexts});
    FineTuningData data{DataFile("train.csv"), DataFile("validation.csv"), examples_.column,
                        std::ssize(train_rows_)};
    WriteExamples(examples_, found_, train_rows_, data.train);
    WriteExamples(examples_, found_, validation_rows_, data.validation);
    WriteExamples(test_, found_, test_rows_, DataFile("test.csv"));
    Note("fine-tuning a {} of {} on {}, with {} for validation and {} for testing",
         imported.architecture, Plural(imported.params, "param"), Plural(data.train_rows, "row"),
         FormatCount(std::ssize(validation_rows_)), FormatCount(std::ssize(test_rows_)));
    if (of_images_) {
      const ProbeLabels labels{TruthsOf(examples_, found_, train_rows_),
                               TruthsOf(examples_, found_, validation_rows_)};
      if (const auto head = TrainLinearProbe(JobFor(imported, data), data, labels, request_.device))
        WriteSafetensors(data.head = folder_ / "pretrained" / "head.safetensors", {*head, {}});
    }
    return JobFor(imported, data);
  }

  Job JobFor(const Imported& imported, const FineTuningData& data) {
    report_.job = FineTuningJobText(imported.job, problem_, data);
    Job job = Job::FromText(report_.job, "fit");
    for (const std::string& assignment : request_.overrides) job.Set(assignment);
    for (const LayerProto& layer : job.proto().neuralnet().layer()) {
      if (const int64_t length = layer.text_conf().length();
          imported.max_length && layer.text_conf().has_length() && length > *imported.max_length)
        Fail("text_conf.length is {}, and {} takes at most {}", length, request_.from,
             Plural(*imported.max_length, "token"));
    }
    if (!request_.overrides.empty()) report_.job = PrintText(job.proto(), ListLayout::kOnOneLine);
    return job;
  }

  Answers AnswerTestRows(ModelRunner& model) const {
    TargetAnswers own{.target = found_.target(), .positive = problem_.targets[0].positive};
    for (const double truth : TruthsOf(test_, found_, test_rows_))
      own.classifies() ? own.labels.push_back(static_cast<int32_t>(truth))
                       : own.truths.push_back(truth);
    // Warnings would cite lines of test.csv, and ReadExamples has cited those of the user's file.
    const Silence silence;
    PredictFiles(model, {{DataFile("test.csv")}},
                 [&](const std::vector<Blob>& outputs, const IdColumns&) {
                   std::ranges::copy(outputs[0].span<float>(), std::back_inserter(own.values));
                 });
    if (own.values.size() != test_rows_.size() * OutputsFor(own.target))
      Fail(
          "the model is written, but it does not predict the target, so it cannot be scored; see "
          "--set");
    return {test_rows_, {}, {std::move(own)}};
  }

  void Score(const Workspace& workspace, FitResult& result) {
    ModelFile file = ReadModel(workspace.model());
    ModelRunner model(file, {result.run.device});
    report_.answers = AnswerTestRows(model);
    result.evaluation = report_.evaluation =
        Evaluate(report_.answers, *test_.data, request_.metric);
    result.run.scores[Phase::kTest] = report_.evaluation.scores;
    RecordEvaluation(report_.evaluation, file);
    WriteModel(workspace.model(), file);
    std::vector<ModelRunner::Output> outputs{model.outputs()[0]};
    outputs[0].target = &found_.target();
    result.mistakes = report_.mistakes = WriteTestRows(workspace.test_predictions(), outputs,
                                                       report_.answers, *test_.data, test_.conf);
  }

  FitReport report_;
  LogSink keep_warnings_{[this](bool warning, const std::string& line) {
    if (warning) report_.warnings.push_back(line);
    LogLine(warning, line);
  }};
  LogRedirect redirect_{&keep_warnings_};

  const FitRequest& request_;
  ImportFunction* import_;
  fs::path folder_;
  bool of_images_;
  Examples examples_, test_;  // They are the same, unless the test rows are another file's.
  std::vector<int64_t> train_rows_, validation_rows_, test_rows_;
  TableFindingsProto found_;
  Problem problem_;
};

}  // namespace

FitResult FineTune(const FitRequest& request, ImportFunction* import,
                   const std::function<const std::atomic<bool>*()>& stop) {
  RefuseOtherFlags(request);
  return FineTuningRun(request, import).Run(stop);
}

}  // namespace lamina::fit
