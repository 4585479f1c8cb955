#include "train/run_log.h"

#include <fmt/format.h>

#include "base/log.h"
#include "base/machine.h"
#include "base/text.h"
#include "lamina/version.h"
#include "report/error_analysis_html.h"
#include "report/html.h"
#include "report/net_graph.h"

namespace lamina {
namespace {

std::string ScoreTable(const TrainResult& result) {
  std::vector<std::string> names;
  for (const char* name : {"loss", "accuracy", "rmse"}) {
    if (std::ranges::any_of(result.scores,
                            [&](const auto& each) { return each.second.values.contains(name); }))
      names.emplace_back(name);
  }
  std::vector<std::vector<std::string>> rows{{"net", "rows"}};
  rows[0].insert(rows[0].end(), names.begin(), names.end());
  for (const auto& [phase, scores] : result.scores) {
    std::vector<std::string>& row =
        rows.emplace_back(std::vector{std::string(NameOf(phase)), FormatCount(scores.rows)});
    for (const std::string& name : names)
      row.push_back(scores.values.contains(name) ? fmt::format("{:.4f}", scores.values.at(name))
                                                 : "");
  }
  return html::Table(rows);
}

std::string BaselineTile(const ErrorAnalysis& analysis) {
  if (const auto& card = analysis.classes) {
    return html::Tile(
        "baseline", fmt::format("{:.4f}", card->baseline),
        "always answering " + html::Shortened(card->classes[card->baseline_class].name, 40));
  }
  const auto& card = analysis.regression;
  return card ? html::Tile("baseline rmse", html::Number(card->baseline),
                           "always answering " + html::Number(card->baseline_answer))
              : "";
}

}  // namespace

RunLog::RunLog(const PlannedJob& planned, const Workspace& workspace, int64_t lines,
               std::string job_text)
    : planned_(&planned),
      workspace_(&workspace),
      job_text_(std::move(job_text)),
      metrics_(workspace.metrics(), lines),
      events_(workspace.path()) {
  if (metrics_.lines() < lines) {
    Warn(
        "{} has {}, and the checkpoint counted {}; the report and TensorBoard will lack the scores "
        "that were lost",
        workspace.metrics().string(), Plural(metrics_.lines(), "whole line"), FormatCount(lines));
  }
  ReadMetrics(workspace.metrics(), [&](const MetricsLine& line) {
    events_.Append(line);
    curves_.Add(line);
  });
}

void RunLog::Add(Phase phase, int64_t step, const Scores& scores,
                 std::optional<double> learning_rate) {
  const MetricsLine line = metrics_.Append(phase, step, scores, learning_rate);
  events_.Append(line);
  curves_.Add(line);
}

// The scores are the test's, else the validation's, else training's.
std::string RunLog::Headline(const Status& status) const {
  const TrainResult& result = status.result;
  std::string tiles;
  if (!result.scores.empty()) {
    const auto& [phase, scores] = *result.scores.rbegin();
    const auto tile = [&, phase = phase, &scores = scores](const std::string& name) {
      if (!scores.values.contains(name)) return std::string();
      const double value = scores.values.at(name);
      return html::Tile(fmt::format("{} {}", NameOf(phase), name),
                        name == "accuracy" ? fmt::format("{:.4f}", value) : html::Number(value),
                        "on " + Plural(scores.rows, "row"));
    };
    tiles = tile("accuracy") + tile("rmse") +
            (status.analysis ? BaselineTile(*status.analysis) : "") + tile("loss");
  }
  const double epochs = static_cast<double>(result.step) /
                        static_cast<double>(planned_->train_net().batches().per_epoch());
  return html::Tiles(tiles +
                     html::Tile("steps", FormatCount(result.step),
                                fmt::format("{:.1f} epochs{}", epochs,
                                            result.best_step ? "; the best was step " +
                                                                   FormatCount(*result.best_step)
                                                             : "")) +
                     html::Tile("params", FormatCount(result.params),
                                Plural(planned_->train_net().batches().rows, "training row")));
}

std::string RunLog::Resources(const TrainResult& result) const {
  const MemoryNeeds& memory = planned_->memory();
  const double rows_a_second =
      result.step_us > 0
          ? 1e6 * static_cast<double>(planned_->train_net().batches().batch_size) / result.step_us
          : 0;
  return html::Table(
      {{"device", planned_->Hardware()},
       {"a step", fmt::format("{} µs, {} rows/s", html::Number(result.step_us),
                              FormatCount(std::llround(rows_a_second)))},
       {"since the run started or resumed", FormatSeconds(since_start_.seconds())},
       {"params and their training", FormatBytes(memory.params + memory.training)},
       {"activations", FormatBytes(memory.activations + memory.staging + memory.workspace)},
       {"data", FormatBytes(memory.data)},
       {"peak host memory", FormatBytes(PeakResidentBytes())}});
}

void RunLog::WritePage(const Status& status) {
  const Stopwatch watch;
  const TrainResult& result = status.result;
  const std::string body =
      Headline(status) + html::Section("Curves", html::Charts({{"", &curves_, result.best_step}})) +
      (status.analysis ? ErrorAnalysisHtml(*status.analysis, NameOf(result.scores.rbegin()->first))
                       : "") +
      html::Pair(html::Section("Latest scores", ScoreTable(result)) +
                 html::Section("Speed and memory", Resources(result))) +
      html::Section(
          "The net",
          "<div class=\"scroll\">" + NetGraphSvg(planned_->train_net().plan(), true) + "</div>",
          "As it trains. A green box is a fusion.") +
      html::Section("The job", html::Code(job_text_));
  const std::string& name = planned_->job().proto().name();
  const std::string subtitle =
      fmt::format("{} at step {} of {} · Lamina {}", status.state, FormatCount(result.step),
                  FormatCount(planned_->total_steps()), LAMINA_VERSION);
  WriteFile(workspace_->report(),
            html::Page(name.empty() ? "job" : name, subtitle, body, status.state == kTraining));
  page_seconds_ = watch.seconds();
  since_page_ = {};
}

}  // namespace lamina
