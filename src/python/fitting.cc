// `fit`, whose keywords are the command's flags.
#include <fmt/ranges.h>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/fit_flags.h"
#include "fit/fine_tune.h"
#include "interop/huggingface/import.h"
#include "python/call.h"
#include "python/models.h"

namespace lamina::python {
namespace {

using Keywords = std::map<std::string, std::vector<std::string>>;

// Fills each argument as it is declared. --test-share takes the keyword test_share.
class KeywordArguments : public cli::Arguments {
 public:
  KeywordArguments(std::string positional, Keywords keywords)
      : positional_(std::move(positional)), left_(std::move(keywords)) {}

  void Required(const std::string&, std::string& value, const std::string&) override {
    value = positional_;
  }
  void Required(const std::string&, std::vector<std::string>& values, const std::string&) override {
    values = {positional_};
  }
  void Optional(const std::string& name, const std::string&, std::string& value,
                const std::string&) override {
    if (const auto given = Take(name)) value = fmt::to_string(fmt::join(*given, ","));
  }
  void Repeated(const std::string& name, const std::string&, std::vector<std::string>& values,
                const std::string&) override {
    if (const auto given = Take(name)) values = *given;
  }
  void Flag(const std::string& name, bool& value, const std::string&) override {
    std::string word = "no";
    if (name != "--json") Optional(name, "", word, "");
    value = cli::IsFirstChoice(name.c_str(), word, "yes", "no");
  }

  void RefuseLeftovers() const {
    if (left_.empty()) return;
    const std::string& keyword = left_.begin()->first;
    throw nb::type_error(
        fmt::format("fit has no keyword {}{}", keyword, Suggest(keyword, known_)).c_str());
  }

 private:
  std::optional<std::vector<std::string>> Take(const std::string& flag) {
    std::string& keyword = known_.emplace_back(flag.substr(2));
    std::ranges::replace(keyword, '-', '_');
    const auto given = left_.extract(keyword);
    return given ? std::optional(given.mapped()) : std::nullopt;
  }

  std::string positional_;
  Keywords left_;
  std::vector<std::string> known_;
};

Imported ImportToFineTune(const std::string& source, const std::filesystem::path& folder,
                          const ImportOptions& options) {
  if (source.ends_with(".onnx"))
    Fail("{}: only the command `lamina fit` can start from an ONNX file", source);
  return huggingface::Import(source, folder, options);
}

// Returns the model, its report, and its scores. Without the keyword `workspace`, a model
// is fine-tuned in the folder that `scratch` makes, and a search stays in memory.
nb::tuple Fit(const std::string& path, const Keywords& keywords, nb::handle scratch,
              nb::handle display) {
  cli::FitFlags flags;
  KeywordArguments arguments(path, keywords);
  flags.Declare(arguments);
  arguments.RefuseLeftovers();
  fit::FitRequest request;
  Call(display).Run("cpu", [&] { request = flags.Apply(); });
  if (!keywords.contains("workspace")) {
    request.in_memory = request.from.empty();
    if (!request.in_memory) request.workspace = nb::cast<std::string>(scratch());
  }

  fit::FitResult result;
  std::unique_ptr<Model> model;
  Call(display).Run(request.device, [&] {
    const auto no_stop = [] { return static_cast<const std::atomic<bool>*>(nullptr); };
    result = request.from.empty() ? fit::Fit(request, no_stop)
                                  : fit::FineTune(request, ImportToFineTune, no_stop);
    if (!result.model) {
      result.model = ReadModel(result.run.model);
      result.report = ReadText(result.run.workspace / "report.html", INT32_MAX);
    }
    if (result.evaluation) Note("\n{}", ToText(*result.evaluation));
    model = std::make_unique<Model>(std::move(*result.model), PredictOptions());
  });
  return nb::make_tuple(std::move(model), ToStr(result.report), ScoresOf(result.run));
}

}  // namespace

void BindFit(nb::module_& module) {
  using nb::arg;
  module.def("fit", Fit, arg(), arg(), arg(), arg().none());
}

}  // namespace lamina::python
