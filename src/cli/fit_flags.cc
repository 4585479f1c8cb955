#include "cli/fit_flags.h"

#include <fast_float/fast_float.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/file.h"
#include "base/unicode.h"
#include "fit/fine_tune.h"

namespace lamina::cli {
namespace {

// The job must find it again.
std::string LastingPath(const std::string& path) {
  if (IsInMemory(path)) return path;
  std::error_code ignored;
  if (path == "-" || std::filesystem::is_fifo(path, ignored))
    Fail("{} is a pipe, and the job that fit writes needs a file", path);
  return std::filesystem::absolute(path);
}

// -1, which no flag takes, unless all of the text is a finite number.
double NumberIn(const std::string& text) {
  double number = -1;
  const char* end = text.data() + text.size();
  return fast_float::from_chars(text.data(), end, number).ptr == end && std::isfinite(number)
             ? number
             : -1;
}

// `names` are in the order of the enum's values.
template <class Enum>
Enum Choice(const char* flag, const std::string& value, std::span<const std::string_view> names) {
  std::string name = value;
  std::ranges::replace(name, '_', '-');
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    Fail("{} is \"{}\", and must be {} or {}", flag, value,
         fmt::join(names.first(names.size() - 1), ", "), names.back());
  }
  return static_cast<Enum>(found - names.begin());
}

std::vector<double> QuantilesIn(std::string_view list) {
  std::set<double> levels;
  for (size_t at = 0; at <= list.size(); ++at) {
    const size_t end = std::min(list.find(',', at), list.size());
    const double level = NumberIn(std::string(Trimmed(list.substr(at, end - at))));
    if (level <= 0 || level >= 1)
      Fail("--quantiles is \"{}\", and must list numbers between 0 and 1, as in 0.05,0.95", list);
    levels.insert(level);
    at = end;
  }
  return {levels.begin(), levels.end()};
}

}  // namespace

void FitFlags::DeclareGoal(Arguments& arguments) {
  arguments.Optional("--metric", "NAME", metric_,
                     "What to optimise: accuracy, balanced-accuracy, log-loss (the default), auc, "
                     "pr-auc or f1; for numbers, rmse (the default) or mae");
  arguments.Optional("--loss", "NAME", loss_,
                     "For numbers: mse, mae or poisson; the default is chosen by validation");
  arguments.Optional("--class-weight", "balanced", class_weight_,
                     "Let each class count alike, however rare it is");
  arguments.Optional("--quantiles", "Q,Q,...", quantiles_,
                     "Also predict these quantiles, such as 0.05,0.95");
  arguments.Optional("--effort", "LEVEL", effort_,
                     "How hard to try: quick, normal (the default) or best");
  arguments.Optional("--time-limit", "SECONDS", time_limit_,
                     "End by then, with the best model so far");
}

void FitFlags::AddGoal(fit::FitRequest& request) const {
  using Names = std::array<std::string_view, 3>;
  if (!metric_.empty())
    request.metric = Choice<fit::Metric>("--metric", metric_, fit::kMetricNames);
  if (!loss_.empty())
    request.loss = Choice<fit::RegressionLoss>("--loss", loss_, Names{"mse", "mae", "poisson"});
  if (!effort_.empty())
    request.effort = Choice<fit::Effort>("--effort", effort_, Names{"quick", "normal", "best"});
  request.balances_classes = !class_weight_.empty();
  if (request.balances_classes && class_weight_ != "balanced")
    Fail(
        "--class-weight is \"{}\", and must be balanced; --weight takes a column of any other "
        "weights",
        class_weight_);
  if (!quantiles_.empty()) request.quantiles = QuantilesIn(quantiles_);
  if (time_limit_.empty()) return;
  const double seconds = NumberIn(time_limit_);
  if (seconds <= 0)
    Fail("--time-limit is \"{}\", and must be a number of seconds above 0", time_limit_);
  request.time_limit = seconds;
}

void FitFlags::Declare(Arguments& arguments) {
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
  DeclareGoal(arguments);
  arguments.Optional("--test", "TABLE", test_path_,
                     "The test rows; the default is to hold some out");
  arguments.Optional("--test-share", "S", test_share_, "The share to hold out; the default is 0.2");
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

fit::FitRequest FitFlags::Apply() {
  flags_.Apply();
  WarnOfRepeatedKeys("--column", kinds_, KeyEnds::kAtLastEquals);
  std::error_code missing;
  if (std::filesystem::is_directory(path_, missing) && (!from_.empty() || targets_.empty()))
    TakeAsImages();
  if (targets_.empty() || targets_[0].empty())
    Fail("fit needs --target COLUMN: the name or the position of the column to predict");
  const std::filesystem::path file =
      path_.ends_with(".gz") ? std::filesystem::path(path_).stem() : std::filesystem::path(path_);
  const std::string name = IsInMemory(path_) ? "table" : MendUtf8(file.stem().string());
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
  AddGoal(request);
  return request;
}

void FitFlags::TakeAsImages() {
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
  path_ = std::filesystem::canonical(path_);  // So that it has a name, even as "photos/" or ".".
}

TableProto FitFlags::Settings(uint64_t seed) const {
  TableProto conf = table_.Settings();
  conf.set_target(targets_[0]);
  conf.mutable_other_target()->Add(targets_.begin() + 1, targets_.end());
  if (!weight_.empty()) conf.set_weight(weight_);
  if (!task_.empty())
    conf.set_task(IsFirstChoice("--task", task_, "classify", "regress") ? TableProto::CLASSIFY
                                                                        : TableProto::REGRESS);
  conf.mutable_drop()->Add(drop_.begin(), drop_.end());
  // A frame has nulls of its own, so no word stands for one.
  if (exact_labels_ || IsInMemory(path_)) conf.set_exact_labels(true);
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

double FitFlags::TestShare() const {
  const double share = test_share_.empty() ? 0.2 : NumberIn(test_share_);
  if (share < 0 || share >= 1) Fail("--test-share is \"{}\", and must be in [0, 1)", test_share_);
  return share;
}

}  // namespace lamina::cli
