// An Evaluation for people, and as JSON.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "fit/evaluation.h"
#include "report/progress.h"
#include "table/cells.h"

namespace lamina {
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

std::string TestRows(const auto& card) {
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
                      TestRows(card));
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

std::string TextOf(const ClassScorecard& card) {
  const std::string answer = Shown(card.classes[card.baseline_class].name);
  Lines lines{
      {"accuracy", fmt::format("{:.4f} ± {:.4f}", card.accuracy.value, card.accuracy.margin),
       "on " + TestRows(card)},
      {"baseline", Fraction(card.baseline), "always answering " + answer},
      {"balanced accuracy", Fraction(card.balanced_accuracy)}};
  if (card.auc)
    lines.push_back({"AUC", Fraction(card.auc->value),
                     card.classes.size() > 2 ? "the mean of each class against the rest" : ""});
  return FormatTable(lines) + RemarkOn(card, "accuracy is not clearly above") + '\n' +
         ClassTable(card);
}

std::string TextOf(const RegressionScorecard& card) {
  return FormatTable({{"RMSE", fmt::format("{:.6g} ± {:.3g}", card.rmse.value, card.rmse.margin),
                       "on " + TestRows(card)},
                      {"baseline", fmt::format("{:.6g}", card.baseline),
                       fmt::format("always answering {:.6g}", card.baseline_answer)},
                      {"MAE", fmt::format("{:.6g}", card.mae)},
                      {"R²", Fraction(card.r2)}}) +
         RemarkOn(card, "RMSE is not clearly below");
}

Json OrNull(std::optional<double> value) { return value ? Json(*value) : Json(); }

Json JsonOf(const ClassScorecard& card) {
  constexpr size_t kWidestMatrix = 1000;
  Json json{{"task", "classify"},
            {"margin", card.accuracy.margin},
            {"baseline", card.baseline},
            {"learned", card.beats_chance()},
            {"balanced_accuracy", card.balanced_accuracy},
            {"auc", card.auc ? Json(card.auc->value) : Json()}};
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
          {"mae", card.mae},           {"r2", OrNull(card.r2)}};
}

}  // namespace

std::string ToText(const Evaluation& evaluation) {
  constexpr size_t kMostListed = 20;
  const auto* classes = std::get_if<ClassScorecard>(&evaluation.card);
  const auto* regression = std::get_if<RegressionScorecard>(&evaluation.card);
  if (classes == nullptr && regression == nullptr)
    return fmt::format("{}  ({})\n", FormatScores(evaluation.scores),
                       Plural(evaluation.scores.rows, "row"));
  std::string text = classes != nullptr ? TextOf(*classes) : TextOf(*regression);
  if (evaluation.columns.empty()) return text;
  Lines lines{{"column", classes != nullptr ? "permutation importance (accuracy lost)"
                                            : "permutation importance (RMSE gained)"}};
  for (const auto& [column, loss] :
       std::span(evaluation.columns).first(std::min(evaluation.columns.size(), kMostListed))) {
    lines.push_back({Bare(column), classes != nullptr ? fmt::format("{: .4f}", loss)
                                                      : fmt::format("{: .4g}", loss)});
  }
  if (evaluation.columns.size() > kMostListed)
    lines.push_back({fmt::format("and {} more", evaluation.columns.size() - kMostListed)});
  return text + '\n' + FormatTable(lines);
}

Json DetailsJson(const Evaluation& evaluation) {
  Json json = Json::object();
  if (const auto* classes = std::get_if<ClassScorecard>(&evaluation.card)) json = JsonOf(*classes);
  if (const auto* regression = std::get_if<RegressionScorecard>(&evaluation.card))
    json = JsonOf(*regression);
  for (const auto& [column, loss] : evaluation.columns)
    json["importance"].push_back({{"column", column}, {"score_lost", loss}});
  return json;
}

}  // namespace lamina
