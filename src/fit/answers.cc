#include "fit/answers.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "model/table_rows.h"

namespace lamina::fit {
namespace {

template <class T>
void Extend(std::vector<T>& values, const std::vector<T>& more) {
  values.insert(values.end(), more.begin(), more.end());
}

// The first output that gives the target's value, or its quantiles.
std::optional<size_t> OutputOf(const ModelRunner& model, const FoundColumnProto& target,
                               bool quantiles) {
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    const ModelRunner::Output& output = model.outputs()[i];
    if (output.target != nullptr && output.target->name() == target.name() &&
        output.is_quantiles() == quantiles &&
        (quantiles || output.row.size() == OutputsFor(target)))
      return i;
  }
  return std::nullopt;
}

}  // namespace

void Answers::Append(const Answers& more) {
  if (rows.empty()) {
    *this = more;
    return;
  }
  Extend(rows, more.rows);
  Extend(weights, more.weights);
  for (size_t t = 0; t < targets.size(); ++t) {
    TargetAnswers& own = targets[t];
    Extend(own.values, more.targets[t].values);
    Extend(own.labels, more.targets[t].labels);
    Extend(own.truths, more.targets[t].truths);
    Extend(own.quantiles, more.targets[t].quantiles);
  }
}

void SetPredictions(const ModelRunner& model, const std::vector<Blob>& outputs, Answers& answers) {
  for (TargetAnswers& own : answers.targets) {
    if (const std::optional<size_t> i = OutputOf(model, own.target, false)) {
      const ModelRunner::Output& output = model.outputs()[*i];
      own.values = outputs[*i].ToVector<float>();
      own.decision_weights.assign(output.meaning.decision_weight().begin(),
                                  output.meaning.decision_weight().end());
      if (output.kind == Prediction::Kind::kLogProbabilities) {
        for (float& value : own.values) value = std::exp(value);
      }
    }
    if (const std::optional<size_t> i = OutputOf(model, own.target, true)) {
      const auto& levels = model.outputs()[*i].meaning.quantile();
      own.levels.assign(levels.begin(), levels.end());
      own.quantiles = outputs[*i].ToVector<float>();
    }
  }
}

Answers Answer(ModelRunner& model, const TableData& data, std::vector<int64_t> rows) {
  const TableFindingsProto& found = model.table()->found();
  const TableLabels labels(data, found, model.table()->exact_labels());
  Answers answers{std::move(rows)};
  if (data.weight) {
    const std::vector<double> all = data.weight->values.ToVector();
    const double mean = std::reduce(all.begin(), all.end()) / static_cast<double>(all.size());
    for (const int64_t row : answers.rows) answers.weights.push_back(all[row] / mean);
  }
  const std::vector<const FoundColumnProto*> targets = TargetsOf(found);
  for (size_t t = 0; t < targets.size(); ++t) {
    const std::optional<size_t> output = OutputOf(model, *targets[t], false);
    if (!output) continue;
    TargetAnswers& own = answers.targets.emplace_back(TargetAnswers{*targets[t]});
    for (const int64_t row : answers.rows) {
      const double value = labels.ValueOf(t, row);
      own.classifies() ? own.labels.push_back(static_cast<int32_t>(value))
                       : own.truths.push_back(value);
    }
    const TableOutputProto& meaning = model.outputs()[*output].meaning;
    own.positive =
        meaning.has_positive() ? meaning.positive() : PositiveClass(own.class_names(), own.labels);
  }
  const TableEncoder encoder(found, data.features, model.categories());
  SetPredictions(model,
                 PredictEncoded(model, encoder, std::ssize(answers.rows),
                                [&](int64_t i) { return answers.rows[i]; }),
                 answers);
  return answers;
}

}  // namespace lamina::fit
