#include <atomic>
#include <csignal>
#include <ctime>

#include "cli/flags.h"
#include "core/log.h"
#include "core/machine.h"
#include "core/text.h"
#include "job/net_spec.h"
#include "report/progress.h"
#include "report/scores_json.h"

namespace lamina::cli {
namespace {

std::atomic<bool> stop_asked = false;
std::atomic<int> stop_signal = 0;

// A signal asks for a checkpoint and an exit. `timeout` and schedulers send several at once, so
// only one that comes seconds after the first has its usual effect.
void OnSignal(int signal) {
  static std::atomic<time_t> first = 0;
  if (!stop_asked) {
    first = time(nullptr);
    stop_signal = signal;
    stop_asked = true;
  } else if (time(nullptr) > first + 1) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

void StopOnSignals() {
  struct sigaction action {};
  action.sa_handler = OnSignal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

Json ToJson(const TrainResult& result) {
  // The headline is the last phase that ran: test, else validation, else training.
  Json json = result.scores.empty() ? Json::object() : ToJson(result.scores.rbegin()->second);
  json.update({{"step", result.step},
               {"step_us", result.step_us},
               {"device", result.device},
               {"params", result.params},
               {"peak_rss_bytes", PeakResidentBytes()},
               {"workspace", result.workspace.string()}});
  if (!result.model.empty()) json["model"] = result.model.string();
  if (result.best_step) json["best_step"] = *result.best_step;
  for (const auto& [phase, scores] : result.scores)
    json[std::string(NameOf(phase))] = ToJson(scores);
  return json;
}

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
           "  lamina train conf/mlp.conf --resume";
  }

  void Declare(Arguments& arguments) override {
    flags_.Declare(arguments);
    arguments.Flag("--resume", resume_, "Go on from the newest checkpoint, if there is one");
  }

  int Run() override {
    const Job job = flags_.Load();
    StopOnSignals();
    const TrainResult result =
        Train(job, {.device = flags_.device, .resume = resume_, .stop = &stop_asked});
    flags_.json ? PrintJson(ToJson(result)) : Print(ToText(result));
    if (!result.model.empty()) return 0;
    Note("stopped at step {}, with a checkpoint; --resume goes on from there",
         FormatCount(result.step));
    return 128 + stop_signal;
  }

 private:
  JobFlags flags_;
  bool resume_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<TrainCommand>("train", {.summary = "Train a job, test it, and write its workspace"});
}

}  // namespace lamina::cli
