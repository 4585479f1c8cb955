#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lamina/blob.h"

namespace lamina {

class Job;
class ModelRunner;

struct PredictOptions {
  std::string device = "cpu";            // As for OpenDevice.
  std::string layer{};                   // Gives this layer's output in place of the prediction.
  std::vector<std::string> overrides{};  // Of the model's job, as for Job::Set.
};

// Runs a model file on raw, unscaled rows. Calls from several threads take turns.
class Predictor {
 public:
  explicit Predictor(const std::filesystem::path& model, const PredictOptions& options = {});
  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  // Takes any number of rows, of any element type, along axis 0. Returns as many rows of fp32, on
  // the CPU: probabilities after a softmax or sigmoid loss, else what feeds the loss.
  Blob Predict(const Blob& rows) const;
  // For a net with several input layers: one blob for each, in the job's order.
  Blob Predict(const std::vector<Blob>& inputs) const;
  // Takes a blob for each of input_names(), and gives one for each of output_names(). The other
  // methods give, and describe, only the first output.
  std::map<std::string, Blob> PredictNamed(const std::map<std::string, Blob>& inputs) const;
  // For a model of a table: rows of cells, written as in a CSV file, under these names in any
  // order.
  Blob PredictRows(const std::vector<std::string>& columns,
                   const std::vector<std::vector<std::string>>& rows) const;

  // The input layers and named arrays on which the outputs depend, in the job's order.
  std::vector<std::string> input_names() const;
  // The shape of one row of each input.
  std::vector<Shape> input_shapes() const;
  // The type to which each is converted: int32 if it holds `integers`, else dtype().
  std::vector<DType> input_dtypes() const;
  // The job's `output` list, or else the one layer that is predicted; and one row of each.
  std::vector<std::string> output_names() const;
  std::vector<Shape> output_shapes() const;
  // That of one row of the prediction.
  Shape output_shape() const;
  // The columns that a model of a table needs. Predict takes them in this order, if all are
  // numbers.
  std::vector<std::string> column_names() const;
  // The type to which rows are converted: fp32, or fp64 if the model was trained in it.
  DType dtype() const;
  // One name for each output column if the model is a classifier, else none.
  const std::vector<std::string>& class_names() const;
  // Whether those columns hold the logarithms of probabilities.
  bool gives_log_probabilities() const;
  // Whether each is a yes-or-no label of its own, after a sigmoid loss.
  bool gives_several_labels() const;
  // The model's own copy of the job that trained it.
  const Job& job() const;

 private:
  std::unique_ptr<ModelRunner> runner_;
};

}  // namespace lamina
