// Whatever befalls one rank, all exit, one says why, and the last checkpoint resumes.
#include <csignal>
#include "base/stopwatch.h"
#include "data/array_file.h"
#include "mpi/support.h"

namespace lamina::test {
namespace {

const std::string kEndless = "--workspace run --set train_steps=1000000000 --set disp_freq=100 ";

class RankFaults : public RanksTest {
 protected:
  // Two ranks, of which the second has flags of its own.
  // Debian 13's mpirun crashes on its own syntax for two commands, so a shell chooses.
  Outcome Unlike(const std::string& flags) const {
    return Shell(fmt::format("{} -n 2 sh -c '[ $OMPI_COMM_WORLD_RANK = 1 ] || exec {}; exec {}'",
                             kMpirun, TrainCommand(""), TrainCommand(flags)));
  }

  // Runs `action` once a checkpoint exists. It has the process of each rank in a file, pid0 or
  // pid1, and mpirun's in $!.
  Outcome Strike(const std::string& action, const std::string& flags = "") const {
    return Shell(fmt::format(
        "{} -n 2 sh -c 'echo $$ >pid$OMPI_COMM_WORLD_RANK; exec {}' &\n{}; {}; wait $!", kMpirun,
        TrainCommand(kEndless + "--set checkpoint_freq=200 " + flags), kAwaitCheckpoint, action));
  }

  void ExpectToResume() const {
    const std::string end = fmt::format("--set train_steps={} ", LastCheckpoint("run") + 5);
    EXPECT_THAT(TrainIn("run", end + "--resume").err, HasSubstr("resuming from"));
  }

  static void ExpectOneError(const Outcome& outcome, int status) {
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_EQ(Occurrences(outcome.err, "error: "), 1) << outcome.err;
  }

  static constexpr const char* kAwaitCheckpoint =
      "until ls run/checkpoint/step[1-9]*.safetensors >/dev/null 2>&1; do kill -0 $! || exit; "
      "sleep 0.02; "
      "done";
};
LAMINA_ON_EACH_DEVICE(RankFaults);

TEST_P(RankFaults, OtherJobsOrDataRefuseToStart) {
  const Outcome job = Unlike("--set updater.learning_rate.base_lr=0.5");
  ExpectOneError(job, 2);
  EXPECT_THAT(job.err, Mentions("the job of rank 1 differs", "base_lr", "0.5"));

  WriteNpy("other_x.npy", RandomBlob({50, 6}, 9));
  const std::string other_path = "--set layer.data@train.store_conf.path=other_x.npy";
  const Outcome data = Unlike(other_path);
  ExpectOneError(data, 2);
  EXPECT_THAT(data.err, HasSubstr("the data of rank 1 differs"));

  fs::remove("other_x.npy");
  const Outcome missing = Unlike(other_path);
  ExpectOneError(missing, 2);
  EXPECT_THAT(missing.err, Mentions("rank 1 (on ", "other_x.npy"));
  EXPECT_FALSE(fs::exists("runs"));

  fs::copy_file("train_x.npy", "other_x.npy");
  EXPECT_EQ(Unlike(other_path).status, 0) << "the same data may lie elsewhere";
}

TEST_P(RankFaults, MistakesAreSaidOnce) {
  for (const auto& [flags, message] : std::map<std::string, std::string>{
           {"--ranks 3 --set layer.data@train.store_conf.batchsize=2", "too few rows for 3 ranks"},
           {"--set accumulation=9", "too few rows for an accumulation of 9"},
           {"--ranks 0", "--ranks"},
           {"--ranks 2 --set layer.fc1.innerproduct_conf.num_output=0", "num_output"}}) {
    const Outcome outcome = Shell(TrainCommand(flags));
    ExpectOneError(outcome, 2);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  const Outcome miscounted = Shell(kMpirun + "-n 2 " + TrainCommand("--ranks 3"));
  ExpectOneError(miscounted, 2);
  EXPECT_THAT(miscounted.err, HasSubstr("the launcher started 2"));
}

TEST_P(RankFaults, ADivergenceNamesItsStepAndLayer) {
  const Outcome outcome =
      Shell(TrainCommand("--ranks 2 --workspace run --set updater.type=kSGD --set "
                         "updater.learning_rate.base_lr=1e30"));
  ExpectOneError(outcome, 1);
  EXPECT_THAT(outcome.err, Mentions("step", "not finite", "layer \"", "on rank "));
  EXPECT_FALSE(fs::exists("run/model.safetensors"));
}

TEST_P(RankFaults, ARowThatOneRankCannotReadEndsAll) {
  fs::copy_file("train_x.npy", "own0.npy");
  fs::copy_file("train_x.npy", "own1.npy");
  const Outcome outcome = Strike("truncate -s 200 own1.npy",
                                 "--set layer.data.store_conf.stream=true --set "
                                 "layer.data@train.store_conf.path=own$OMPI_COMM_WORLD_RANK.npy");
  ExpectOneError(outcome, 1);
  EXPECT_THAT(outcome.err, Mentions("rank 1 (on ", "own1.npy"));
  ExpectToResume();
}

TEST_P(RankFaults, AKilledRankEndsTheOthers) {
  WriteToyData("train", 65, 1);
  const Outcome outcome = Strike("kill -9 $(cat pid1)");
  EXPECT_EQ(outcome.status, 128 + SIGKILL);
  EXPECT_EQ(Shell("grep -s State /proc/$(cat pid0)/status | grep -v zombie").out, "");
  ExpectToResume();
}

TEST_P(RankFaults, TheWatchdogNamesARankThatIsSilent) {
  // At a checkpoint the timeout is 30 times as long, so the rank stops after the only one.
  const std::string flags =
      "--set cluster.timeout_seconds=2 --set checkpoint_after=200 --set checkpoint_freq=1000000000";
  const std::string await_later_step =
      R"(until grep -q '"step":300,' run/metrics.jsonl; do kill -0 $! || exit; sleep 0.02; done)";
  for (const int rank : {1, 0}) {
    fs::remove_all("run");
    const Stopwatch watch;
    const Outcome outcome =
        Strike(fmt::format("{}; kill -STOP $(cat pid{})", await_later_step, rank), flags);
    ExpectOneError(outcome, 1);
    EXPECT_THAT(outcome.err, Mentions("waited 2 s", fmt::format("rank {} (on ", rank),
                                      "does not answer", "timeout_seconds"));
    EXPECT_LT(watch.seconds(), 40);
    ExpectToResume();
  }
}

TEST_P(RankFaults, TheWatchdogEndsALayerThatHangs) {
  WriteBytes("job.conf", ToyJobText(R"(
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "hang" user_type: "faulty" }
    layer { name: "loss" type: kSoftmaxLoss })"));
  const Outcome outcome = Shell(TrainCommand(
      kEndless + "--ranks 2 --set cluster.timeout_seconds=2 --set disable_pass=capture --plugin " +
      (BuildFolder() / "lib/test-plugins/libfaulty.so").string()));
  ExpectOneError(outcome, 1);
  EXPECT_THAT(outcome.err, HasSubstr("waited 2 s"));
  if (GetParam() == "cpu") {
    EXPECT_THAT(outcome.err, Mentions("rank 1 (on ", "has not finished its step"));
  }
  EXPECT_GT(LastCheckpoint("run"), 0) << "the last snapshot is saved";
}

// Ubuntu 24.04's does not.
bool MpirunPassesSignalsOn() {
  Shell(kMpirun + R"(-n 1 sh -c 'trap "touch told" USR1; touch ready; sleep 2' &
      until [ -e ready ]; do kill -0 $! || exit; sleep 0.02; done; kill -USR1 $!; wait)");
  return fs::exists("told");
}

TEST_P(RankFaults, ASignalStopsAllAtOneStepAndSaves) {
  const std::string warn = MpirunPassesSignalsOn() ? "kill -USR1 $!" : "kill -USR1 $(cat pid0)";
  RecordProperty("warned_by", warn);
  for (const auto& [action, signal] :
       std::map<std::string, int>{{"kill $(cat pid1)", SIGTERM}, {warn, SIGUSR1}}) {
    fs::remove_all("run");
    const Outcome outcome = Strike(action);
    EXPECT_EQ(outcome.status, 128 + signal) << outcome.err;
    EXPECT_EQ(Occurrences(outcome.err, "stopped at step"), 1) << outcome.err;
    const std::string end =
        fmt::format("--ranks 2 --set train_steps={} ", LastCheckpoint("run") + 5);
    TrainIn("run", end + "--resume");
    TrainIn("whole", end);
    EXPECT_TRUE(SameModels("run", "whole", 0));
  }
}

TEST_P(RankFaults, TheOwnLauncherPassesSignalsOnAndExplainsADeath) {
  const auto strike = [&](const std::string& action) {
    fs::remove_all("run");
    return Shell(fmt::format("{} &\n{}; {}; wait $!",
                             TrainCommand(kEndless + "--ranks 2 --set checkpoint_freq=200"),
                             kAwaitCheckpoint, action));
  };
  const Outcome stopped = strike("kill $!");
  EXPECT_EQ(stopped.status, 128 + SIGTERM);
  EXPECT_THAT(stopped.err, HasSubstr("stopped at step"));

  const Outcome killed = strike("kill -9 $(pgrep -n -P $(pgrep -P $!))");
  ExpectOneError(killed, 128 + SIGKILL);
  EXPECT_THAT(killed.err, Mentions("signal 9", "--resume"));
  ExpectToResume();
}

TEST_P(RankFaults, TheOwnLauncherShowsMpirunsRemarksOnlyIfTheRanksGaveNoReason) {
  const Outcome refused = Shell(TrainCommand("--ranks 2 --set accumulation=9"));
  ExpectOneError(refused, 2);
  EXPECT_THAT(refused.err, testing::Not(HasSubstr("-----")));

  for (const std::string call : {"exit", "_exit"}) {
    WriteBytes("job.conf", ToyJobText(R"(
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { name: ")" + call + R"(" user_type: "faulty" }
      layer { name: "loss" type: kSoftmaxLoss })"));
    const Outcome exited =
        Shell(TrainCommand(kEndless + "--ranks 2 --set disable_pass=capture --plugin " +
                           (BuildFolder() / "lib/test-plugins/libfaulty.so").string()));
    ExpectOneError(exited, 1);
    EXPECT_THAT(exited.err, Mentions("-----", "ended a rank with exit status 139"));
  }
}

TEST_P(RankFaults, AFailureOfMpirunIsNotTakenForASignal) {
  const auto with_mpirun = [&](const std::string& script) {
    fs::create_directories("bin");
    WriteBytes("bin/mpirun", "#!/bin/sh\n" + script);
    return Shell("chmod +x bin/mpirun; PATH=$PWD/bin:$PATH " + TrainCommand("--ranks 2"));
  };
  // Open MPI 5 gives 213 for an unknown flag, and 0 for some wrong settings. 4 gives 132 for a
  // program that it cannot find.
  for (const int status : {213, 132, 127, 0}) {
    const Outcome early = with_mpirun(fmt::format("echo its reason >&2; exit {}", status));
    ExpectOneError(early, 1);
    EXPECT_THAT(early.err, Mentions("its reason", fmt::format("status {} before", status)));
  }

  const Outcome late = with_mpirun(R"(PATH=${PATH#*:} mpirun "$@"; echo its reason >&2; exit 152)");
  ExpectOneError(late, 1);
  EXPECT_THAT(late.err, Mentions("its reason", "mpirun failed with exit status 152"));

  const Outcome killed = with_mpirun("kill -9 $$");
  ExpectOneError(killed, 128 + SIGKILL);
  EXPECT_THAT(killed.err, HasSubstr("mpirun was ended by signal 9"));

  const Outcome missing =
      Shell(fmt::format("PATH='{}' {}", BuildFolder().string(), TrainCommand("--ranks 2")));
  ExpectOneError(missing, 2);
  EXPECT_THAT(missing.err, HasSubstr("not on PATH"));
}

using SlowNetwork = RanksTest;
LAMINA_ON_EACH_DEVICE(SlowNetwork);

TEST_P(SlowNetwork, ACutLinkEndsBothRanks) {
  if (Shell("unshare --user --map-root-user --net --uts ip link add one type veth peer name two")
          .status != 0)
    GTEST_SKIP() << "this user may not make network namespaces";
  // Checkpoints are far apart, so that the cut falls in a step. A wait for a checkpoint has a much
  // longer timeout.
  const Outcome outcome = Shell(fmt::format(
      "unshare --user --map-root-user --net --uts {} {}",
      (SourceFolder() / "test/mpi/cut_link.sh").string(),
      TrainCommand(kEndless + "--set checkpoint_freq=10000 --set cluster.timeout_seconds=3")));
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  EXPECT_THAT(outcome.err, Mentions("waited 3 s", "rank 1 (on far) does not answer"));
  EXPECT_THAT(outcome.out, HasSubstr("no rank is left"));
  TrainIn("run", fmt::format("--resume --set train_steps={}", LastCheckpoint("run") + 5));
}

}  // namespace
}  // namespace lamina::test
