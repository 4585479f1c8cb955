#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/model_file.h"
#include "net/neural_net.h"

namespace lamina {

// A model file on its way to running on a device. It holds no training state.
class LoadedNet {
 public:
  LoadedNet(const std::filesystem::path& path, const std::string& device,
            const std::vector<std::string>& overrides);

  const Job& job() const { return file_.job; }
  DType dtype() const { return params_.dtype(); }

  // Plans `spec`, and fills in its params.
  NeuralNet& Plan(NetSpec spec, std::vector<DataSpec> inputs, std::optional<Link> result);
  // Binds it to data on the CPU, which is copied to the device or read in place.
  void Bind(const std::vector<Dataset>& data);

 private:
  std::filesystem::path path_;
  ModelFile file_;
  PlanOptions options_;
  ParamStore params_;
  std::optional<NeuralNet> net_;
  bool data_fits_ = true;
};

}  // namespace lamina
