#include "fit/fit.h"

#include <fast_float/fast_float.h>

#include "base/fail.h"
#include "base/unicode.h"
#include "cli/flags.h"
#include "cli/signals.h"
#include "cli/table_flags.h"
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

class FitCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina fit sales.csv --target churned\n"
           "  lamina fit adult.data --target 15 --test adult.test\n"
           "  lamina fit rentals.csv --target count --task regress --split-by-time date --drop "
           "notes";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("TABLE", path_, "CSV or other delimited text, Parquet, xlsx or JSON Lines");
    arguments.Optional("--target", "COLUMN", target_,
                       "What to predict: a name, or a position from 1");
    arguments.Optional("--task", "TASK", task_, "classify or regress; the default is inferred");
    arguments.Optional("--test", "TABLE", test_path_,
                       "The test rows; the default is to hold some out");
    arguments.Optional("--test-share", "S", test_share_,
                       "The share to hold out; the default is 0.2");
    arguments.Optional("--split-by-time", "COLUMN", by_time_, "Hold out the latest rows");
    arguments.Optional("--split-by-group", "COLUMN", by_group_, "Hold out whole groups");
    arguments.Repeated("--drop", "COLUMN", drop_, "Leave this column out");
    arguments.Repeated("--column", "COLUMN=KIND", kinds_,
                       "Read it as a number, category, date or boolean");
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
    if (target_.empty())
      Fail("fit needs --target COLUMN: the name or the position of the column to predict");
    const fs::path file = path_.ends_with(".gz") ? fs::path(path_).stem() : fs::path(path_);
    const std::string name = MendUtf8(file.stem().string());
    const uint64_t seed = WholeNumber("--seed", seed_, 0, UINT64_MAX);
    const Problem problem{name,
                          LastingPath(path_),
                          test_path_.empty() ? "" : LastingPath(test_path_),
                          workspace_.empty() ? "runs/" + name : workspace_,
                          Settings(seed),
                          seed};
    const auto [run, evaluation] = Fit({problem, flags_.device, flags_.overrides, StopOnSignals});
    if (flags_.json) {
      Json json = ToJson(run);
      if (evaluation) json.update(DetailsJson(*evaluation));
      PrintJson(json);
    } else if (!run.model.empty()) {
      Print(fmt::format("{}\nmodel  {}\njob    {}\n", evaluation ? '\n' + ToText(*evaluation) : "",
                        run.model.string(), (run.workspace / "job.conf").string()));
    }
    return ExitStatus(
        run, Ranks::Alone(),
        fmt::format("`lamina train {} --resume`", (run.workspace / "job.conf").string()));
  }

 private:
  TableProto Settings(uint64_t seed) const {
    TableProto conf = table_.Settings();
    conf.set_target(target_);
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
        Fail("--column is \"{}\", and must be COLUMN=number, category, date or boolean",
             assignment);
      }
      ColumnKindProto& column = *conf.add_column();
      column.set_name(assignment.substr(0, equals));
      column.set_kind(kind);
    }
    TableSplitProto& split = *conf.mutable_split();
    if (!test_path_.empty() && !test_share_.empty())
      Fail("--test and --test-share cannot go together");
    if (test_path_.empty()) split.set_test(TestShare());
    if (!by_time_.empty()) split.set_by_time(by_time_);
    if (!by_group_.empty()) split.set_by_group(by_group_);
    split.set_seed(seed);
    return conf;
  }

  double TestShare() const {
    double share = 0.2;
    const char* end = test_share_.data() + test_share_.size();
    const bool valid = fast_float::from_chars(test_share_.data(), end, share).ptr == end &&
                       share >= 0 && share < 1;
    if (!valid) Fail("--test-share is \"{}\", and must be in [0, 1)", test_share_);
    return share;
  }

  RunFlags flags_;
  TableFlags table_;
  std::string path_, target_, task_, test_path_, test_share_, by_time_, by_group_, workspace_;
  std::string seed_ = "0";
  std::vector<std::string> drop_, kinds_;
  bool exact_labels_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<FitCommand>("fit", {.summary = "Choose, train and score a model for a table"});
}

}  // namespace lamina::cli
