#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cli/flags.h"
#include "core/fail.h"
#include "core/log.h"
#include "core/text.h"
#include "data/array_file.h"
#include "model/input_files.h"
#include "report/predictions_csv.h"

namespace lamina::cli {
namespace {

class PredictCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina predict runs/mlp/model.safetensors images.npy\n"
           "  lamina predict runs/mlp/model.safetensors images.npy -o probabilities.npy\n"
           "  lamina predict runs/mlp/model.safetensors images.npy --layer relu2 -o features.npy\n"
           "  lamina predict runs/finetune/model.safetensors photos/ --id file";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("MODEL", model_, "A model or a checkpoint");
    arguments.Required(
        "INPUT", inputs_,
        "Raw rows, as an IDX or .npy file for each input layer; or images, or folders of them");
    arguments.Optional("-o,--output", "OUT", output_,
                       "A .npy file, or else CSV; the default is standard output");
    arguments.Optional("--layer", "NAME", layer_,
                       "Write this layer's output in place of the prediction");
    arguments.Optional("--id", "COLUMN", id_, "Start each row of CSV with this: for images, file");
    flags_.Declare(arguments);
  }

  int Run() override {
    flags_.Apply();
    CheckOutput();
    const std::string device = flags_.OpenedDevice();
    const Predictor predictor(model_, {device, layer_, flags_.overrides});
    auto [predictions, images] = PredictFiles(predictor, inputs_);
    if (!id_.empty() && (id_ != "file" || images.empty()))
      Fail("--id is \"{}\", and the only id is \"file\", which images have", id_);
    if (id_.empty() && images.size() > 1)
      Note("the rows are in the order of the images' paths; --id file adds those");
    Write(predictor, predictions, id_.empty() ? IdColumn() : IdColumn{id_, std::move(images)});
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

  void Write(const Predictor& predictor, const Blob& predictions, const IdColumn& ids) const {
    if (ToStandardOutput()) return WritePredictionsCsv(predictor, predictions, ids, Print);
    if (output_.ends_with(".npy")) {
      WriteNpy(output_, predictions);
    } else {
      AtomicFile file(output_);
      WritePredictionsCsv(predictor, predictions, ids,
                          [&](std::string_view text) { file.Write(text); });
      file.Commit();
    }
    Note("wrote {} to {}", Plural(predictions.shape()[0], "row"), output_);
  }

  RunFlags flags_;
  std::string model_, output_, layer_, id_;
  std::vector<std::string> inputs_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<PredictCommand>("predict", {.summary = "Run a model on raw rows"});
}

}  // namespace lamina::cli
