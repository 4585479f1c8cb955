#include "sweep/sweep.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/log.h"
#include "cli/rank_flags.h"
#include "cli/signals.h"
#include "sweep/results_text.h"

namespace lamina::cli {
namespace {

class SweepCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina sweep conf/mlp.conf --vary updater.learning_rate.base_lr=0.001,0.01 --seeds "
           "3\n"
           "  lamina sweep conf/mlp.conf --trials 27 --halving 3 \\\n"
           "      --vary updater.learning_rate.base_lr=log:1e-4..1e-1 \\\n"
           "      --vary layer.fc1.innerproduct_conf.num_output=64..512\n"
           "  lamina sweep conf/mlp.conf --folds 5 --device gpu:0,1";
  }

  void Declare(Arguments& arguments) override {
    arguments.Repeated("--vary", "FIELD=VALUES", variables_,
                       "Values between commas, or with --trials, LOW..HIGH or log:LOW..HIGH");
    arguments.Optional("--trials", "N", draws_, "Draw N settings at random, in place of the grid");
    arguments.Optional("--seeds", "N", seeds_, "Train each setting with N seeds");
    arguments.Optional("--folds", "K", folds_, "Score each setting by K-fold cross-validation");
    arguments.Optional("--halving", "N", halving_,
                       "Successive halving: go on with the best 1/N of the settings in each round");
    arguments.Optional("--metric", "SCORE", metric_,
                       "The validation score to rank by; the default is loss");
    arguments.Flag("--resume", resume_, "Keep the trials that the workspace has already");
    flags_.rank_help =
        "Processes that divide the trials; the default is one, or one for each GPU named";
    flags_.Declare(arguments);
  }

  int Run() override {
    const sweep::Request request = RequestOfFlags();
    return flags_.Run([&](const Job&, Ranks& ranks) {
      const sweep::Result result = sweep::Sweep(
          request,
          {.device = flags_.device, .resume = resume_, .stop = StopOnSignals(), .ranks = &ranks});
      if (ranks.leads()) flags_.json ? PrintJson(ToJson(result)) : Print(ToText(result));
      if (ranks.Any(result.stopped)) {
        Note("stopped; the same command with --resume goes on from here");
        return 128 + static_cast<int>(ranks.Max(StopSignal(), Ranks::Timeout::kLong));
      }
      if (!result.ranking[0].succeeded())
        FailRun(
            "a trial of every setting diverged, so there is no model; try lower learning rates");
      return 0;
    });
  }

 private:
  sweep::Request RequestOfFlags() const {
    const auto count = [](const char* flag, const std::string& text, uint64_t least,
                          uint64_t most) {
      return text.empty() ? 1 : static_cast<int>(WholeNumber(flag, text, least, most));
    };
    sweep::Request request{.load =
                               [this](const std::vector<std::string>& overrides) {
                                 JobFlags flags = static_cast<const JobFlags&>(flags_);
                                 flags.overrides.insert(flags.overrides.end(), overrides.begin(),
                                                        overrides.end());
                                 return flags.Load();
                               },
                           .seeds = count("--seeds", seeds_, 1, 10'000),
                           .folds = count("--folds", folds_, 2, 1000),
                           .halving = count("--halving", halving_, 2, 100),
                           .metric = metric_};
    if (!draws_.empty()) request.draws = count("--trials", draws_, 1, sweep::kMostSettings);
    for (const std::string& text : variables_)
      request.variables.push_back(sweep::Variable::Parse(text));
    return request;
  }

  RankFlags flags_;
  std::vector<std::string> variables_;
  std::string draws_, seeds_, folds_, halving_;
  std::string metric_ = "loss";
  bool resume_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<SweepCommand>(
      "sweep",
      {.summary = "Search a job's hyperparameters, over seeds and cross-validation folds"});
}

}  // namespace lamina::cli
