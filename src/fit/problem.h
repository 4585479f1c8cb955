// What `fit` is asked for, and what the table shows of it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fit/metric.h"
#include "lamina/job.h"
#include "table/table_data.h"

namespace lamina::fit {

enum class Effort { kQuick, kNormal, kBest };
enum class RegressionLoss { kSquared, kAbsolute, kPoisson };

struct FitRequest {
  std::string name;
  std::string path;
  std::string test_path;  // Empty if the table itself gives the test rows.
  std::string workspace;
  TableProto table;  // Its split has the fraction of test rows.
  uint64_t seed = 0;
  std::string from{};  // A model to fine-tune, in place of the search.

  std::optional<Metric> metric{};  // For the targets that it suits.
  std::optional<RegressionLoss> loss{};
  bool balances_classes = false;
  std::vector<double> quantiles{};  // In rising order.
  int folds = 0;                    // Above 0, they take the place of the test rows.
  Effort effort = Effort::kNormal;
  std::optional<double> time_limit{};  // In seconds.

  std::string device{};
  std::vector<std::string> overrides{};  // Of the job that it writes.
  bool in_memory = false;                // It writes no workspace, and the result holds the model.
};

// Of the rows that the search may use.
struct Target {
  FoundColumnProto found;
  Metric metric;
  std::vector<double> class_shares{};
  std::vector<double> class_weights{};  // In the loss. Empty if they are all 1.
  std::optional<int32_t> positive{};
  double least = 0, most = 0;
  bool is_count_or_skewed = false;

  bool classifies() const { return found.kind() == CATEGORY; }
};

struct Problem {
  FitRequest request;
  std::vector<Target> targets{};
  int64_t search_rows = 0;  // All but the test rows.
  int64_t all_rows = 0;
  int64_t batch = 0;

  // The rows of all the ensembles that are trained after the search, together.
  int64_t RowsAfterSearch() const;
  // Whether an ensemble is trained without some rows, to be scored on them.
  bool holds_out() const { return request.folds > 0 || request.table.split().test() > 0; }
};

// Throws Error if the request contradicts the targets.
Problem ProblemOf(FitRequest request, const TableData& data, std::span<const int64_t> search_rows,
                  const TableFindingsProto& found);

}  // namespace lamina::fit
