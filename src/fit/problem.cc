#include "fit/problem.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "table/labels.h"

namespace lamina::fit {
namespace {

// A class with no rows here counts as having one.
void DescribeClasses(const std::vector<double>& labels, bool balances, Target& target) {
  std::vector<double> counts(target.found.category_size());
  for (const double label : labels) ++counts[static_cast<size_t>(label)];
  target.positive = PositiveClass({target.found.category().begin(), target.found.category().end()},
                                  std::vector<int32_t>(labels.begin(), labels.end()));
  for (const double count : counts) {
    const double share = std::max(count, 1.0) / static_cast<double>(labels.size());
    target.class_shares.push_back(share);
    if (balances) target.class_weights.push_back(1 / (share * static_cast<double>(counts.size())));
  }
}

void DescribeNumbers(const std::vector<double>& values, Target& target) {
  constexpr double kLeastSkewness = 1;
  target.least = std::ranges::min(values);
  target.most = std::ranges::max(values);
  double skewness = 0;
  for (const double value : values)
    skewness += std::pow((value - target.found.mean()) / target.found.std(), 3) /
                static_cast<double>(values.size());
  const auto is_whole = [](double value) { return value == std::floor(value); };
  const bool is_count = target.least <= 1 && std::ranges::all_of(values, is_whole);
  target.is_count_or_skewed = target.least >= 0 && (is_count || skewness > kLeastSkewness);
}

// Kish's effective sample size.
void WarnOfUnevenWeights(const TableData& data, const Column& weight) {
  constexpr double kLeastShare = 0.05;
  const std::vector<double> all = weight.values.ToVector();
  const double sum = std::reduce(all.begin(), all.end());
  const double rows = sum * sum / std::inner_product(all.begin(), all.end(), all.begin(), 0.0);
  if (rows >= kLeastShare * static_cast<double>(data.size())) return;
  Warn("{}: the weights in {} are so uneven that its {} are worth about {}", data.path,
       Shown(weight.name), Plural(data.size(), "row"), FormatCount(std::llround(rows)));
}

void RefuseContradictions(const Problem& problem) {
  const FitRequest& request = problem.request;
  const auto require = [&](bool asked, const std::string& flag, bool of_classes) {
    const auto suits = [&](const Target& target) { return target.classifies() == of_classes; };
    if (!asked || std::ranges::any_of(problem.targets, suits)) return;
    Fail("{} is for a target of {}, and {} is read as {}; see --task", flag,
         of_classes ? "classes" : "numbers", Shown(problem.targets[0].found.name()),
         of_classes ? "numbers" : "classes");
  };
  if (const std::optional<Metric> metric = request.metric)
    require(true, fmt::format("--metric {}", NameOf(*metric)), IsForClasses(*metric));
  require(request.balances_classes, "--class-weight", true);
  require(!request.quantiles.empty(), "--quantiles", false);
  require(request.loss.has_value(), "--loss", false);
  for (const Target& target : problem.targets) {
    if (request.loss == RegressionLoss::kPoisson && target.least < 0) {
      Fail("--loss poisson is for a target that is never negative, and {} goes down to {}",
           Shown(target.found.name()), target.least);
    }
    if (target.found.category_size() > kMostRankedClasses &&
        (target.metric == Metric::kAuc || target.metric == Metric::kPrAuc)) {
      Fail("--metric {} is for up to {} classes, and {} has {}", NameOf(target.metric),
           kMostRankedClasses, Shown(target.found.name()), target.found.category_size());
    }
  }
}

}  // namespace

int64_t Problem::RowsAfterSearch() const {
  return all_rows + (request.folds > 0 ? (request.folds - 1) * all_rows
                     : holds_out()     ? search_rows
                                       : 0);
}

Problem ProblemOf(FitRequest request, const TableData& data, std::span<const int64_t> search_rows,
                  const TableFindingsProto& found) {
  Problem problem{.request = std::move(request),
                  .search_rows = std::ssize(search_rows),
                  .all_rows = data.size()};
  const FitRequest& asked = problem.request;
  problem.batch = std::clamp<int64_t>(std::bit_floor<uint64_t>(problem.search_rows / 25), 32,
                                      problem.search_rows > 200'000 ? 1024 : 256);
  const TableLabels labels(data, found, asked.table.exact_labels());
  for (const FoundColumnProto* own : TargetsOf(found)) {
    std::vector<double> values;
    for (const int64_t row : search_rows)
      values.push_back(labels.ValueOf(problem.targets.size(), row));
    Target& target = problem.targets.emplace_back(Target{*own, MetricFor(*own, asked.metric)});
    target.classifies() ? DescribeClasses(values, asked.balances_classes, target)
                        : DescribeNumbers(values, target);
  }
  RefuseContradictions(problem);
  if (data.weight) WarnOfUnevenWeights(data, *data.weight);
  return problem;
}

}  // namespace lamina::fit
