// An Evaluation for people, and as JSON.
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "fit/calibration.h"
#include "fit/evaluation.h"
#include "report/progress.h"
#include "table/cells.h"

namespace lamina::fit {
namespace {

using Json = nlohmann::ordered_json;
using Lines = std::vector<std::vector<std::string>>;

std::string Fraction(std::optional<double> fraction) {
  return fraction ? fmt::format("{:.4f}", *fraction) : "-";
}

std::string Bare(const std::string& name) {
  const std::string shown = Shown(name);
  return shown.substr(1, shown.size() - 2);
}

std::string RowsOf(const auto& card) {
  return Plural(card.rows, "test row") +
         (card.groups > 0 ? " in " + Plural(card.groups, "group") : "");
}

// `unclear` says how the model's score fails to beat the baseline's.
std::string RemarkOn(const auto& card, const char* unclear) {
  std::string caveat =
      card.groups == 1
          ? "\nOne group cannot show how others would differ, so the margin is too narrow.\n"
          : "";
  if (card.beats_baseline) return caveat;
  if (card.beats_chance()) {
    return caveat +
           fmt::format(
               "\nThe model's {} the baseline, though it ranks the rows better than chance.\n",
               unclear);
  }
  return caveat + fmt::format(
                      "\nThe model has learned nothing that {} can show: it is no better than the "
                      "baseline.\n",
                      RowsOf(card));
}

std::string ClassTable(const ClassScorecard& card) {
  constexpr size_t kWidestMatrix = 12;
  constexpr int32_t kMostListed = 100;
  const auto count = static_cast<int32_t>(card.classes.size());
  const bool matrix = card.classes.size() <= kWidestMatrix;
  Lines lines{{"class", "rows", "precision", "recall",
               matrix ? "confusion, predicted as:" : "most confused with"}};
  const bool numbered = matrix && std::ranges::any_of(card.classes, [](const auto& own) {
                          return own.name.size() > 10;
                        });
  const auto tag = [&](int32_t c) {
    return numbered ? fmt::format("({})", c + 1) : Bare(card.classes[c].name);
  };
  for (int32_t c = 0; matrix && c < count; ++c) lines[0].push_back(tag(c));
  for (int32_t c = 0; c < std::min(count, kMostListed); ++c) {
    const ClassScorecard::Class& own = card.classes[c];
    std::vector<std::string>& line = lines.emplace_back(std::vector<std::string>{
        numbered ? tag(c) + " " + Bare(own.name) : tag(c), FormatCount(own.rows),
        Fraction(own.precision()), Fraction(own.recall()), ""});
    int64_t most = 0;
    if (matrix) line.resize(line.size() + count, "0");
    for (auto cell = card.confusion.lower_bound({c, 0});
         cell != card.confusion.end() && cell->first.first == c; ++cell) {
      const int32_t predicted = cell->first.second;
      if (matrix) line.end()[predicted - count] = FormatCount(cell->second);
      if (matrix || predicted == c || cell->second <= most) continue;
      most = cell->second;
      line.back() = fmt::format("{} ({})", Bare(card.classes[predicted].name), FormatCount(most));
    }
  }
  return FormatTable(lines) +
         (count > kMostListed ? fmt::format("and {} more; --json has all\n", count - kMostListed)
                              : "");
}

Lines LinesOf(const ClassScorecard& card, const TargetEvaluation& target) {
  const std::string answer = Shown(card.classes[card.baseline_class].name);
  Lines lines{
      {"accuracy", fmt::format("{:.4f} ± {:.4f}", card.accuracy.value, card.accuracy.margin),
       "on " + RowsOf(card)},
      {"baseline", Fraction(card.baseline), "always answering " + answer},
      {"balanced accuracy", Fraction(card.balanced_accuracy)},
      {"log loss", fmt::format("{:.4f} ± {:.4f}", card.log_loss.value, card.log_loss.margin)}};
  const std::string subject = card.positive
                                  ? "of the class " + Shown(card.classes[*card.positive].name)
                                  : "the mean of each class against the rest";
  if (card.auc) lines.push_back({"AUC", Fraction(card.auc->value), card.positive ? "" : subject});
  if (card.pr_auc) lines.push_back({"PR-AUC", Fraction(card.pr_auc), subject});
  lines.push_back({"F1", Fraction(card.f1), subject});
  if (card.positive && !target.decision_weights.empty()) {
    lines.push_back({"threshold", Fraction(ThresholdOf(target.decision_weights, *card.positive)),
                     "the probability from which that class is predicted"});
  }
  return lines;
}

Lines LinesOf(const RegressionScorecard& card, const TargetEvaluation& target) {
  Lines lines{{"RMSE", fmt::format("{:.6g} ± {:.3g}", card.rmse.value, card.rmse.margin),
               "on " + RowsOf(card)},
              {"baseline", fmt::format("{:.6g}", card.baseline),
               fmt::format("always answering {:.6g}", card.baseline_answer)},
              {"MAE", fmt::format("{:.6g}", card.mae)},
              {"R²", Fraction(card.r2)}};
  for (const auto& [level, below, at_most] : target.coverage) {
    lines.push_back(
        {fmt::format("coverage of q{}", level), Fraction(at_most),
         below < at_most
             ? fmt::format("of the rows are not above it, and {} are below it", Fraction(below))
             : "of the rows are below it"});
  }
  return lines;
}

// The margin is that of three standard errors, since the quantile itself came from a sample too.
std::string RemarkOnCoverage(const TargetEvaluation::Coverage& coverage, int64_t rows) {
  const auto [level, below, at_most] = coverage;
  const double margin = 3 * std::sqrt(level * (1 - level) / static_cast<double>(rows)) + 0.01;
  if (below - margin <= level && level <= at_most + margin) return "";
  return fmt::format("\nThe quantile {} is too {} for these rows.\n", level,
                     level < below ? "high" : "low");
}

std::string ImportanceTable(const TargetEvaluation& target) {
  constexpr size_t kMostListed = 20;
  const size_t count = target.columns.size();
  if (count == 0) return "";
  Lines lines{{"column", fmt::format("permutation importance ({} {})", TitleOf(target.metric),
                                     ShouldRise(target.metric) ? "lost" : "gained")}};
  for (const auto& [column, loss] : std::span(target.columns).first(std::min(count, kMostListed)))
    lines.push_back({Bare(column), IsForClasses(target.metric) ? fmt::format("{: .4f}", loss)
                                                               : fmt::format("{: .4g}", loss)});
  if (count > kMostListed) lines.push_back({fmt::format("and {} more", count - kMostListed)});
  return '\n' + FormatTable(lines);
}

Json OrNull(std::optional<double> value) { return value ? Json(*value) : Json(); }

Json JsonOf(const ClassScorecard& card) {
  constexpr size_t kWidestMatrix = 1000;
  Json json{{"task", "classify"},
            {"margin", card.accuracy.margin},
            {"baseline", card.baseline},
            {"learned", card.beats_chance()},
            {"balanced_accuracy", card.balanced_accuracy},
            {"auc", card.auc ? Json(card.auc->value) : Json()},
            {"pr_auc", OrNull(card.pr_auc)},
            {"f1", card.f1},
            {"log_loss", card.log_loss.value},
            {"accuracy", card.accuracy.value}};
  if (card.positive) json["positive_class"] = card.classes[*card.positive].name;
  for (const ClassScorecard::Class& own : card.classes) {
    json["classes"].push_back({{"name", own.name},
                               {"rows", own.rows},
                               {"precision", OrNull(own.precision())},
                               {"recall", OrNull(own.recall())}});
  }
  if (card.classes.size() > kWidestMatrix) return json;
  std::vector matrix(card.classes.size(), std::vector<int64_t>(card.classes.size()));
  for (const auto& [cell, count] : card.confusion) matrix[cell.first][cell.second] = count;
  json["confusion"] = matrix;
  return json;
}

Json JsonOf(const RegressionScorecard& card) {
  return {{"task", "regress"},         {"margin", card.rmse.margin},
          {"baseline", card.baseline}, {"learned", card.beats_chance()},
          {"mae", card.mae},           {"r2", OrNull(card.r2)},
          {"rmse", card.rmse.value}};
}

Json JsonOf(const TargetEvaluation& target) {
  Json json = std::visit([](const auto& card) { return JsonOf(card); }, target.card);
  std::string metric(NameOf(target.metric));
  std::ranges::replace(metric, '-', '_');
  json["metric"] = metric;
  if (target.weighted_score) json["weighted_" + metric] = *target.weighted_score;
  if (const auto* card = std::get_if<ClassScorecard>(&target.card);
      card != nullptr && card->positive)
    json["threshold"] = ThresholdOf(target.decision_weights, *card->positive);
  for (const TargetEvaluation::Coverage& own : target.coverage)
    json["coverage"][fmt::format("q{}", own.level)] = own.at_most;
  for (const auto& [column, loss] : target.columns)
    json["importance"].push_back({{"column", column}, {"score_lost", loss}});
  return json;
}

}  // namespace

Lines ScoreLines(const TargetEvaluation& target) {
  Lines lines = std::visit([&](const auto& card) { return LinesOf(card, target); }, target.card);
  if (target.weighted_score) {
    lines.push_back({fmt::format("weighted {}", TitleOf(target.metric)),
                     fmt::format("{:.5g}", *target.weighted_score),
                     "the other scores count each row once"});
  }
  return lines;
}

std::string RemarksOn(const TargetEvaluation& target) {
  if (const auto* card = std::get_if<ClassScorecard>(&target.card)) {
    if (std::ranges::count(card->classes, card->rows, &ClassScorecard::Class::rows) > 0)
      return "\nAll of these rows have the same class, so they cannot show how well the model "
             "tells the classes apart.\n";
    return RemarkOn(*card, "accuracy is not clearly above");
  }
  const auto& card = std::get<RegressionScorecard>(target.card);
  std::string text = RemarkOn(card, "RMSE is not clearly below");
  for (const TargetEvaluation::Coverage& coverage : target.coverage)
    text += RemarkOnCoverage(coverage, card.rows);
  return text;
}

std::string ToText(const Evaluation& evaluation) {
  if (evaluation.targets.empty())
    return fmt::format("{}  ({})\n", FormatScores(evaluation.scores),
                       Plural(evaluation.scores.rows, "row"));
  std::vector<std::string> parts;
  if (const std::vector<double>& folds = evaluation.fold_scores; !folds.empty()) {
    parts.push_back(
        fmt::format("The scores are cross-validated. In the {} folds, the {} is {:.4g}.\n",
                    folds.size(), TitleOf(evaluation.targets[0].metric), fmt::join(folds, ", ")));
  }
  for (const TargetEvaluation& target : evaluation.targets) {
    const auto* classes = std::get_if<ClassScorecard>(&target.card);
    parts.push_back(
        (evaluation.targets.size() > 1 ? fmt::format("target {}\n", Shown(target.name)) : "") +
        FormatTable(ScoreLines(target)) + RemarksOn(target) +
        (classes != nullptr ? '\n' + ClassTable(*classes) : "") + ImportanceTable(target));
  }
  return fmt::to_string(fmt::join(parts, "\n"));
}

Json DetailsJson(const Evaluation& evaluation) {
  Json json = evaluation.targets.empty() ? Json::object() : JsonOf(evaluation.targets[0]);
  for (const char* score : {"accuracy", "rmse"}) json.erase(score);  // `scores` has them.
  for (const TargetEvaluation& target : evaluation.targets) {
    if (evaluation.targets.size() == 1) break;
    const Json& own = json["targets"][target.name] = JsonOf(target);
    // A metric that suits only a later target is at the top too.
    const std::string metric = own["metric"];
    const Json score = own[metric];
    if (!json.contains(metric) && !evaluation.scores.values.contains(metric)) json[metric] = score;
  }
  if (!evaluation.fold_scores.empty())
    json.update(
        {{"folds", evaluation.fold_scores.size()}, {"fold_scores", evaluation.fold_scores}});
  return json;
}

}  // namespace lamina::fit
