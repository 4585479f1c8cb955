// `lamina -conf JOB`: training and testing with SINGA's flags, and with its lines in the log.
#include "cli/singa.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/rank_flags.h"
#include "cli/signals.h"
#include "interop/singa/log.h"
#include "job/blocks.h"
#include "model/test_job.h"
#include "train/cadence.h"
#include "train/driver.h"
#include "train/result_json.h"

namespace lamina::cli {
namespace {

constexpr std::array kIdleFlags{"singa_conf", "singa_job", "host", "exec"};

class SingaCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina -conf examples/mnist/job.conf\n"
           "  lamina -conf examples/mnist/job.conf -resume --device cpu\n"
           "  lamina -conf examples/char-rnn/sample.conf -test";
  }

  void Declare(Arguments& arguments) override {
    flags_.Declare(arguments);
    arguments.Flag("--resume", resume_, "Go on from the newest checkpoint, Lamina's or SINGA's");
    arguments.Flag("--test", test_, "Run the test net alone, on the job's checkpoint_path");
    for (size_t i = 0; i < kIdleFlags.size(); ++i)
      arguments.Optional(std::string("--") + kIdleFlags[i], "X", idle_[i], "Has no effect");
  }

  int Run() override {
    if (resume_ && test_) Fail("-resume and -test cannot go together");
    flags_.trains = !test_;
    if (test_ && flags_.ranks.empty() && Ranks::Launched() < 2) flags_.ranks = "1";
    return flags_.Run([&](Job job, Ranks& ranks) { return RunRank(std::move(job), ranks); });
  }

 private:
  int RunRank(Job job, Ranks& ranks) const {
    for (size_t i = 0; i < kIdleFlags.size(); ++i) {
      if (!idle_[i].empty())
        Warn("-{} has no effect: Lamina has no ZooKeeper, and mpirun starts its processes",
             kIdleFlags[i]);
    }
    ExpandBlocks(job);
    const JobProto written = job.proto();
    const auto report = [&](Phase phase, int64_t step, const Scores& scores) {
      for (const std::string& line : SingaLines(written, phase, step, scores)) LogWithPrefix(line);
    };
    if (test_) {
      if (ranks.several()) Fail("-test runs in one process");
      const Scores scores = TestJob(job, flags_.device);
      report(Phase::kTest, written.step(), scores);
      if (flags_.json) PrintJson(ToJson(scores));
      return 0;
    }

    // SINGA reported after it had trained on the batch of that number.
    const Cadence shown{written.disp_freq(), written.disp_after()};
    if (shown.every > 0)
      job.proto().set_disp_after(std::min<int64_t>(shown.after, INT64_MAX - 1) + 1);
    const auto on_report = [&](Phase phase, int64_t step, const Scores& scores) {
      if (phase != Phase::kTrain) return report(phase, step, scores);
      if (shown.Due(step - 1)) report(phase, step - 1, scores);
    };
    const TrainResult result = TrainFromText(
        job, "",
        {.device = flags_.device, .resume = resume_, .stop = StopOnSignals(), .report = on_report},
        ranks);
    if (flags_.json && ranks.leads()) PrintJson(ToJson(result));
    if (!result.model.empty()) Note("the model is {}", result.model.string());
    return ExitStatus(result, ranks);
  }

  RankFlags flags_;
  bool resume_ = false;
  bool test_ = false;
  std::array<std::string, kIdleFlags.size()> idle_;
};

}  // namespace

std::vector<std::string> FromSingasForm(std::vector<std::string> arguments) {
  if (arguments.empty() || !arguments[0].starts_with('-')) return arguments;
  std::vector<std::string> ours{"singa"};
  bool has_job = false;
  for (const std::string& argument : arguments) {
    const size_t dashes = argument.starts_with("--") ? 2 : argument.starts_with('-') ? 1 : 0;
    const size_t equals = argument.find('=');
    const std::string name = dashes == 0 ? "" : argument.substr(dashes, equals - dashes);
    if (name == "conf") {
      has_job = true;
      if (equals != std::string::npos) ours.push_back(argument.substr(equals + 1));
    } else {
      const bool singas =
          name == "resume" || name == "test" || std::ranges::count(kIdleFlags, name) > 0;
      ours.push_back(singas ? "--" + argument.substr(dashes) : argument);
    }
  }
  return has_job ? ours : arguments;
}

LAMINA_REGISTER(registry) {
  registry.Add<SingaCommand>(
      "singa", {.summary = "Train or test with SINGA's log; also as lamina -conf JOB"});
}

}  // namespace lamina::cli
