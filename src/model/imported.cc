#include "model/imported.h"

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "model/prediction.h"
#include "net/neural_net.h"

namespace lamina {

std::map<std::string, Shape> PlanToPredict(const Job& job) {
  Prediction prediction = PredictionOf(job, "");
  PlanOptions options = OptionsFor(job, Cpu());
  options.results = prediction.results;
  options.setting.libraries = false;
  ParamStore params(DType::kFloat32, 0);
  std::vector<DataSpec> inputs = prediction.Batches(params.dtype());
  const NeuralNet planned(std::move(prediction.net), std::move(inputs), options, params);
  std::map<std::string, Shape> shapes;
  for (const Param& param : params.params()) shapes[param.name] = param.shape;
  return shapes;
}

void WriteBesideEarlier(const std::filesystem::path& path, const std::string& text) {
  std::error_code missing;
  if (std::filesystem::exists(path, missing) &&
      InputFile(path).Text(0, std::ssize(text) + 1) != text) {
    std::filesystem::path kept;
    for (int number = 1; kept.empty() || std::filesystem::exists(kept, missing); ++number)
      kept = fmt::format("{}.{}", path.string(), number);
    std::filesystem::rename(path, kept);
    Note("moved the earlier job to {}", kept.string());
  }
  WriteFile(path, text);
}

void WriteInto(const std::filesystem::path& folder, const std::function<void()>& write) {
  std::error_code error;
  const bool is_new = std::filesystem::create_directories(folder, error);
  if (error) Fail("cannot make the folder {}: {}", folder.string(), error.message());
  try {
    write();
  } catch (...) {
    if (is_new) std::filesystem::remove(folder, error);
    throw;
  }
}

}  // namespace lamina
