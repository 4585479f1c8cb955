#include "fit/search_space.h"

#include <algorithm>
#include <cmath>

#include "table/target_statistics.h"

namespace lamina::fit {
namespace {

constexpr int kCategoryPairs = 24;

int64_t CountOf(const TableFindingsProto& found, ColumnKind kind) {
  return std::ranges::count(found.column(), kind, &FoundColumnProto::kind);
}
int64_t ColumnsWithBins(const TableFindingsProto& found) {
  return std::ranges::count_if(found.column(), HasRank);
}

// The more features there are, the fewer of them are likely to matter.
double UsualGateDecay(int64_t features) {
  return std::clamp(std::round(1.2 * std::sqrt(static_cast<double>(features))) / 10, 0.6, 3.6);
}

// Where few features matter, a gate finds them. Where all do, a deeper net without one is better.
Network OtherFamily(Network network, int64_t features) {
  const bool gated = network.gate_decay > 0;
  network.gate_decay = gated ? 0 : UsualGateDecay(features);
  network.batch_norm = gated;
  network.depth = gated ? 3 : 2;
  network.decay = gated ? 0.1 : 0.3;
  return network;
}

}  // namespace

Encoding FirstEncoding(const Problem& problem, const TableFindingsProto& found) {
  const int64_t numbers = ColumnsWithBins(found);
  const int64_t columns = found.column_size();
  return {.bins = numbers == 0 || numbers > 150 ? 0
                  : numbers > 30                ? 8
                                                : 16,
          .relevance_power = 2 * columns > problem.search_rows ? 3.0 : 1.0,
          .text_features = CountOf(found, TEXT) == columns ? kTextFeatures : 0,
          .log_link = problem.request.loss == RegressionLoss::kPoisson};
}

std::vector<EncodingChange> EncodingChanges(const Problem& problem,
                                            const TableFindingsProto& found) {
  std::vector<EncodingChange> changes;
  if (CountOf(found, TEXT) > 0)
    changes.emplace_back([](Encoding& own) { own.text_features = kTextFeatures; });
  if (std::ranges::any_of(problem.targets, &Target::is_count_or_skewed))
    changes.emplace_back([](Encoding& own) { own.log_link = true; });
  if (CountOf(found, CATEGORY) > 1)
    changes.emplace_back([](Encoding& own) { own.category_pairs = kCategoryPairs; });
  if (problem.request.effort == Effort::kQuick) return changes;
  if (found.column_size() > 1) {
    // Many columns are likely to have useless ones among them.
    const double power = found.column_size() > 30 ? 3 : 0;
    changes.emplace_back(
        [=](Encoding& own) { own.relevance_power = own.relevance_power == 1 ? power : 1; });
  }
  changes.emplace_back([](Encoding& own) { own.bins /= 4; });
  if (problem.request.effort == Effort::kBest)
    changes.emplace_back([](Encoding& own) { own.bins *= 2; });
  return changes;
}

Network FirstNetwork(const Problem& problem, int64_t rows, int64_t features) {
  constexpr int64_t kManyFeatures = 1500;
  const double steps =
      features > kManyFeatures || rows < 2000 || problem.request.effort == Effort::kQuick ? 400
                                                                                          : 700;
  return {.width = features > kManyFeatures ? 64 : 128,
          .depth = 2,
          .gate_decay = UsualGateDecay(features),
          .dropout = 0.1,
          .rate = 0.004,
          .decay = 0.3,
          .epochs = std::max(steps * static_cast<double>(problem.batch) / static_cast<double>(rows),
                             1.0)};
}

std::vector<Network> Neighbours(const Problem& problem, const Network& network, int64_t rows,
                                int64_t features) {
  constexpr int64_t kFewestSteps = 150;
  constexpr double kMostEpochs = 1000;
  constexpr int kWidest = 1024;
  std::vector<Network> all;
  const auto with = [&]<class T>(T Network::*field, std::type_identity_t<T> value,
                                 bool sensible = true) {
    if (sensible) all.emplace_back(network).*field = value;
  };
  const bool gated = network.gate_decay > 0;
  if (rows >= 4 * problem.batch) all.push_back(OtherFamily(network, features));
  with(&Network::epochs, network.epochs * 2, network.epochs * 2 < kMostEpochs);
  with(&Network::epochs, network.epochs / 2,
       StepsOf(network, rows, problem.batch) >= 2 * kFewestSteps);
  with(&Network::input_dropout, network.input_dropout > 0 ? 0 : 0.1);
  with(&Network::gate_decay, network.gate_decay * 3,
       gated && network.gate_decay < 2 * UsualGateDecay(features));
  with(&Network::width, network.width * 2, network.width < kWidest);
  with(&Network::gate_decay, network.gate_decay / 3, gated && network.gate_decay > 0.1);
  with(&Network::dropout, network.dropout == 0.1 ? 0.35 : 0.1);
  with(&Network::dropout, 0, network.dropout == 0.1);
  with(&Network::rate, network.rate == 0.004 ? 0.01 : 0.004);
  with(&Network::decay, network.decay == 1 ? 0.1 : 1);
  with(&Network::depth, network.depth + 1, network.depth < kDeepest);
  return all;
}

int64_t FeaturesOf(const TableFindingsProto& found, const Encoding& encoding) {
  int64_t statistics = 1;
  for (const FoundColumnProto* target : TargetsOf(found))
    statistics += target->category_size() > 2
                      ? std::min<int64_t>(target->category_size(), TargetSignal::kMostClasses)
                      : 1;
  const int64_t categories = CountOf(found, CATEGORY);
  int64_t features =
      std::min<int64_t>(encoding.category_pairs, categories * (categories - 1) / 2) * statistics;
  for (const FoundColumnProto& column : found.column()) {
    if (column.kind() == TEXT && encoding.text_features == 0) continue;
    features += WidthOf(column) +
                (HasRank(column) ? std::min(encoding.bins, column.rank_edge_size() - 1) : 0) +
                (column.category_size() >= kFewestForStatistics ? statistics : 0);
  }
  return features;
}

}  // namespace lamina::fit
