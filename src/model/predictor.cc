#include "lamina/predictor.h"

#include "model/model_runner.h"
#include "model/table_rows.h"

namespace lamina {

Predictor::Predictor(const std::filesystem::path& model, const PredictOptions& options)
    : runner_(std::make_unique<ModelRunner>(model, options)) {}
Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

Blob Predictor::Predict(const Blob& rows) const { return Predict(std::vector{rows}); }

Blob Predictor::Predict(const std::vector<Blob>& inputs) const {
  return runner_->table() != nullptr && inputs.size() == 1 ? PredictNumbers(*runner_, inputs[0])
                                                           : runner_->Run(inputs);
}

Blob Predictor::PredictRows(const std::vector<std::string>& columns,
                            const std::vector<std::vector<std::string>>& rows) const {
  return PredictCells(*runner_, columns, rows);
}

std::vector<Shape> Predictor::input_shapes() const {
  return runner_->table() != nullptr ? std::vector{Shape{runner_->table()->found().column_size()}}
                                     : runner_->rows();
}

Shape Predictor::output_shape() const {
  return runner_->plan().tensors[runner_->plan().result].spec.shape.Row();
}

std::vector<std::string> Predictor::column_names() const {
  std::vector<std::string> names;
  if (runner_->table() == nullptr) return names;
  for (const FoundColumnProto& column : runner_->table()->found().column())
    names.push_back(column.name());
  return names;
}

DType Predictor::dtype() const { return runner_->dtype(); }
const std::vector<std::string>& Predictor::class_names() const { return runner_->class_names(); }
const Job& Predictor::job() const { return runner_->job(); }
bool Predictor::gives_several_labels() const {
  return runner_->kind() == Prediction::Kind::kEachLabel;
}
bool Predictor::gives_log_probabilities() const {
  return runner_->kind() == Prediction::Kind::kLogProbabilities;
}

}  // namespace lamina
