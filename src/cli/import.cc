#include "cli/import.h"

#include <nlohmann/json.hpp>
#include <ranges>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/flags.h"
#include "interop/huggingface/import.h"
#include "interop/onnx/import_model.h"

namespace lamina::cli {
namespace {

Shape ShapeIn(const std::string& text) {
  std::vector<int64_t> dims;
  for (const auto part : std::views::split(text, ','))
    dims.push_back(
        WholeNumber("a size in --shape", std::string(part.begin(), part.end()), 1, INT32_MAX));
  return Shape(dims);
}

class ImportCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina import distilbert/distilgpt2 -o gpt2\n"
           "  lamina import google-bert/bert-base-uncased -o bert --classes 5\n"
           "  lamina import timm/resnet50.a1_in1k -o resnet --classes 10\n"
           "  lamina import net.onnx -o imported --shape 3,224,224";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("SOURCE", source_,
                       "An .onnx file, a Hugging Face model's folder, or its name on the hub, as "
                       "OWNER/MODEL[@REVISION]");
    arguments.Optional("-o,--output", "DIR", folder_,
                       "The folder for the model and the job that fine-tunes it");
    arguments.Optional(
        "--classes", "N", classes_,
        "Let the job train a classifier of this many classes, or with 1 a regression");
    arguments.Optional("--length", "N", length_,
                       "The most tokens in a row, for the model and the job");
    arguments.Repeated(
        "--shape", "N,N,...", shapes_,
        "The shape of a row, where an ONNX file leaves it free; once, or for each input");
    arguments.Repeated(
        "--ignore-setting", "NAME", ignored_,
        "A setting of the model that would be refused, and that you know has no effect");
    arguments.Flag("--json", json_, "Print the result as JSON");
  }

  int Run() override {
    constexpr uint64_t kMost = 1 << 24;
    if (folder_.empty()) Fail("import needs -o DIR, the folder to write");
    ImportOptions options{.ignored = ignored_};
    for (const std::string& shape : shapes_) options.shapes.push_back(ShapeIn(shape));
    if (!length_.empty()) options.length = WholeNumber("--length", length_, 2, kMost);
    if (!classes_.empty()) options.classes = WholeNumber("--classes", classes_, 1, kMost);
    const Imported imported = ImportModel(source_, folder_, options);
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
  std::vector<std::string> ignored_, shapes_;
  bool json_ = false;
};

}  // namespace

Imported ImportModel(const std::string& source, const std::filesystem::path& folder,
                     const ImportOptions& options) {
  std::error_code missing;
  if (source.ends_with(".onnx") && !std::filesystem::is_directory(source, missing))
    return importing::ImportOnnx(source, folder, options);
  return huggingface::Import(source, folder, options);
}

LAMINA_REGISTER(registry) {
  registry.Add<ImportCommand>(
      "import",
      {.summary = "Convert an ONNX or a Hugging Face model, and write a job that fine-tunes it"});
}

}  // namespace lamina::cli
