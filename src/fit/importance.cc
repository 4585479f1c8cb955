#include "fit/importance.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "lamina/random.h"
#include "model/table_rows.h"

namespace lamina::fit {
namespace {

struct WeightedRows {
  std::vector<int64_t> rows{};
  std::vector<double> weights{};  // How many rows each stands for.
};

// About `count` rows, which go round again if there are fewer. Each class of the first target gets
// the same number, so that a rare one still shows.
WeightedRows StratifiedSample(const Answers& answers, int64_t count) {
  const TargetAnswers& first = answers.targets[0];
  std::vector<std::vector<int64_t>> strata(OutputsFor(first.target));
  for (size_t i = 0; i < answers.rows.size(); ++i)
    strata[first.classifies() ? first.labels[i] : 0].push_back(answers.rows[i]);
  std::erase_if(strata, [](const std::vector<int64_t>& rows) { return rows.empty(); });
  const int64_t each = std::max<int64_t>(count / std::ssize(strata), 1);
  WeightedRows sample;
  for (const std::vector<int64_t>& rows : strata) {
    const int64_t size = std::ssize(rows);
    const int64_t taken = each < size ? each : each / size * size;
    for (int64_t i = 0; i < taken; ++i) sample.rows.push_back(rows[i * size / taken]);
    sample.weights.resize(sample.rows.size(),
                          static_cast<double>(size) / static_cast<double>(taken));
  }
  return sample;
}

// With only the spellings that those rows have.
Column Gathered(const Column& column, const std::vector<int64_t>& rows) {
  Column gathered{column.name, column.kind};
  for (const int64_t row : rows) {
    double& value = gathered.values.Mutable().emplace_back(column.values[row]);
    if (!HasSpellings(column.kind) || std::isnan(value)) continue;
    gathered.spellings.push_back(column.spellings[static_cast<size_t>(value)]);
    value = static_cast<double>(gathered.spellings.size() - 1);
  }
  return gathered;
}

}  // namespace

std::vector<std::map<std::string, double>> PermutationImportance(ModelRunner& model,
                                                                 const TableData& data,
                                                                 const Answers& answers,
                                                                 std::optional<Metric> asked,
                                                                 double share) {
  constexpr double kUsualWork = 2e10;  // In multiply-adds.
  constexpr double kWorkOfEncoding = 1e5;
  const TableFindingsProto& found = model.table()->found();
  constexpr int64_t kFewestRows = 40;
  constexpr int64_t kFewestColumns = 30;
  const int64_t runs = std::llround(
      share * kUsualWork / (static_cast<double>(model.params().count()) + kWorkOfEncoding));
  std::vector<int> ranked(found.column_size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::ranges::stable_sort(ranked, std::greater<>(),
                           [&](int c) { return found.column(c).scale(); });
  ranked.resize(std::min(std::ssize(ranked), std::max(runs / kFewestRows, kFewestColumns)));
  const WeightedRows sample =
      StratifiedSample(answers, std::clamp<int64_t>(runs / std::ssize(ranked), kFewestRows, 4000));
  const int64_t count = std::ssize(sample.rows);
  Answers shuffled = Answer(model, data, sample.rows);
  shuffled.weights.resize(count, 1);
  std::ranges::transform(shuffled.weights, sample.weights, shuffled.weights.begin(),
                         std::multiplies<>());
  const auto error_of = [&](const TargetAnswers& own) {
    return ErrorOf(MetricFor(own.target, asked), own, shuffled.weights);
  };
  std::vector<double> unshuffled;
  for (const TargetAnswers& own : shuffled.targets) unshuffled.push_back(error_of(own));

  // The second half of each column has the values that take the place of the first.
  std::vector<int64_t> rows = sample.rows;
  for (int64_t i = 0; i < count; ++i)
    rows.push_back(answers.rows[Random(0).Bits(i) % answers.rows.size()]);
  std::vector<Column> columns;
  auto column = data.features.begin();
  for (const FoundColumnProto& own : found.column()) {
    column = std::ranges::find(column, data.features.end(), own.name(), &Column::name);
    columns.push_back(Gathered(*column, rows));
  }
  const TableEncoder encoder(found, columns, model.categories());
  std::vector<std::map<std::string, double>> importance(unshuffled.size());
  for (const int c : ranked) {
    Column& own = columns[c];
    std::vector<double>& values = own.values.Mutable();
    const auto swap_halves = [&] { std::ranges::rotate(values, values.begin() + count); };
    swap_halves();
    SetPredictions(model, PredictEncoded(model, encoder, count, std::identity()), shuffled);
    swap_halves();
    for (size_t t = 0; t < importance.size(); ++t)
      importance[t][own.name] = error_of(shuffled.targets[t]) - unshuffled[t];
  }
  return importance;
}

}  // namespace lamina::fit
