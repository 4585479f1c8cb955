// What a model of a table predicts for some rows, beside the truth.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "model/model_runner.h"
#include "report/class_metrics.h"
#include "table/labels.h"

namespace lamina::fit {

struct TargetAnswers {
  FoundColumnProto target;
  std::vector<float> values{};  // For each row, a number or the probability of each class.

  std::vector<int32_t> labels{};
  std::optional<int32_t> positive{};
  std::vector<double> decision_weights{};

  std::vector<double> truths{};  // In place of those three, for a number.
  std::vector<double> levels{};
  std::vector<float> quantiles{};  // One for each level of each row.

  bool classifies() const { return target.kind() == CATEGORY; }
  std::vector<std::string> class_names() const {
    return {target.category().begin(), target.category().end()};
  }
};

struct Answers {
  std::vector<int64_t> rows{};    // In the table.
  std::vector<double> weights{};  // Empty if they are all 1.
  std::vector<TargetAnswers> targets{};

  // Adds the answers for other rows, which may be another model's.
  void Append(const Answers& more);
};

// It has only those targets that the model predicts.
Answers Answer(ModelRunner& model, const TableData& data, std::vector<int64_t> rows);

// Replaces the predictions by those of a blob for each of the model's outputs.
void SetPredictions(const ModelRunner& model, const std::vector<Blob>& outputs, Answers& answers);

}  // namespace lamina::fit
