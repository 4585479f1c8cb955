#include "sweep/results_text.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"
#include "report/progress.h"
#include "table/csv_writer.h"

namespace lamina::sweep {
namespace {

// The loss first. Those of single layers are left out, unless the sweep goes by one.
std::vector<std::string> ScoreNames(const Result& result) {
  std::set<std::string> names{result.plan->request().metric};
  for (const auto& [key, record] : result.records) {
    if (record.validation.empty()) continue;
    for (const auto& [name, value] : record.validation.begin()->second) {
      if (name.find('.') == std::string::npos) names.insert(name);
    }
  }
  std::vector<std::string> ordered(names.begin(), names.end());
  std::ranges::stable_partition(ordered, [](const std::string& name) { return name == "loss"; });
  return ordered;
}

// A large number is written in full, and not with an exponent.
std::string WithDigits(double value, int digits) {
  const double size = std::abs(value);
  return size >= std::pow(10, digits - 1) && size < 1e9 ? fmt::format("{:.0f}", value)
                                                        : fmt::format("{:#.{}g}", value, digits);
}

const char* StatusOf(const TrialRecord& record) {
  return record.diverged() ? "diverged" : record.finished() ? "done" : "stopped";
}

std::string RemarkOn(const RoundSummary& summary, size_t trials) {
  if (summary.diverged > 0)
    return trials > 1 ? fmt::format("{} of {} diverged", summary.diverged, trials) : "diverged";
  if (summary.unfinished > 0) return "unfinished";
  return summary.divisor > 1 ? fmt::format("stopped at 1/{}", summary.divisor) : "";
}

const ScoreValues& BestTestScores(const Result& result) {
  return result.records.at(result.plan->FirstTrialOf(result.ranking[0].settings).key).test;
}

}  // namespace

std::string TrialsAsCsv(const Result& result) {
  const TrialPlan& plan = *result.plan;
  const std::vector<std::string> names = ScoreNames(result);
  CsvWriter csv(0, '.');
  for (const Variable& variable : plan.request().variables) csv.Add(variable.path);
  for (const char* name : {"seed", "fold", "status"}) csv.Add(name);
  for (const std::string& name : names) csv.Add(name);
  csv.Add("steps");
  csv.EndRow();
  for (const Trial& trial : plan.trials()) {
    const TrialRecord& record = result.records.at(trial.key);
    for (const std::string& value : plan.settings()[trial.settings]) csv.Add(value);
    csv.Add(fmt::to_string(trial.seed));
    csv.Add(fmt::to_string(trial.fold));
    csv.Add(StatusOf(record));
    const bool scored = !record.diverged() && !record.validation.empty();
    const ScoreValues latest = scored ? record.validation.begin()->second : ScoreValues();
    for (const std::string& name : names)
      csv.AddNumber(latest.contains(name) ? fmt::to_string(latest.at(name)) : "");
    csv.Add(scored ? fmt::to_string(record.step) : "");
    csv.EndRow();
  }
  return std::move(csv).Take();
}

std::vector<std::vector<std::string>> RankingTable(const Result& result, size_t most) {
  const TrialPlan& plan = *result.plan;
  const std::vector<std::string> names = ScoreNames(result);
  const size_t trials = plan.TrialsOf(0).size();
  std::vector<std::vector<std::string>> rows{{"rank"}};
  std::ranges::copy(plan.ShortNames(), std::back_inserter(rows[0]));
  std::ranges::copy(names, std::back_inserter(rows[0]));
  rows[0].emplace_back();
  for (size_t i = 0; i < std::min(result.ranking.size(), most); ++i) {
    const RoundSummary& summary = result.ranking[i];
    std::vector<std::string> row{fmt::to_string(i + 1)};
    for (const std::string& value : plan.settings()[summary.settings])
      row.push_back(value.empty() ? "(cleared)" : value);
    for (const std::string& name : names) {
      std::string& cell = row.emplace_back();
      if (!summary.scores.contains(name)) continue;
      const auto [mean, deviation] = summary.scores.at(name);
      cell = WithDigits(mean, 4) + (trials > 1 ? " ± " + WithDigits(deviation, 2) : "");
    }
    row.push_back(RemarkOn(summary, trials));
    rows.push_back(std::move(row));
  }
  return rows;
}

std::string ToText(const Result& result) {
  constexpr size_t kMostShown = 20;
  std::string text = FormatTable(RankingTable(result, kMostShown));
  if (result.ranking.size() > kMostShown)
    text += fmt::format("and {} more\n", FormatCount(std::ssize(result.ranking) - kMostShown));
  std::vector<std::vector<std::string>> files;
  if (!result.model.empty()) {
    if (const ScoreValues& test = BestTestScores(result); !test.empty())
      files.push_back({"test", FormatScores({0, test})});
    files.push_back({"model", result.model});
  }
  files.push_back({"trials", result.workspace / "sweep.csv"});
  files.push_back({"report", result.workspace / "report.html"});
  return text + '\n' + FormatTable(files);
}

nlohmann::ordered_json ToJson(const Result& result) {
  using Json = nlohmann::ordered_json;
  const TrialPlan& plan = *result.plan;
  Json ranking = Json::array();
  for (const RoundSummary& summary : result.ranking) {
    Json row{{"settings", Json::object()},
             {"status", summary.diverged > 0                          ? "diverged"
                        : summary.succeeded() && summary.divisor == 1 ? "done"
                                                                      : "stopped"}};
    for (size_t v = 0; const Variable& variable : plan.request().variables)
      row["settings"][variable.path] = plan.settings()[summary.settings][v++];
    for (const auto& [name, spread] : summary.scores) {
      row[name] = spread.mean;
      row[name + "_std"] = spread.deviation;
    }
    ranking.push_back(std::move(row));
  }
  Json json{{"trials", plan.trials().size()},
            {"metric", plan.request().metric},
            {"device", plan.device()},
            {"workspace", result.workspace.string()}};
  if (!result.model.empty()) {
    json["model"] = result.model.string();
    json["best"] = ranking[0];
    if (!BestTestScores(result).empty()) json["test"] = BestTestScores(result);
  }
  json["ranking"] = std::move(ranking);
  return json;
}

}  // namespace lamina::sweep
