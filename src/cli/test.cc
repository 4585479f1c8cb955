#include "cli/flags.h"
#include "cli/table_flags.h"
#include "fit/evaluation.h"
#include "report/scores_json.h"

namespace lamina::cli {
namespace {

class TestCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina test runs/mlp/model.safetensors\n"
           "  lamina test runs/mlp/model.safetensors images.npy --labels labels.npy --json";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("MODEL", model_, "A model or a checkpoint");
    arguments.Optional("DATA", "", data_, "Raw rows; the default is the job's test data");
    arguments.Optional("--labels", "FILE", labels_, "Their labels");
    table_.Declare(arguments);
    flags_.Declare(arguments);
  }

  int Run() override {
    flags_.Apply();
    const std::string device = flags_.OpenedDevice();
    const Evaluation evaluation =
        Evaluate(model_, {device, data_, labels_, flags_.overrides}, table_.Settings(), false);
    Json json = ToJson(evaluation.scores);
    json["device"] = device;
    json.update(DetailsJson(evaluation));
    flags_.json ? PrintJson(json) : Print(ToText(evaluation));
    return 0;
  }

 private:
  RunFlags flags_;
  TableFlags table_;
  std::string model_, data_, labels_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<TestCommand>("test", {.summary = "Score a model on labelled data"});
}

}  // namespace lamina::cli
