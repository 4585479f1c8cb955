#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/flags.h"
#include "cli/table_flags.h"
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
           "  lamina predict runs/sales/model.safetensors new.csv --id customer -o churn.csv\n"
           "  lamina predict runs/finetune/model.safetensors photos/ --id file";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("MODEL", model_, "A model or a checkpoint");
    arguments.Required(
        "INPUT", inputs_,
        "Raw rows: a table, an array for each input layer, or images or folders of them");
    arguments.Optional("-o,--output", "OUT", output_,
                       "A .npy file, or else CSV; the default is standard output");
    arguments.Optional("--layer", "NAME", layer_,
                       "Write this layer's output in place of the prediction");
    arguments.Optional("--id", "COLUMN", id_,
                       "Start each row of CSV with this column; for images, file");
    table_.Declare(arguments);
    flags_.Declare(arguments);
  }

  int Run() override {
    flags_.Apply();
    CheckOutput();
    const std::string device = flags_.OpenedDevice();
    ModelRunner model(model_, {device, layer_, flags_.overrides});
    const PredictRequest request{inputs_, id_, table_.Settings()};
    const int64_t rows =
        output_.ends_with(".npy") ? WriteArray(model, request) : WriteCsv(model, request);
    if (!ToStandardOutput()) Note("wrote {} to {}", Plural(rows, "row"), output_);
    if (flags_.json) {
      PrintJson({{"rows", rows}, {"output", output_}, {"device", device}});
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

  int64_t WriteArray(ModelRunner& model, const PredictRequest& request) const {
    if (!id_.empty()) Warn("--id has no effect on a .npy file");
    std::vector<Blob> parts;
    int64_t rows = 0;
    PredictFiles(model, request, [&](const Blob& part, const auto&) {
      rows += parts.emplace_back(part).shape()[0];
    });
    const Blob all(parts[0].shape().Row().Batched(rows));
    for (int64_t first = 0; const Blob& part : parts) {
      all.Rows(std::exchange(first, first + part.shape()[0]), part.shape()[0]).CopyFrom(part);
    }
    WriteNpy(output_, all);
    return rows;
  }

  int64_t WriteCsv(ModelRunner& model, const PredictRequest& request) const {
    std::optional<AtomicFile> file;
    if (!ToStandardOutput()) file.emplace(output_);
    PredictionsCsv csv(model, id_,
                       [&](std::string_view text) { file ? file->Write(text) : Print(text); });
    int64_t rows = 0;
    PredictFiles(model, request, [&](const Blob& part, const std::vector<std::string>& ids) {
      csv.Add(part, ids);
      rows += part.shape()[0];
    });
    if (file) file->Commit();
    return rows;
  }

  TableFlags table_;
  RunFlags flags_;
  std::string model_, output_, layer_, id_;
  std::vector<std::string> inputs_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<PredictCommand>("predict", {.summary = "Run a model on raw rows"});
}

}  // namespace lamina::cli
