// The scores that `fit` can optimise.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "fit/answers.h"

namespace lamina::fit {

enum class Metric { kAccuracy, kBalancedAccuracy, kLogLoss, kAuc, kPrAuc, kF1, kRmse, kMae };

// As --metric takes them, in the same order.
inline constexpr std::array<std::string_view, 8> kMetricNames{
    "accuracy", "balanced-accuracy", "log-loss", "auc", "pr-auc", "f1", "rmse", "mae"};

inline std::string_view NameOf(Metric metric) { return kMetricNames[static_cast<size_t>(metric)]; }
// As in a sentence: "log loss", "PR-AUC".
std::string_view TitleOf(Metric metric);

inline bool IsForClasses(Metric metric) {
  return metric != Metric::kRmse && metric != Metric::kMae;
}
inline bool ShouldRise(Metric metric) { return IsForClasses(metric) && metric != Metric::kLogLoss; }

// The one that was asked for if it suits the target, and otherwise log loss or RMSE.
Metric MetricFor(const FoundColumnProto& target, std::optional<Metric> asked);

// `weights` are the rows', or empty. An area that the rows leave undefined is one half.
double ScoreOf(Metric metric, const TargetAnswers& answers, std::span<const double> weights);
// The same as a figure that is 0 at best.
double ErrorOf(Metric metric, const TargetAnswers& answers, std::span<const double> weights);

// The mean over the quantiles, which must be there.
double PinballLoss(const TargetAnswers& answers, std::span<const double> weights);

}  // namespace lamina::fit
