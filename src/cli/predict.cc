#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/flags.h"
#include "cli/output_flags.h"
#include "cli/table_flags.h"
#include "data/array_file.h"
#include "model/input_files.h"
#include "model/named_files.h"
#include "model/predict_masks.h"
#include "report/predictions_csv.h"

namespace lamina::cli {
namespace {

constexpr std::string_view kOutputPlaceholder = "{output}";

// Where some of the model's outputs go: a .npy file, a CSV file, or CSV on standard output.
class OutputWriter {
 public:
  OutputWriter(std::span<const ModelRunner::Output> outputs, std::string path,
               const std::vector<std::string>& ids)
      : path_(std::move(path)), csv_(outputs, ids, [this](std::string_view text) {
          file_ ? file_->Write(text) : Print(text);
        }) {
    if (is_array() && outputs.size() > 1)
      Fail("a .npy file holds one output; for a file of each, put {} in its name",
           kOutputPlaceholder);
    if (!path_.empty() && !is_array()) file_.emplace(path_);
    for (const char* ending : {".npz", ".parquet", ".xlsx", ".json", ".jsonl", ".gz"}) {
      if (path_.ends_with(ending))
        Warn("{} gets CSV text despite its name, since predict writes only CSV and .npy", path_);
    }
    if (is_array() && !ids.empty()) Warn("--id has no effect on a .npy file");
  }

  const std::string& path() const { return path_; }
  int64_t rows() const { return rows_; }

  void Add(std::span<const Blob> parts, const IdColumns& ids) {
    is_array() ? parts_.push_back(parts[0]) : csv_.Add(parts, ids);
    rows_ += parts[0].shape()[0];
  }

  void Finish() {
    if (file_) file_->Commit();
    if (!is_array()) return;
    const Blob all(parts_[0].shape().Row().Batched(rows_));
    for (int64_t first = 0; const Blob& part : parts_)
      all.Rows(std::exchange(first, first + part.shape()[0]), part.shape()[0]).CopyFrom(part);
    WriteNpy(path_, all);
  }

 private:
  bool is_array() const { return path_.ends_with(".npy"); }

  std::string path_;  // Empty for standard output.
  std::optional<AtomicFile> file_;
  PredictionsCsv csv_;
  std::vector<Blob> parts_;
  int64_t rows_ = 0;
};

class PredictCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina predict runs/mlp/model.safetensors images.npy\n"
           "  lamina predict runs/mlp/model.safetensors images.npy -o probabilities.npy\n"
           "  lamina predict runs/mlp/model.safetensors images.npy --layer relu2 -o features.npy\n"
           "  lamina predict runs/sales/model.safetensors new.csv --id customer -o churn.csv\n"
           "  lamina predict runs/spam/model.safetensors messages.txt -o spam.csv\n"
           "  lamina predict runs/finetune/model.safetensors photos/ --id file\n"
           "  lamina predict runs/unet/model.safetensors photos/ --masks masks/\n"
           "  lamina predict runs/pairs/model.safetensors left=a.npy right=b.npy -o '{output}.npy'";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("MODEL", model_, "A model or a checkpoint");
    arguments.Required("INPUT", inputs_,
                       "Raw rows: a table, a text on each line, images or folders of them, or an "
                       "array for each input, "
                       "in order or as NAME=FILE");
    arguments.Optional("-o,--output", "OUT", output_,
                       "A .npy file, or else CSV; the default is standard output. With {output} in "
                       "it, a file for each of the model's outputs");
    arguments.Optional("--masks", "DIR", masks_,
                       "For a model with classes at each pixel: write a PNG mask for each image");
    outputs_.Declare(arguments);
    arguments.Repeated("--id", "COLUMN", ids_,
                       "Start each row of CSV with this column; for images, file");
    table_.Declare(arguments);
    flags_.Declare(arguments);
  }

  int Run() override {
    flags_.Apply();
    if (output_ == "-") output_.clear();
    if (!masks_.empty() && (!output_.empty() || !ids_.empty()))
      Fail("--masks writes a file for each image, so it takes neither -o nor --id");
    if (flags_.json && output_.empty() && masks_.empty())
      Fail("--json needs -o, since both would go to standard output");
    const std::string device = flags_.OpenedDevice();
    const bool file_each = output_.find(kOutputPlaceholder) != std::string::npos;
    outputs_.all = outputs_.all || (file_each && outputs_.layer.empty());
    ModelRunner model(model_, {device, outputs_.layer, flags_.overrides}, outputs_.heads());
    if (!masks_.empty()) {
      const int64_t count = PredictMasks(model, inputs_, masks_);
      Note("wrote {} to {}", Plural(count, "mask"), masks_);
      if (flags_.json) PrintJson({{"rows", count}, {"output", masks_}, {"device", device}});
      return 0;
    }
    // An array holds one output, and CSV all that a table's job describes.
    const bool described = model.outputs()[0].meaning.has_layer() && !output_.ends_with(".npy");
    const size_t given = outputs_.all || described ? model.outputs().size() : 1;
    const size_t per_file = file_each ? 1 : given;
    std::deque<OutputWriter> writers;
    for (size_t i = 0; i < given; i += per_file) {
      const std::string path = PathFor(model.outputs()[i]);
      RefuseToOverwrite(path);
      writers.emplace_back(std::span(model.outputs()).subspan(i, per_file), path, ids_);
    }
    outputs_.Describe(model, given);
    PredictFiles(model, {inputs_, ids_, table_.Settings()},
                 [&](const std::vector<Blob>& outputs, const IdColumns& ids) {
                   for (size_t i = 0; i < writers.size(); ++i)
                     writers[i].Add(std::span(outputs).subspan(i, per_file), ids);
                 });
    Json json{{"rows", writers[0].rows()}, {"output", writers[0].path()}, {"device", device}};
    for (size_t i = 0; OutputWriter & writer : writers) {
      writer.Finish();
      if (!output_.empty()) Note("wrote {} to {}", Plural(writer.rows(), "row"), writer.path());
      if (writers.size() > 1) json["outputs"][model.outputs()[i++].name] = writer.path();
    }
    if (flags_.json) PrintJson(json);
    return 0;
  }

 private:
  std::string PathFor(const ModelRunner::Output& output) const {
    const size_t at = output_.find(kOutputPlaceholder);
    if (at == std::string::npos) return output_;
    // A name comes from the model file, which must not choose the folder.
    if (output.name.find('/') != std::string::npos || output.name == "..")
      Fail("the output \"{}\" cannot name a file; write it with --layer", output.name);
    return std::string(output_).replace(at, kOutputPlaceholder.size(), output.name);
  }

  void RefuseToOverwrite(const std::string& output) const {
    std::vector<std::string> read{model_};
    for (const std::string& argument : inputs_) {
      const auto named = SplitNamedFile(argument);
      read.push_back(FileOfArray(named ? named->second : argument));
    }
    for (const std::string& path : read) {
      std::error_code missing;
      if (std::filesystem::equivalent(path, output, missing)) Fail("-o would overwrite {}", path);
    }
  }

  TableFlags table_;
  RunFlags flags_;
  OutputFlags outputs_;
  std::string model_, output_, masks_;
  std::vector<std::string> inputs_, ids_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<PredictCommand>("predict", {.summary = "Run a model on raw rows"});
}

}  // namespace lamina::cli
