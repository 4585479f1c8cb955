
#include "base/log.h"
#include "base/machine.h"
#include "base/text.h"
#include "cli/rank_flags.h"
#include "cli/signals.h"
#include "job/net_spec.h"
#include "report/progress.h"
#include "train/driver.h"
#include "train/result_json.h"

namespace lamina::cli {
namespace {

std::string ToText(const TrainResult& result) {
  std::string text;
  for (const auto& [phase, scores] : result.scores) {
    text += fmt::format("{:5}  {}  ({})\n", NameOf(phase), FormatScores(scores),
                        Plural(scores.rows, "row"));
  }
  return result.model.empty() ? text : text + fmt::format("model  {}\n", result.model.string());
}

class TrainCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina train conf/mlp.conf\n"
           "  lamina train conf/mlp.conf --device cpu --set epochs=2 --workspace runs/quick\n"
           "  lamina train conf/mlp.conf --set layer.fc1.innerproduct_conf.num_output=512\n"
           "  lamina train conf/mlp.conf --resume\n"
           "  lamina train conf/resnet18.conf --device gpu:0,1";
  }

  void Declare(Arguments& arguments) override {
    flags_.Declare(arguments);
    arguments.Flag("--resume", resume_, "Go on from the newest checkpoint, if there is one");
  }

  int Run() override {
    return flags_.Run([&](const Job& job, Ranks& ranks) {
      const TrainResult result = TrainFromText(
          job, "", {.device = flags_.device, .resume = resume_, .stop = StopOnSignals()}, ranks);
      Json json = ToJson(result);
      json["ranks"] = ranks.size();
      if (ranks.leads()) flags_.json ? PrintJson(json) : Print(ToText(result));
      return ExitStatus(result, ranks);
    });
  }

 private:
  RankFlags flags_;
  bool resume_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<TrainCommand>("train", {.summary = "Train a job, test it, and write its workspace"});
}

}  // namespace lamina::cli
