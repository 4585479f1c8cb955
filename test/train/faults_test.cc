// What the machine can do to a run. Each fault ends in a message, with the earlier files whole.
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <nlohmann/json.hpp>

#include "model/model_file.h"
#include "support/fixtures.h"
#include "train/workspace.h"

namespace lamina::test {
namespace {

// Makes files' permissions hold for this thread and those that it starts, even if it is root's.
void HeedPermissions(bool heed) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> rights{};
  syscall(SYS_capget, &header, rights.data());
  rights[0].effective = rights[0].permitted & ~(heed ? 1U << CAP_DAC_OVERRIDE : 0);
  ASSERT_EQ(syscall(SYS_capset, &header, rights.data()), 0);
}

void LimitFileSize(rlim_t bytes) {
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

class Faults : public DeviceTest {
 protected:
  // The message of a run that meets `fault` at step 12. After `mend`, it must resume to the usual
  // end.
  std::string MessageOf(const std::function<void()>& fault,
                        const std::function<void()>& mend) const {
    Job job = ToyJob({"checkpoint_freq=5", "disp_freq=1", "layer.data.store_conf.stream=true",
                      "cluster.workspace=whole"});
    TrainHere(job);
    job.Set("cluster.workspace=run");
    const auto strike = [&](Phase, int64_t step, const Scores&) {
      if (step != 12) return;
      while (!fs::exists("run/checkpoint/step10.safetensors")) usleep(1000);
      fault();
    };
    std::string message = RunErrorOf([&] { Train(job, {.device = GetParam(), .report = strike}); });
    mend();
    EXPECT_GE(ReadModel(Workspace("run").CheckpointsNewestFirst().at(0)).step, 10);
    EXPECT_THAT(ReadBytes("run/metrics.jsonl"), testing::EndsWith("}\n"));
    TrainHere(job, true);
    for (const std::string file : {"/model.safetensors", "/metrics.jsonl"})
      EXPECT_TRUE(ReadBytes("run" + file) == ReadBytes("whole" + file));
    return message;
  }

  // Of a long run with no checkpoints of its own, in which a layer meets that fault.
  std::string LayersMessage(const std::string& fault) const {
    WriteBytes(
        "job.conf",
        ToyJobText(R"(layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { name: ")" +
                   fault + R"(" user_type: "faulty" }
      layer { name: "loss" type: kSoftmaxLoss })"));
    const Outcome outcome =
        Lamina("train job.conf --set train_steps=1000000000 --set disable_pass=capture --plugin " +
               (BuildFolder() / "lib/test-plugins/libfaulty.so").string());
    EXPECT_EQ(outcome.status, 1);
    EXPECT_GT(ReadModel(Workspace("runs/toy").CheckpointsNewestFirst().at(0)).step, 0)
        << "the last snapshot is saved";
    EXPECT_THAT(ReadBytes("runs/toy/report.html"), HasSubstr("Failed at step"));
    return outcome.err;
  }
};
LAMINA_ON_EACH_DEVICE(Faults);

TEST_P(Faults, AFullDiskAtACheckpoint) {
  EXPECT_THAT(
      MessageOf(
          [] { fs::create_symlink("/dev/full", "run/checkpoint/step15.safetensors.lamina-tmp"); },
          [] {}),
      Mentions("cannot write", "step15.safetensors", "No space left"));
}

TEST_P(Faults, AFullDiskInTheMiddleOfALine) {
  EXPECT_THAT(MessageOf([] { LimitFileSize(fs::file_size("run/metrics.jsonl") + 20); },
                        [] { LimitFileSize(RLIM_INFINITY); }),
              Mentions("cannot write", "metrics.jsonl"));
}

TEST_P(Faults, AWorkspaceThatTurnsReadOnly) {
  const auto allow = [](bool writing) {
    for (const char* folder : {"run", "run/checkpoint"})
      fs::permissions(folder, fs::perms::owner_write,
                      writing ? fs::perm_options::add : fs::perm_options::remove);
    HeedPermissions(!writing);
  };
  EXPECT_THAT(MessageOf([&] { allow(false); }, [&] { allow(true); }),
              Mentions("cannot write run/", "Permission denied"));
}

TEST_P(Faults, ADataFileThatIsCutShort) {
  EXPECT_THAT(
      MessageOf([] { fs::resize_file("train_x.npy", 200); }, [] { WriteToyData("train", 50, 1); }),
      Mentions("train_x.npy", "cut short"));
}

TEST_P(Faults, MemoryThatRunsOut) {
  EXPECT_THAT(LayersMessage("memory"), Mentions("error:", "out of memory"));
}

TEST_P(Faults, AnErrorOfTheDevice) {
  if (GetParam() == "cpu") GTEST_SKIP() << "only a GPU survives a wrong address";
  EXPECT_THAT(LayersMessage("address"), Mentions("error:", "CUDA failed", "illegal memory access"));
}

TEST_P(Faults, OutputThatIsClosed) {
  WriteBytes("toy.conf", ToyJobText());
  const std::string train = "lamina train toy.conf --device " + GetParam();
  ASSERT_EQ(Shell(train + " --workspace whole").status, 0);
  // The reader of the pipe has gone before the run starts.
  const std::string gone = "mkfifo pipe; true <pipe & exec 3>pipe; wait; rm pipe; ";
  const Outcome piped = Shell(gone + train + " --workspace a >&3");
  EXPECT_EQ(piped.status, 1);
  EXPECT_THAT(piped.err, HasSubstr("cannot write standard output: Broken pipe"));
  EXPECT_EQ(Shell(gone + train + " --workspace b 2>&3").status, 0);
  EXPECT_EQ(Shell(train + " --workspace c <&- >&- 2>&-").status, 1);
  for (const std::string run : {"a", "b", "c"}) {
    for (const std::string file : {"/model.safetensors", "/metrics.jsonl"})
      EXPECT_TRUE(ReadBytes(run + file) == ReadBytes("whole" + file)) << run;
  }
}

using SlowLongRuns = DeviceTest;
LAMINA_ON_EACH_DEVICE(SlowLongRuns);

TEST_P(SlowLongRuns, KeepTheirMemoryFlat) {
  WriteBytes("toy.conf", ToyJobText() +
                             "disp_freq: 20 test_freq: 100 validation_split: 0.2 validate_freq: "
                             "100 checkpoint_freq: 500 keep_checkpoints: 2");
  const auto peak = [&](int steps) -> double {
    const Outcome outcome =
        Lamina("train toy.conf --json --set layer.data.store_conf.stream=true --set train_steps=" +
               std::to_string(steps));
    return nlohmann::json::parse(outcome.out)["peak_rss_bytes"];
  };
  const int steps = GetParam() == "cpu" ? 2'000'000 : 200'000;
  const double early = peak(steps / 20);
  const double late = peak(steps);
  RecordProperty("peaks", std::to_string(early) + " " + std::to_string(late));
  EXPECT_LT(late - early, 2e6);
}

}  // namespace
}  // namespace lamina::test
