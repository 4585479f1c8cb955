#include "interop/huggingface/export.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/flags.h"
#include "cli/output_flags.h"
#include "cli/table_flags.h"
#include "interop/onnx/export_model.h"

namespace lamina::cli {
namespace {

class ExportCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina export runs/mlp/model.safetensors -o mlp.onnx\n"
           "  lamina export runs/autoencoder/model.safetensors --layer code -o encoder.onnx\n"
           "  lamina export runs/reviews/model.safetensors --format huggingface -o reviews-model";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("MODEL", model_, "A model or a checkpoint");
    arguments.Optional("-o,--output", "OUT", output_, "The .onnx file, or the folder, to write");
    arguments.Optional(
        "--format", "NAME", format_,
        "onnx (the default), or huggingface for a model that was imported from there");
    outputs_.Declare(arguments);
    flags_.Declare(arguments);
  }

  int Run() override {
    flags_.Apply();
    const int64_t bytes = IsFirstChoice("--format", format_, "onnx", "huggingface")
                              ? WriteOnnx()
                              : WriteHuggingFace();
    Note("wrote {} to {}", FormatBytes(bytes), output_);
    if (flags_.json) PrintJson({{"output", output_}, {"bytes", bytes}});
    return 0;
  }

 private:
  int64_t WriteOnnx() {
    std::error_code missing;
    if (output_.empty()) Fail("export needs -o FILE.onnx");
    if (std::filesystem::equivalent(model_, output_, missing))
      Fail("-o would overwrite {}", model_);
    flags_.overrides.emplace_back("disable_pass=fuse,libraries");
    const ModelRunner model(model_, {"cpu", outputs_.layer, flags_.overrides}, outputs_.heads());
    outputs_.Describe(model, model.outputs().size());
    const std::string bytes = exporting::ExportModel(model);
    WriteFile(output_, bytes);
    return std::ssize(bytes);
  }

  int64_t WriteHuggingFace() const {
    if (output_.empty()) Fail("export needs -o DIR, the folder to write");
    if (outputs_.all || !outputs_.layer.empty())
      Fail("a Hugging Face folder holds the whole model, so its outputs cannot be chosen");
    ModelFile model = ReadModel(model_);
    for (const std::string& assignment : flags_.overrides) model.job.Set(assignment);
    return At(model_, [&] { return huggingface::Export(std::move(model), output_); });
  }

  RunFlags flags_;
  OutputFlags outputs_;
  std::string model_, output_;
  std::string format_ = "onnx";
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<ExportCommand>("export",
                              {.summary = "Write a model as ONNX, or as a Hugging Face folder"});
}

}  // namespace lamina::cli
