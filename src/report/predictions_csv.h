#pragma once

#include <functional>
#include <string_view>

#include "model/model_runner.h"

namespace lamina {

// A header and then a line for each row. A classifier's columns are `prediction,p_<class>,...`;
// another model's are `prediction`, or `prediction_0,...`. An id, if it has a name, comes first.
class PredictionsCsv {
 public:
  using Write = std::function<void(std::string_view)>;

  PredictionsCsv(const ModelRunner::Output& output, std::string id_name, Write write)
      : output_(&output), id_name_(std::move(id_name)), write_(std::move(write)) {}
  void Add(const Blob& predictions, const std::vector<std::string>& ids);

 private:
  const ModelRunner::Output* output_;
  std::string id_name_;
  Write write_;
  bool started_ = false;
};

}  // namespace lamina
