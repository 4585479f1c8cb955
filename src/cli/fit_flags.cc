#include "cli/fit_flags.h"

#include <fast_float/fast_float.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/fail.h"

namespace lamina::cli {
namespace {

// `names` are in the order of the enum's values.
template <class Enum>
Enum Choice(const char* flag, const std::string& value, std::span<const std::string_view> names) {
  std::string name = value;
  std::ranges::replace(name, '_', '-');
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    Fail("{} is \"{}\", and must be {} or {}", flag, value,
         fmt::join(names.first(names.size() - 1), ", "), names.back());
  }
  return static_cast<Enum>(found - names.begin());
}

std::vector<double> QuantilesIn(std::string_view list) {
  std::set<double> levels;
  for (size_t at = 0; at <= list.size(); ++at) {
    const size_t end = std::min(list.find(',', at), list.size());
    const double level = NumberIn(std::string(Trimmed(list.substr(at, end - at))));
    if (level <= 0 || level >= 1)
      Fail("--quantiles is \"{}\", and must list numbers between 0 and 1, as in 0.05,0.95", list);
    levels.insert(level);
    at = end;
  }
  return {levels.begin(), levels.end()};
}

}  // namespace

double NumberIn(const std::string& text) {
  double number = -1;
  const char* end = text.data() + text.size();
  return fast_float::from_chars(text.data(), end, number).ptr == end && std::isfinite(number)
             ? number
             : -1;
}

void GoalFlags::Declare(Arguments& arguments) {
  arguments.Optional("--metric", "NAME", metric_,
                     "What to optimise: accuracy, balanced-accuracy, log-loss (the default), auc, "
                     "pr-auc or f1; for numbers, rmse (the default) or mae");
  arguments.Optional("--loss", "NAME", loss_,
                     "For numbers: mse, mae or poisson; the default is chosen by validation");
  arguments.Optional("--class-weight", "balanced", class_weight_,
                     "Let each class count alike, however rare it is");
  arguments.Optional("--quantiles", "Q,Q,...", quantiles_,
                     "Also predict these quantiles, such as 0.05,0.95");
  arguments.Optional("--effort", "LEVEL", effort_,
                     "How hard to try: quick, normal (the default) or best");
  arguments.Optional("--time-limit", "SECONDS", time_limit_,
                     "End by then, with the best model so far");
}

void GoalFlags::AddTo(fit::FitRequest& request) const {
  using Names = std::array<std::string_view, 3>;
  if (!metric_.empty())
    request.metric = Choice<fit::Metric>("--metric", metric_, fit::kMetricNames);
  if (!loss_.empty())
    request.loss = Choice<fit::RegressionLoss>("--loss", loss_, Names{"mse", "mae", "poisson"});
  if (!effort_.empty())
    request.effort = Choice<fit::Effort>("--effort", effort_, Names{"quick", "normal", "best"});
  request.balances_classes = !class_weight_.empty();
  if (request.balances_classes && class_weight_ != "balanced")
    Fail(
        "--class-weight is \"{}\", and must be balanced; --weight takes a column of any other "
        "weights",
        class_weight_);
  if (!quantiles_.empty()) request.quantiles = QuantilesIn(quantiles_);
  if (time_limit_.empty()) return;
  const double seconds = NumberIn(time_limit_);
  if (seconds <= 0)
    Fail("--time-limit is \"{}\", and must be a number of seconds above 0", time_limit_);
  request.time_limit = seconds;
}

}  // namespace lamina::cli
