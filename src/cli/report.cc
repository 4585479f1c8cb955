// `lamina report`: several runs on one page.
#include <google/protobuf/util/message_differencer.h>

#include <deque>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "job/parse.h"
#include "report/html.h"
#include "report/run_record.h"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;

RunRecord Read(const std::string& given) {
  std::error_code ignored;
  const fs::path folder =
      fs::is_regular_file(given, ignored) ? fs::absolute(given).parent_path() : fs::path(given);
  if (!fs::exists(folder / "metrics.jsonl", ignored))
    Fail("{}: it is no run's workspace: it has no metrics.jsonl", given);
  RunRecord run{given};
  ReadScores(folder,
             given.ends_with(".safetensors") ? fs::path(given) : folder / "model.safetensors", run);
  for (const char* name : {"job.conf", "job.lamina.conf"}) {
    constexpr int64_t kLargestJob = 64'000'000;
    JobProto job;
    if (!fs::exists(folder / name, ignored) ||
        ParseText(ReadText(folder / name, kLargestJob), job, nullptr, Extensions::kSkipUnknown))
      continue;
    job.clear_cluster();
    job.clear_name();
    run.job = std::move(job);
  }
  return run;
}

std::string ScoreTable(const std::deque<RunRecord>& runs) {
  std::vector<std::vector<std::string>> rows{{"run", "steps", "model from step"}};
  for (const RunRecord& run : runs) {
    rows.push_back({run.name, FormatCount(run.steps),
                    run.model_step ? FormatCount(*run.model_step) : "no model"});
  }
  for (const char* phase : {"train", "val", "test"}) {
    for (const char* score : {"loss", "accuracy", "rmse"}) {
      const auto has = [&](const RunRecord& run) {
        return run.scores.contains(phase) && run.scores.at(phase).values.contains(score);
      };
      if (std::ranges::none_of(runs, has)) continue;
      rows[0].push_back(fmt::format("{} {}", phase, score));
      for (size_t i = 0; i < runs.size(); ++i)
        rows[i + 1].push_back(has(runs[i]) ? html::Number(runs[i].scores.at(phase).values.at(score))
                                           : "");
    }
  }
  return html::Table(rows);
}

std::string Differences(const std::deque<RunRecord>& runs) {
  constexpr size_t kLongest = 3000;
  std::string text;
  for (const RunRecord& run : runs) {
    if (&run == &runs.front() || !run.job || !runs.front().job) continue;
    std::string changes;
    {
      pb::util::MessageDifferencer differ;
      differ.ReportDifferencesToString(&changes);
      differ.Compare(*runs.front().job, *run.job);
    }
    text += fmt::format("# {}\n{}\n", run.name,
                        changes.empty() ? "the same\n" : html::Shortened(changes, kLongest));
  }
  return text.empty()
             ? ""
             : html::Section("The jobs", html::Code(text), "Against that of " + runs.front().name);
}

class ReportCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina report runs/small runs/large -o comparison.html";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("RUN", folders_, "Workspaces");
    arguments.Optional("-o,--output", "FILE", output_,
                       "The page to write; the default is comparison.html");
    arguments.Flag("--json", json_, "Print the models' scores as one JSON object");
  }

  int Run() override {
    std::deque<RunRecord> runs;
    std::vector<html::NamedCurves> curves;
    Json json{{"output", output_}};
    for (const std::string& folder : folders_) {
      const RunRecord& run = runs.emplace_back(Read(folder));
      curves.push_back({run.name, &run.curves});
      for (const auto& [phase, line] : run.scores) json["runs"][run.name][phase] = line.values;
      if (run.model_step) json["model_steps"][run.name] = *run.model_step;
    }
    WriteFile(
        output_,
        html::Page(
            "Runs compared", Plural(std::ssize(runs), "run"),
            html::Section("Scores", ScoreTable(runs),
                          "Of each run's saved model, or the last scores of a run that has none") +
                html::Section("Curves", html::Charts(curves)) + Differences(runs)));
    json_ ? PrintJson(json) : Print(output_ + '\n');
    return 0;
  }

 private:
  std::vector<std::string> folders_;
  std::string output_ = "comparison.html";
  bool json_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<ReportCommand>("report",
                              {.summary = "Lay several runs over each other, on one page"});
}

}  // namespace lamina::cli
