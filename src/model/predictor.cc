#include "lamina/predictor.h"

#include "base/fail.h"
#include "base/text.h"
#include "model/model_runner.h"
#include "model/named_files.h"
#include "model/table_rows.h"
#include "model/text_rows.h"

namespace lamina {
namespace {

std::vector<Blob> PredictAll(ModelRunner& runner, const std::vector<Blob>& inputs) {
  return runner.table() != nullptr && inputs.size() == 1 ? PredictNumbers(runner, inputs[0])
                                                         : runner.RunAll(inputs);
}

std::vector<std::string> CellsNamed(const std::string& name, const std::vector<std::string>& names,
                                    const std::vector<std::vector<std::string>>& rows) {
  const auto named = std::ranges::find(names, name);
  if (named == names.end())
    Fail("the rows lack the column {}{}", Shown(name), Suggest(name, names));
  std::vector<std::string> cells;
  for (const std::vector<std::string>& row : rows) {
    if (row.size() != names.size()) {
      Fail("row {} has {}, and there are {}", cells.size() + 1, Plural(std::ssize(row), "cell"),
           Plural(std::ssize(names), "name"));
    }
    cells.push_back(row[named - names.begin()]);
  }
  return cells;
}

}  // namespace

Predictor::Predictor(const std::filesystem::path& model, const PredictOptions& options)
    : runner_(std::make_unique<ModelRunner>(model, options)) {}
Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

Blob Predictor::Predict(const Blob& rows) const { return Predict(std::vector{rows}); }

Blob Predictor::Predict(const std::vector<Blob>& inputs) const {
  return PredictAll(*runner_, inputs)[0];
}

std::map<std::string, Blob> Predictor::PredictNamed(
    const std::map<std::string, Blob>& inputs) const {
  const std::vector<std::string> names = input_names();
  for (const auto& [name, rows] : inputs) RequireInputName(name, names);
  std::vector<Blob> in_order;
  for (const std::string& name : names) {
    if (!inputs.contains(name)) Fail("the model also takes the input \"{}\"", name);
    in_order.push_back(inputs.at(name));
  }
  std::map<std::string, Blob> outputs;
  for (size_t i = 0; const Blob& output : PredictAll(*runner_, in_order))
    outputs[runner_->outputs()[i++].name] = output;
  return outputs;
}

Blob Predictor::PredictRows(const std::vector<std::string>& columns,
                            const std::vector<std::vector<std::string>>& rows) const {
  if (!TakesTexts(*runner_)) return PredictCells(*runner_, columns, rows)[0];
  return PredictTexts(*runner_, CellsNamed(TextColumnOf(*runner_), columns, rows))[0];
}

std::vector<std::string> Predictor::input_names() const { return runner_->input_names(); }

std::vector<Shape> Predictor::input_shapes() const {
  if (runner_->table() != nullptr) return {Shape{runner_->table()->found().column_size()}};
  std::vector<Shape> shapes;
  for (const ModelRunner::Input& input : runner_->inputs()) shapes.push_back(input.row);
  return shapes;
}

std::vector<DType> Predictor::input_dtypes() const {
  std::vector<DType> dtypes;
  for (const ModelRunner::Input& input : runner_->inputs()) dtypes.push_back(input.dtype);
  return dtypes;
}

std::vector<std::string> Predictor::output_names() const {
  std::vector<std::string> names;
  for (const ModelRunner::Output& output : runner_->outputs()) names.push_back(output.name);
  return names;
}

std::vector<Shape> Predictor::output_shapes() const {
  std::vector<Shape> shapes;
  for (const ModelRunner::Output& output : runner_->outputs()) shapes.push_back(output.row);
  return shapes;
}

Shape Predictor::output_shape() const { return runner_->outputs()[0].row; }

std::vector<std::string> Predictor::column_names() const {
  if (TakesTexts(*runner_)) return {TextColumnOf(*runner_)};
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
