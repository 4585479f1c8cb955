#include "table/supervised_encoding.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/fail.h"
#include "base/parallel.h"
#include "table/target_statistics.h"

namespace lamina {
namespace {

// Free text gets -1, since its relevance is not measured.
std::vector<double> RelevanceOf(const TableEncoder& encoder, const Association& association,
                                int64_t rows) {
  constexpr int kBins = 8;
  std::vector<double> relevance(encoder.found().column_size());
  ParallelEach(std::ssize(relevance), rows, [&](int64_t c) {
    const Column& column = encoder.column(static_cast<int>(c));
    relevance[c] =
        column.kind == TEXT
            ? -1
            : 1 + association.Excess(column.kind == CATEGORY ? association.ByValue(column)
                                                             : association.ByRank(column, kBins));
  });
  return relevance;
}

// The scales have a mean square of 1, unless one would then be above 2.
void SetScales(const std::vector<double>& relevance, double power, TableFindingsProto& found) {
  constexpr double kLargestScale = 2;
  const double most = std::ranges::max(relevance);
  std::vector<double> scales;
  for (const double own : relevance)
    scales.push_back(own < 0 ? 0 : std::pow(own / most, power / 2));
  const double squares = std::inner_product(scales.begin(), scales.end(), scales.begin(), 0.0);
  const double factor =
      std::min(std::sqrt(static_cast<double>(scales.size()) / squares), kLargestScale);
  for (int c = 0; c < found.column_size(); ++c) {
    if (relevance[c] >= 0)
      found.mutable_column(c)->set_scale(static_cast<float>(factor * scales[c]));
  }
}

// Among the most relevant columns of categories.
std::vector<std::pair<int, int>> BestPairs(const TableEncoder& encoder,
                                           const Association& association,
                                           const std::vector<double>& relevance, size_t count) {
  constexpr size_t kMostColumns = 16;
  std::vector<int> columns;
  for (int c = 0; c < std::ssize(relevance); ++c) {
    if (encoder.column(c).kind == CATEGORY) columns.push_back(c);
  }
  std::ranges::stable_sort(columns, std::greater<>(), [&](int c) { return relevance[c]; });
  columns.resize(std::min(columns.size(), kMostColumns));
  std::vector<Association::Levels> levels;
  for (const int c : columns) levels.push_back(association.ByValue(encoder.column(c)));
  struct Pair {
    size_t first, second;
    double explained = 0;
  };
  std::vector<Pair> pairs;
  for (size_t second = 0; second < columns.size(); ++second) {
    for (size_t first = 0; first < second; ++first) pairs.push_back({first, second});
  }
  ParallelEach(std::ssize(pairs), INT32_MAX, [&](int64_t i) {
    pairs[i].explained =
        association.ExplainedByPair(levels[pairs[i].first], levels[pairs[i].second]);
  });
  std::ranges::stable_sort(pairs, std::greater<>(), &Pair::explained);
  std::vector<std::pair<int, int>> best;
  for (const auto& [first, second, explained] :
       std::span(pairs).first(std::min(pairs.size(), count)))
    best.emplace_back(columns[first], columns[second]);
  return best;
}

}  // namespace

void FindSupervisedEncodings(const TableData& data, std::span<const int64_t> rows,
                             const TableProto& conf, TableFindingsProto& found) {
  if (!conf.target_statistics() && conf.category_pairs() == 0 && conf.relevance_power() == 0)
    return;
  if (!found.has_target())
    Fail("target_statistics, category_pairs and relevance_power need a target");
  const TableLabels labels(data, found, conf.exact_labels());
  const TargetSignal signal(labels, found, rows);
  const Association association(signal, rows);
  const TableEncoder encoder(found, data.features);
  const std::vector<double> relevance = RelevanceOf(encoder, association, std::ssize(rows));
  if (conf.relevance_power() > 0) SetScales(relevance, conf.relevance_power(), found);
  for (int c = 0; c < found.column_size() && conf.target_statistics(); ++c) {
    if (found.column(c).category_size() >= kFewestForStatistics)
      found.add_statistics()->add_column(c);
  }
  if (conf.category_pairs() > 0) {
    for (const auto& [first, second] :
         BestPairs(encoder, association, relevance, conf.category_pairs())) {
      FoundStatisticsProto& statistics = *found.add_statistics();
      statistics.add_column(first);
      statistics.add_column(second);
    }
  }
  ParallelEach(found.statistics_size(), std::ssize(rows), [&](int64_t s) {
    FindStatistics(encoder, signal, rows, *found.mutable_statistics(static_cast<int>(s)));
  });
}

std::vector<std::string> FindLikelyCodes(const TableData& data, std::span<const int64_t> rows,
                                         const TableProto& conf, const TableFindingsProto& found) {
  constexpr int kBins = 16;
  const double least_gain = 0.01 + 20 / static_cast<double>(rows.size());
  const TableLabels labels(data, found, conf.exact_labels());
  const Association association(TargetSignal(labels, found, rows), rows);
  const auto is_whole = [](double value) { return !(value > std::floor(value)); };
  std::vector<std::string> names;
  for (const Column& column : data.features) {
    if (column.kind != NUMBER || !std::ranges::all_of(column.values.All(), is_whole)) continue;
    if (association.Explained(association.ByValue(column)) >
        2 * association.Explained(association.ByRank(column, kBins)) + least_gain)
      names.push_back(column.name);
  }
  return names;
}

}  // namespace lamina
