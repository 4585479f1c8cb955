#include "cli/rank_flags.h"

#include "base/fail.h"
#include "cli/launch.h"
#include "cli/signals.h"
#include "runtime/launcher_link.h"
#include "train/choose_device.h"

namespace lamina::cli {
namespace {

// 0 if the flag is not given.
int CountIn(const std::string& flag) {
  return flag.empty() ? 0 : static_cast<int>(WholeNumber("--ranks", flag, 1, 1024));
}

}  // namespace

void RankFlags::Declare(Arguments& arguments) {
  JobFlags::Declare(arguments);
  arguments.Optional("--ranks", "N", ranks, rank_help);
}

int RankFlags::Wanted(const Job& job) const {
  return ranks.empty() ? RanksForGpus(job, device) : CountIn(ranks);
}

int RankFlags::Run(const std::function<int(Job, Ranks&)>& work) const {
  const int launched = Ranks::Launched();
  if (launched < 2 || CountIn(ranks) == 1) {
    Job job = Load();
    const int wanted = Wanted(job);
    return wanted > 1 ? Launch(wanted) : work(std::move(job), Ranks::Alone());
  }
  StopOnSignals();
  Ranks& joined = Ranks::Join();
  try {
    ConnectToLauncher();
    if (!ranks.empty() && CountIn(ranks) != launched)
      Fail("--ranks is {}, and the launcher started {}; leave it out", ranks, launched);
    const int status = work(Load(), joined);
    joined.Finish();
    TellLauncherOfEnd(status);
    return status;
  } catch (const std::exception& error) {
    const Failure failure = FailureOf(error);
    joined.Leave(failure.message, failure.status);
    throw;
  }
}

}  // namespace lamina::cli
