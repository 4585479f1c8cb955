#include "base/fail.h"
#include "cli/flags.h"
#include "cli/table_flags.h"
#include "fit/evaluation.h"
#include "model/held_out_scores.h"
#include "model/named_files.h"
#include "report/scores_json.h"

namespace lamina::cli {
namespace {

// Adds those of the form NAME=FILE to `named`, and returns the others.
std::vector<std::string> SortFiles(const std::vector<std::string>& arguments,
                                   std::map<std::string, std::filesystem::path>& named) {
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    if (argument.empty()) Fail("a file's name is empty");
    if (const auto file = SplitNamedFile(argument)) {
      if (!named.insert(*file).second) Fail("input \"{}\" is given twice", file->first);
    } else {
      unnamed.push_back(argument);
    }
  }
  return unnamed;
}

class TestCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina test runs/mlp/model.safetensors\n"
           "  lamina test runs/mlp/model.safetensors images.npy --labels labels.npy --json\n"
           "  lamina test runs/pairs/model.safetensors left=a.npy right=b.npy --labels same.npy";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("MODEL", model_, "A model or a checkpoint");
    arguments.Repeated(
        "DATA", "", data_,
        "Raw rows, or NAME=FILE for each of several inputs; the default is the job's test data");
    arguments.Repeated("--labels", "FILE", labels_,
                       "Their labels, or NAME=FILE for each of several inputs");
    table_.Declare(arguments);
    flags_.Declare(arguments);
  }

  int Run() override {
    flags_.Apply();
    const std::string device = flags_.OpenedDevice();
    NamedFiles named;
    const std::vector<std::string> data = SortFiles(data_, named.data);
    const std::vector<std::string> labels = SortFiles(labels_, named.labels);
    if (data.size() > 1)
      Fail("there are several files of data; say which input each is for, as NAME=FILE");
    WarnOfIgnoredValues("--labels", labels);
    const TestOptions options{device, data.empty() ? "" : data[0],
                              labels.empty() ? "" : labels.back(), flags_.overrides};
    if (const auto recorded = data_.empty()
                                  ? HeldOutScoresForTest(ReadModel(model_), flags_.overrides)
                                  : std::nullopt) {
      Json details = Json::parse(recorded->details, nullptr, false);
      if (!details.is_object()) Fail("{}: its recorded scores cannot be read", model_);
      details["recorded"] = true;
      return Show(recorded->scores, device, details,
                  "The held-out scores that fit recorded:\n" + recorded->text);
    }
    const fit::Evaluation evaluation = named.data.empty() && named.labels.empty()
                                           ? fit::Evaluate(model_, options, table_.Settings())
                                           : fit::Evaluation{TestNamed(model_, named, options)};
    return Show(evaluation.scores, device, DetailsJson(evaluation), ToText(evaluation));
  }

 private:
  int Show(const Scores& scores, const std::string& device, const Json& details,
           const std::string& text) const {
    Json json = ToJson(scores);
    json["device"] = device;
    json.update(details);
    flags_.json ? PrintJson(json) : Print(text);
    return 0;
  }

  RunFlags flags_;
  TableFlags table_;
  std::string model_;
  std::vector<std::string> data_, labels_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<TestCommand>("test", {.summary = "Score a model on labelled data"});
}

}  // namespace lamina::cli
