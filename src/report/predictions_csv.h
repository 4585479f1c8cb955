#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "model/table_rows.h"

namespace lamina {

// A header and then a line for each row. A classifier's columns are `prediction,p_<class>,...`;
// another model's are `prediction`, or `prediction_0,...`. Quantiles are `q0.05,...`. The ids come
// first. If there are several outputs, the name of each column ends in its output's suffix.
class PredictionsCsv {
 public:
  using Write = std::function<void(std::string_view)>;

  PredictionsCsv(std::span<const ModelRunner::Output> outputs, std::vector<std::string> id_names,
                 Write write)
      : outputs_(outputs), id_names_(std::move(id_names)), write_(std::move(write)) {}
  // Of the columns that follow the ids.
  static std::vector<std::string> NamesOf(std::span<const ModelRunner::Output> outputs);
  // Takes a blob for each output.
  void Add(std::span<const Blob> predictions, const IdColumns& ids);

 private:
  std::string Header(std::span<const Blob> predictions) const;

  std::span<const ModelRunner::Output> outputs_;
  std::vector<std::string> id_names_;
  Write write_;
  bool started_ = false;
};

}  // namespace lamina
