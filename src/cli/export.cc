// `lamina export`. It is part of the program, and not of the library, which so needs no ONNX.
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/flags.h"
#include "cli/output_flags.h"
#include "interop/onnx/export_model.h"

namespace lamina::exporting {
namespace {

class ExportCommand : public cli::Command {
 public:
  std::string Examples() const override {
    return "  lamina export runs/mlp/model.safetensors -o mlp.onnx\n"
           "  lamina export runs/autoencoder/model.safetensors --layer code -o encoder.onnx";
  }

  void Declare(cli::Arguments& arguments) override {
    arguments.Required("MODEL", model_, "A model or a checkpoint");
    arguments.Optional("-o,--output", "FILE", output_, "The .onnx file to write");
    outputs_.Declare(arguments);
    flags_.Declare(arguments);
  }

  int Run() override {
    flags_.Apply();
    std::error_code missing;
    if (output_.empty()) Fail("export needs -o FILE.onnx");
    if (std::filesystem::equivalent(model_, output_, missing))
      Fail("-o would overwrite {}", model_);
    flags_.overrides.emplace_back("disable_pass=fuse,libraries");
    const ModelRunner model(model_, {"cpu", outputs_.layer, flags_.overrides}, outputs_.heads());
    outputs_.Describe(model, model.outputs().size());
    const std::string bytes = ExportModel(model);
    WriteFile(output_, bytes);
    Note("wrote {} to {}", FormatBytes(std::ssize(bytes)), output_);
    if (flags_.json) cli::PrintJson({{"output", output_}, {"bytes", bytes.size()}});
    return 0;
  }

 private:
  cli::RunFlags flags_;
  cli::OutputFlags outputs_;
  std::string model_, output_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<ExportCommand>("export", {.summary = "Write a model as ONNX"});
}

}  // namespace lamina::exporting
