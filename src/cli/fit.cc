#include "fit/fit.h"

#include "base/fail.h"
#include "base/text.h"
#include "base/unicode.h"
#include "cli/fit_flags.h"
#include "cli/import.h"
#include "cli/signals.h"
#include "fit/fine_tune.h"
#include "report/html.h"
#include "train/result_json.h"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;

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

  void Declare(Arguments& arguments) override { flags_.Declare(arguments); }

  int Run() override {
    const fit::FitRequest request = flags_.Apply();
    const fit::FitResult result = request.from.empty()
                                      ? fit::Fit(request, StopOnSignals)
                                      : fit::FineTune(request, ImportModel, StopOnSignals);
    const TrainResult& run = result.run;
    if (flags_.json()) {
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
  FitFlags flags_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<FitCommand>(
      "fit", {.summary = "Choose, train and score a model for a table or a folder of images"});
}

}  // namespace lamina::cli
