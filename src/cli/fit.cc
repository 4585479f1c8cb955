#include "fit/fit.h"

#include "base/fail.h"
#include "base/text.h"
#include "base/unicode.h"
#include "cli/fit_flags.h"
#include "cli/flags.h"
#include "cli/import.h"
#include "cli/signals.h"
#include "cli/table_flags.h"
#include "fit/fine_tune.h"
#include "report/html.h"
#include "train/result_json.h"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;

// The job must find it again.
std::string LastingPath(const std::string& path) {
  std::error_code ignored;
  if (path == "-" || fs::is_fifo(path, ignored))
    Fail("{} is a pipe, and the job that fit writes needs a file", path);
  return fs::absolute(path);
}

// The first few, with as many of their cells as a line has room for.
std::string MistakesText(fit::TextTable mistakes) {
  constexpr size_t kMostListed = 5;
  constexpr size_t kMostColumns = 9;
  constexpr size_t kLongestCell = 24;
  if (mistakes.size() < 2) return "";
  mistakes.resize(std::min(mistakes.size(), 1 + kMostListed));
  for (std::vector<std::string>& line : mistakes) {
    line.resize(std::min(line.size(), kMostColumns));
    for (std::string& cell : line) {
      cell = html::Shortened(MendUtf8(cell), kLongestCell);
      std::ranges::replace_if(
          cell, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
    }
  }
  return FormatTable(mistakes);
}

std::string TextOf(const fit::FitResult& result) {
  std::string text = result.evaluation ? '\n' + ToText(*result.evaluation) : "";
  for (size_t t = 0; result.evaluation && t < result.mistakes.size(); ++t) {
    if (const std::string table = MistakesText(result.mistakes[t]); !table.empty())
      text += fmt::format("\nthe worst mistakes in {}\n{}",
                          Shown(result.evaluation->targets[t].name), table);
  }
  const fs::path& folder = result.run.workspace;
  text += fmt::format("\nmodel  {}\njob    {}\nreport {}\n", result.run.model.string(),
                      (folder / "job.conf").string(), (folder / "report.html").string());
  return text + (result.mistakes.empty()
                     ? ""
                     : fmt::format("rows   {}\n", (folder / "test_predictions.csv").string()));
}

class FitCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina fit sales.csv --target churned\n"
           "  lamina fit payments.csv --target fraud --metric f1 --folds 5 --time-limit 60\n"
           "  lamina fit houses.csv --target price --target sold --quantiles 0.05,0.95\n"
           "  lamina fit reviews.csv --target label --from sentence-transformers/all-MiniLM-L6-v2\n"
           "  lamina fit photos/\n"
           "  lamina fit adult.data --target 15 --test adult.test\n"
           "  lamina fit rentals.csv --target count --task regress --split-by-time date --drop "
           "notes";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("TABLE", path_,
                       "CSV or other delimited text, Parquet, xlsx or JSON Lines; or a folder of "
                       "images, with a subfolder for each class");
    arguments.Repeated("--target", "COLUMN", targets_,
                       "What to predict: a name, or a position from 1. There may be several");
    arguments.Optional("--task", "TASK", task_, "classify or regress; the default is inferred");
    arguments.Optional("--weight", "COLUMN", weight_, "How much each row counts");
    arguments.Optional("--from", "MODEL", from_,
                       fmt::format("Fine-tune this model, as `import` takes it, on the table's "
                                   "text or the images. For images the default is {}",
                                   fit::kUsualImageModel));
    goal_.Declare(arguments);
    arguments.Optional("--test", "TABLE", test_path_,
                       "The test rows; the default is to hold some out");
    arguments.Optional("--test-share", "S", test_share_,
                       "The share to hold out; the default is 0.2");
    arguments.Optional("--folds", "K", folds_, "Score by cross-validation, in place of test rows");
    arguments.Optional("--split-by-time", "COLUMN", by_time_, "Hold out the latest rows");
    arguments.Optional("--split-by-group", "COLUMN", by_group_, "Hold out whole groups");
    arguments.Repeated("--drop", "COLUMN", drop_, "Leave this column out");
    arguments.Repeated("--column", "COLUMN=KIND", kinds_,
                       "Read it as a number, category, date, boolean or text");
    arguments.Flag("--exact-labels", exact_labels_,
                   "Take labels and categories as they are: case counts, and NA is one of them");
    table_.Declare(arguments);
    arguments.Optional("--seed", "N", seed_, "Decides the split and the training");
    arguments.Optional("--workspace", "DIR", workspace_, "The default is runs/<the table's name>");
    flags_.Declare(arguments);
  }

  int Run() override {
    flags_.Apply();
    WarnOfRepeatedKeys("--column", kinds_, KeyEnds::kAtLastEquals);
    std::error_code missing;
    if (fs::is_directory(path_, missing) && (!from_.empty() || targets_.empty())) TakeAsImages();
    if (targets_.empty() || targets_[0].empty())
      Fail("fit needs --target COLUMN: the name or the position of the column to predict");
    const fs::path file = path_.ends_with(".gz") ? fs::path(path_).stem() : fs::path(path_);
    const std::string name = MendUtf8(file.stem().string());
    const uint64_t seed = WholeNumber("--seed", seed_, 0, UINT64_MAX);
    fit::FitRequest request{.name = name,
                            .path = LastingPath(path_),
                            .test_path = test_path_.empty() ? "" : LastingPath(test_path_),
                            .workspace = workspace_.empty() ? "runs/" + name : workspace_,
                            .table = Settings(seed),
                            .seed = seed,
                            .from = from_,
                            .device = flags_.device,
                            .overrides = flags_.overrides};
    if (!folds_.empty()) request.folds = static_cast<int>(WholeNumber("--folds", folds_, 2, 1000));
    goal_.AddTo(request);
    const fit::FitResult result = from_.empty()
                                      ? fit::Fit(request, StopOnSignals)
                                      : fit::FineTune(request, ImportModel, StopOnSignals);
    const TrainResult& run = result.run;
    if (flags_.json) {
      Json json = ToJson(run);
      if (result.evaluation) json.update(DetailsJson(*result.evaluation));
      PrintJson(json);
    } else if (!run.model.empty()) {
      Print(TextOf(result));
    }
    return ExitStatus(
        run, Ranks::Alone(),
        fmt::format("`lamina train {} --resume`", (run.workspace / "job.conf").string()));
  }

 private:
  void TakeAsImages() {
    const bool of_tables = !targets_.empty() || !task_.empty() || !by_time_.empty() ||
                           !by_group_.empty() || !drop_.empty() || !kinds_.empty() ||
                           table_.Settings().ByteSizeLong() > 0;
    if (of_tables)
      Fail(
          "{} is a folder, whose subfolders are the classes, so --target and the other flags for "
          "tables do not apply",
          path_);
    targets_ = {"label"};
    if (from_.empty()) from_ = fit::kUsualImageModel;
    path_ = fs::canonical(path_);  // So that it has a name, even as "photos/" or ".".
  }

  TableProto Settings(uint64_t seed) const {
    TableProto conf = table_.Settings();
    conf.set_target(targets_[0]);
    conf.mutable_other_target()->Add(targets_.begin() + 1, targets_.end());
    if (!weight_.empty()) conf.set_weight(weight_);
    if (!task_.empty())
      conf.set_task(IsFirstChoice("--task", task_, "classify", "regress") ? TableProto::CLASSIFY
                                                                          : TableProto::REGRESS);
    conf.mutable_drop()->Add(drop_.begin(), drop_.end());
    if (exact_labels_) conf.set_exact_labels(true);
    for (const std::string& assignment : kinds_) {
      const size_t equals = assignment.rfind('=');
      std::string word = assignment.substr(equals + 1);
      for (char& c : word) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
      ColumnKind kind = NUMBER;
      if (equals == std::string::npos || !ColumnKind_Parse(word, &kind)) {
        Fail("--column is \"{}\", and must be COLUMN=number, category, date, boolean or text",
             assignment);
      }
      ColumnKindProto& column = *conf.add_column();
      column.set_name(assignment.substr(0, equals));
      column.set_kind(kind);
    }
    TableSplitProto& split = *conf.mutable_split();
    if (!test_path_.empty() && !test_share_.empty())
      Fail("--test and --test-share cannot go together");
    if (!folds_.empty() && !(test_path_.empty() && test_share_.empty()))
      Fail("--folds and {} cannot go together", test_path_.empty() ? "--test-share" : "--test");
    if (test_path_.empty() && folds_.empty()) split.set_test(TestShare());
    if (!by_time_.empty()) split.set_by_time(by_time_);
    if (!by_group_.empty()) split.set_by_group(by_group_);
    split.set_seed(seed);
    return conf;
  }

  double TestShare() const {
    const double share = test_share_.empty() ? 0.2 : NumberIn(test_share_);
    if (share < 0 || share >= 1) Fail("--test-share is \"{}\", and must be in [0, 1)", test_share_);
    return share;
  }

  RunFlags flags_;
  TableFlags table_;
  GoalFlags goal_;
  std::string path_, from_, weight_, folds_, task_, test_path_, test_share_, by_time_, by_group_,
      workspace_;
  std::string seed_ = "0";
  std::vector<std::string> targets_, drop_, kinds_;
  bool exact_labels_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<FitCommand>(
      "fit", {.summary = "Choose, train and score a model for a table or a folder of images"});
}

}  // namespace lamina::cli
