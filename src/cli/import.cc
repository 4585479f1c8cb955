#include "interop/huggingface/import.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/flags.h"

namespace lamina::cli {
namespace {

class ImportCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina import distilbert/distilgpt2 -o gpt2\n"
           "  lamina import google-bert/bert-base-uncased -o bert --classes 5\n"
           "  lamina import ./my-model -o imported";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required(
        "SOURCE", source_,
        "A Hugging Face model's folder, or its name on the hub, as OWNER/MODEL[@REVISION]");
    arguments.Optional("-o,--output", "DIR", folder_,
                       "The folder for the model and the job that fine-tunes it");
    arguments.Optional(
        "--classes", "N", classes_,
        "Let the job train a classifier of this many classes, or with 1 a regression");
    arguments.Optional("--length", "N", length_,
                       "The most tokens in a row, for the model and the job");
    arguments.Repeated(
        "--ignore-setting", "NAME", ignored_,
        "A setting of the model that would be refused, and that you know has no effect");
    arguments.Flag("--json", json_, "Print the result as JSON");
  }

  int Run() override {
    constexpr uint64_t kMost = 1 << 24;
    if (folder_.empty()) Fail("import needs -o DIR, the folder to write");
    if (std::error_code missing;
        source_.ends_with(".onnx") && !std::filesystem::is_directory(source_, missing))
      Fail("{}: this version imports Hugging Face models, and no ONNX files", source_);
    huggingface::ImportOptions options{.ignored = ignored_};
    if (!length_.empty()) options.length = WholeNumber("--length", length_, 2, kMost);
    if (!classes_.empty()) options.classes = WholeNumber("--classes", classes_, 1, kMost);
    const huggingface::Imported imported = huggingface::Import(source_, folder_, options);
    Note("imported a {} of {}", imported.architecture, Plural(imported.params, "param"));
    if (json_) {
      PrintJson({{"model", imported.model.string()},
                 {"job", imported.job.string()},
                 {"architecture", imported.architecture},
                 {"params", imported.params}});
    } else {
      Print(fmt::format("model  {}\njob    {}\n", imported.model.string(), imported.job.string()));
    }
    return 0;
  }

 private:
  std::string source_, folder_, classes_, length_;
  std::vector<std::string> ignored_;
  bool json_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<ImportCommand>(
      "import", {.summary = "Convert a Hugging Face model, and write a job that fine-tunes it"});
}

}  // namespace lamina::cli
