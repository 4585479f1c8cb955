#include "fit/fit_report.h"

#include <algorithm>

#include "lamina/version.h"
#include "report/error_analysis_html.h"
#include "report/html.h"

namespace lamina::fit {
namespace {

TextTable Shortened(TextTable table) {
  constexpr size_t kMostColumns = 40;
  constexpr size_t kLongestCell = 160;
  for (std::vector<std::string>& line : table) {
    line.resize(std::min(table[0].size(), kMostColumns));
    for (std::string& cell : line) cell = html::Shortened(cell, kLongestCell);
  }
  return table;
}

std::string Headline(const TargetEvaluation& target) {
  constexpr size_t kMostTiles = 5;
  TextTable lines = ScoreLines(target);
  std::ranges::stable_partition(lines, [&](const std::vector<std::string>& line) {
    return line[0] == TitleOf(target.metric);
  });
  std::string tiles;
  lines.resize(std::min(lines.size(), kMostTiles));
  for (std::vector<std::string>& line : lines) {
    line.resize(3);
    const size_t margin = std::min(line[1].find(" ±"), line[1].size());
    tiles += html::Tile(line[0], line[1].substr(0, margin), line[1].substr(margin) + ' ' + line[2]);
  }
  return html::Tiles(tiles);
}

std::string ScoresAndImportance(const TargetEvaluation& target) {
  constexpr size_t kMostListed = 30;
  TextTable scores = ScoreLines(target);
  scores.insert(scores.begin(), {"score", "value", ""});
  std::vector<std::pair<std::string, double>> bars;
  for (const auto& [column, loss] :
       std::span(target.columns).first(std::min(target.columns.size(), kMostListed)))
    bars.emplace_back(column, loss);
  std::string table =
      html::Section("Scores", html::Table(Shortened(scores)),
                    "A margin is that of a 95% confidence interval. " + RemarksOn(target));
  if (bars.empty()) return table;
  return html::Pair(
      table +
      html::Section("Importance of the columns", html::Bars(bars),
                    fmt::format("How much worse the {} gets when a column's values are shuffled",
                                TitleOf(target.metric))));
}

ErrorAnalysis AnalysisOf(const TargetEvaluation& target, const TargetAnswers& answers) {
  if (const auto* card = std::get_if<ClassScorecard>(&target.card))
    return {.classes = *card, .curves = CurvesOf({answers.values, answers.labels}, card->positive)};
  return {.regression = std::get<RegressionScorecard>(target.card),
          .sample = SampleToDraw(answers.values, answers.truths)};
}

std::string Warnings(const std::vector<std::string>& warnings) {
  std::string list;
  for (const std::string& warning : warnings) list += "<li>" + html::Escaped(warning) + "</li>";
  return list.empty() ? "" : html::Section("Warnings", "<ul>" + list + "</ul>");
}

}  // namespace

std::string ToHtml(const FitReport& report) {
  const std::vector<TargetEvaluation>& targets = report.evaluation.targets;
  std::string body = targets.empty() ? Warnings(report.warnings) : "";
  for (size_t t = 0; t < targets.size(); ++t) {
    if (targets.size() > 1)
      body += "<h2 class=\"part\">Target: " + html::Escaped(targets[t].name) + "</h2>";
    body += Headline(targets[t]) + (t == 0 ? Warnings(report.warnings) : "") +
            ScoresAndImportance(targets[t]) +
            ErrorAnalysisHtml(AnalysisOf(targets[t], report.answers.targets[t]), "test");
    if (t < report.mistakes.size() && report.mistakes[t].size() > 1) {
      body +=
          html::Section("Worst mistakes", html::Table(Shortened(report.mistakes[t])),
                        "By their lines in the table. test_predictions.csv has all the test rows");
    }
  }
  const bool searched = !report.columns.empty();
  if (searched)
    body += html::Section("Columns", html::Table(Shortened(report.columns)), "As they were read");
  if (!report.curves.Points().empty())
    body += html::Section("Curves", html::Charts({{"", &report.curves}}),
                          searched ? "Of the final model's training: the mean over its nets" : "");
  if (searched) body += html::Section("The search", html::Table(report.trials));
  body += html::Section("The job", html::Code(report.job));
  return html::Page(report.name, fmt::format("{} · Lamina {}", report.method, LAMINA_VERSION),
                    body);
}

}  // namespace lamina::fit
