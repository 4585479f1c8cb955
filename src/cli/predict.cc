#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cli/flags.h"
#include "core/fail.h"
#include "core/log.h"
#include "core/text.h"
#include "data/array_file.h"
#include "report/predictions_csv.h"

namespace lamina::cli {
namespace {

class PredictCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina predict runs/mlp/model.safetensors images.npy\n"
           "  lamina predict runs/mlp/model.safetensors images.npy -o probabilities.npy\n"
           "  lamina predict runs/mlp/model.safetensors images.npy --layer relu2 -o features.npy";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("MODEL", model_, "A model or a checkpoint");
    arguments.Required("INPUT", inputs_, "Raw rows, as IDX or .npy; one file for each input layer");
    arguments.Optional("-o,--output", "OUT", output_,
                       "A .npy file, or else CSV; the default is standard output");
    arguments.Optional("--layer", "NAME", layer_,
                       "Write this layer's output in place of the prediction");
    flags_.Declare(arguments);
  }

  int Run() override {
    flags_.Apply();
    CheckOutput();
    const std::string device = flags_.OpenedDevice();
    const Predictor predictor(model_, {device, layer_, flags_.overrides});
    std::vector<Blob> rows;
    for (const std::string& path : inputs_) {
      const ArrayFile file(path);
      rows.push_back(file.Read(file.holds_bytes() ? DType::kUInt8 : predictor.dtype()));
    }
    const Blob predictions =
        At(fmt::format("{}", fmt::join(inputs_, ", ")), [&] { return predictor.Predict(rows); });
    Write(predictor, predictions);
    if (flags_.json) {
      PrintJson({{"rows", predictions.shape()[0]}, {"output", output_}, {"device", device}});
    }
    return 0;
  }

 private:
  bool ToStandardOutput() const { return output_.empty() || output_ == "-"; }

  void CheckOutput() const {
    if (flags_.json && ToStandardOutput())
      Fail("--json needs -o, since both would go to standard output");
    std::vector<std::string> read = inputs_;
    read.push_back(model_);
    for (const std::string& path : read) {
      std::error_code missing;
      if (std::filesystem::equivalent(path, output_, missing)) Fail("-o would overwrite {}", path);
    }
  }

  void Write(const Predictor& predictor, const Blob& predictions) const {
    if (ToStandardOutput()) return WritePredictionsCsv(predictor, predictions, Print);
    if (output_.ends_with(".npy")) {
      WriteNpy(output_, predictions);
    } else {
      AtomicFile file(output_);
      WritePredictionsCsv(predictor, predictions, [&](std::string_view text) { file.Write(text); });
      file.Commit();
    }
    Note("wrote {} to {}", Plural(predictions.shape()[0], "row"), output_);
  }

  RunFlags flags_;
  std::string model_, output_, layer_;
  std::vector<std::string> inputs_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<PredictCommand>("predict", {.summary = "Run a model on raw rows"});
}

}  // namespace lamina::cli
