#include "sweep/results_html.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/text.h"
#include "report/html.h"
#include "sweep/results_text.h"
#include "table/cells.h"

namespace lamina::sweep {
namespace {

// A variable's value, from 0 to 1 along its axis, and a score.
struct EffectPoint {
  double place;
  double score;
};

double PlaceOnAxis(const Variable& variable, const std::string& value) {
  if (!variable.range) {
    const auto index = std::ranges::find(variable.values, value) - variable.values.begin();
    return (static_cast<double>(index) + 0.5) / static_cast<double>(variable.values.size());
  }
  const auto [low, high, logarithmic, whole] = *variable.range;
  const double number = ParseNumber(value, {}).value_or(low);
  return logarithmic ? std::log(number / low) / std::log(high / low)
                     : (number - low) / (high - low);
}

// A list's values, or else the edges of a range's quarters.
std::vector<std::string> TicksOf(const Variable& variable) {
  if (!variable.range) return variable.values;
  std::vector<std::string> ticks;
  for (const double share : {0.0, 0.25, 0.5, 0.75, 1.0})
    ticks.push_back(html::Number(variable.range->Interpolate(share)));
  return ticks;
}

std::vector<std::string> BinsOf(const Variable& variable) {
  std::vector<std::string> bins = TicksOf(variable);
  if (!variable.range) return bins;
  for (size_t i = 1; i < bins.size(); ++i) bins[i - 1] += " to " + bins[i];
  bins.pop_back();
  return bins;
}

std::string EffectPlot(const std::vector<EffectPoint>& points, const Variable& variable) {
  constexpr double kLeft = 50;
  constexpr double kWidth = 284;
  constexpr double kTop = 10;
  constexpr double kHeight = 150;
  const auto [least, most] = std::ranges::minmax(points, {}, &EffectPoint::score);
  const bool logarithmic = least.score > 0 && most.score > 20 * least.score;
  const auto scaled = [&](double score) { return logarithmic ? std::log(score) : score; };
  const double low = scaled(least.score);
  const double span = scaled(most.score) - low;
  const auto y = [&](double score) {
    return kTop + kHeight * (span > 0 ? 1 - (scaled(score) - low) / span : 0.5);
  };
  std::string svg = R"(<svg class="plot" viewBox="0 0 360 190" role="img">)";
  for (const double score : {least.score, most.score}) {
    svg += fmt::format(
        R"(<line class="grid" x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/><text x="{3}" y="{4:.1f}" text-anchor="end">{5}</text>)",
        kLeft, kLeft + kWidth, y(score), kLeft - 6, y(score) + 4, html::Number(score));
  }
  const std::vector<std::string> ticks = TicksOf(variable);
  const double spacing = kWidth / static_cast<double>(ticks.size() - (variable.range ? 1 : 0));
  const size_t letters = std::max<size_t>(48 / ticks.size(), 2);
  for (double place = variable.range ? 0 : 0.5; const std::string& tick : ticks) {
    svg += fmt::format(R"(<text x="{:.1f}" y="182" text-anchor="middle">{}</text>)",
                       kLeft + spacing * place++, html::Escaped(html::Shortened(tick, letters)));
  }
  for (const auto& [place, score] : points) {
    svg +=
        fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="4"/>)", kLeft + kWidth * place, y(score));
  }
  return svg + "</svg>";
}

std::string EffectOf(const Result& result, size_t index) {
  const Request& request = result.plan->request();
  const Variable& variable = request.variables[index];
  const std::vector<std::string> bins = BinsOf(variable);
  std::vector<EffectPoint> points;
  std::vector<std::vector<double>> scores(bins.size());  // The best first, as the settings are.
  std::vector<int64_t> diverged(bins.size());
  for (const RoundSummary& summary : result.first_round) {
    const double place = PlaceOnAxis(variable, result.plan->settings()[summary.settings][index]);
    const size_t bin =
        std::min(static_cast<size_t>(place * static_cast<double>(bins.size())), bins.size() - 1);
    diverged[bin] += summary.diverged > 0 ? 1 : 0;
    if (!summary.succeeded()) continue;
    points.push_back({place, summary.scores.at(request.metric).mean});
    scores[bin].push_back(points.back().score);
  }
  if (points.empty()) return "";
  std::vector<std::vector<std::string>> rows{{"value", "best", "median", "settings", "diverged"}};
  for (size_t bin = 0; bin < bins.size(); ++bin) {
    const std::vector<double>& own = scores[bin];
    const size_t size = own.size();
    rows.push_back({bins[bin], size > 0 ? html::Number(own[0]) : "",
                    size > 0 ? html::Number((own[(size - 1) / 2] + own[size / 2]) / 2) : "",
                    FormatCount(std::ssize(own) + diverged[bin]), FormatCount(diverged[bin])});
  }
  const int64_t divisor = result.first_round[0].divisor;
  return html::Section(
      "The effect of " + result.plan->ShortNames()[index],
      EffectPlot(points, variable) + html::Table(rows),
      fmt::format("{}, and the validation {} of each setting{}", variable.path, request.metric,
                  divisor > 1 ? fmt::format(" after 1/{} of its steps", divisor) : ""));
}

std::string BestCurves(const Result& result, const Journal& journal) {
  constexpr size_t kColours = 8;
  std::deque<Curves> curves;
  std::vector<html::NamedCurves> named;
  for (size_t i = 0; i < std::min(result.ranking.size(), kColours); ++i) {
    const Trial& trial = result.plan->TrialsOf(result.ranking[i].settings)[0];
    Curves& own = curves.emplace_back();
    for (const MetricsLine& line : journal.Read(trial).curve) own.Add(line);
    named.push_back({fmt::format("#{}", i + 1), &own});
  }
  return html::Section("Curves", html::Charts(named),
                       "Of the first trial of each of the best settings, by rank");
}

}  // namespace

std::string ReportPage(const Result& result, const Journal& journal) {
  constexpr size_t kMostRanked = 1000;
  const TrialPlan& plan = *result.plan;
  const Request& request = plan.request();
  const RoundSummary& best = result.ranking[0];
  std::string tiles;
  if (best.succeeded()) {
    tiles =
        html::Tile("best validation " + request.metric,
                   html::Number(best.scores.at(request.metric).mean), plan.Describe(best.settings));
  }
  tiles += html::Tile("settings", FormatCount(std::ssize(plan.settings())));
  tiles += html::Tile("trials", FormatCount(std::ssize(plan.trials())),
                      Plural(request.seeds, "seed") + ", " + Plural(request.folds, "fold"));
  std::string effects;
  for (size_t v = 0; v < request.variables.size(); ++v) effects += EffectOf(result, v);
  return html::Page(
      "Sweep of " + plan.JobOf(plan.trials()[0]).proto().name(),
      fmt::format("{} on {}", result.stopped ? "Stopped" : "Finished", plan.device()),
      html::Tiles(tiles) +
          html::Section(
              "Ranking", html::Table(RankingTable(result, kMostRanked)),
              plan.TrialsOf(0).size() > 1
                  ? "Validation scores: the mean over seeds and folds, and the standard deviation"
                  : "Validation scores") +
          R"(<div class="pair">)" + effects + "</div>" + BestCurves(result, journal));
}

}  // namespace lamina::sweep
