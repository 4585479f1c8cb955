// However a run is stopped, it resumes to the bits of one that was not.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <chrono>
#include <cmath>
#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/stopwatch.h"
#include "data/array_file.h"
#include "job/parse.h"
#include "model/model_file.h"
#include "singa/support.h"
#include "train/workspace.h"

namespace lamina::test {
namespace {

constexpr const char* kConvolutional = R"(
  layer { name: "conv" type: kConvolution convolution_conf { num_filters: 8 kernel: 1 } }
  layer { name: "norm" type: kBatchNorm }
  layer { name: "relu" type: kReLU }
  layer { name: "drop" type: kDropout dropout_conf { dropout_ratio: 0.2 } }
  layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
  layer { name: "loss" type: kSoftmaxLoss })";

constexpr const char* kRecurrent = R"(
  layer { name: "gru" type: kGRU gru_conf { dim_hidden: 8 } }
  layer { name: "lstm" type: kLSTM lstm_conf { dim_hidden: 8 } }
  layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
  layer { name: "loss" type: kSoftmaxLoss })";

// SINGA's recurrent nets carry their state from one batch to the next.
constexpr const char* kUnrolled = R"(train_steps: 1 train_one_batch { alg: kBPTT }
  updater { type: kRMSProp rmsprop_conf { rho: 0.95 } learning_rate { type: kFixed base_lr: 0.01 } }
  neuralnet { unroll_len: 4
    layer { name: "data" type: kCharRNN unroll_len: 1 char_rnn_conf { path: "text.txt" vocab_path: "vocab.txt" batchsize: 3 unroll_len: 4 } }
    layer { name: "hot" type: kOneHot srclayers: "data" unroll_conn_type: kUnrollOneToAll onehot_conf { vocab_size: 5 } }
    layer { name: "label" type: kRNNLabel srclayers: "data" unroll_conn_type: kUnrollOneToAll }
    layer { name: "gru" type: kGRU srclayers: "hot" gru_conf { dim_hidden: 8 } }
    layer { name: "ip" type: kInnerProduct srclayers: "gru" innerproduct_conf { num_output: 5 } }
    layer { name: "loss" type: kSoftmaxLoss srclayers: "ip" srclayers: "label" } })";

constexpr const char* kTable =
    R"(train_steps: 1 updater { type: kAdamW learning_rate { base_lr: 0.01 } }
  neuralnet {
    layer { name: "data" type: kTableInput store_conf { path: "t.csv" batchsize: 8 stream: true }
            table_conf { target: "y" split { test: 0.2 validation: 0.2 } } }
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 2 } }
    layer { name: "loss" type: kSoftmaxLoss } })";

// The best params have a file if the job keeps only some checkpoints, and has a validation net.
void ExpectSameRun(const fs::path& whole, const fs::path& parts, bool keeps_best) {
  std::vector<std::string> files{"model.safetensors", "metrics.jsonl"};
  if (keeps_best) files.emplace_back("best.safetensors");
  for (const fs::path& run : {whole, parts})
    EXPECT_EQ(fs::exists(run / "best.safetensors"), keeps_best) << run;
  for (const std::string& file : files) {
    const std::string expected = ReadBytes(whole / file);
    EXPECT_FALSE(expected.empty()) << file;
    EXPECT_TRUE(ReadBytes(parts / file) == expected) << file;
  }
}

class ExactResume : public DeviceTest {
 protected:
  // Stops at reports that are drawn at random, and now and then loses the newest checkpoint too.
  void ExpectToHold(Job job, const std::vector<std::string>& overrides = {}) const {
    for (const char* usual : {"train_steps=60", "disp_freq=2", "checkpoint_freq=7"}) job.Set(usual);
    for (const std::string& assignment : overrides) job.Set(assignment);
    job.Set("cluster.workspace=whole");
    TrainHere(job);
    job.Set("cluster.workspace=parts");
    int stops = 0;
    for (uint64_t draws = 0;; ++stops) {
      std::atomic<bool> stop = false;
      const auto maybe_stop = [&](Phase, int64_t, const Scores&) {
        stop = stop || Random(7).Bits(draws++) % 3 == 0;
      };
      if (!Train(job, {.device = GetParam(), .resume = true, .stop = &stop, .report = maybe_stop})
               .model.empty())
        break;
      if (stops % 3 == 1) fs::remove(Workspace("parts").CheckpointsNewestFirst()[0]);
    }
    EXPECT_GT(stops, 2);
    ExpectSameRun("whole", "parts", job.proto().has_keep_checkpoints());
  }

  std::string WarningsOf(const std::vector<std::string>& overrides,
                         const std::function<void()>& change) const {
    WriteBytes("toy.conf", ToyJobText());
    std::string command = "train toy.conf --resume --workspace run" + std::to_string(++runs_);
    for (const std::string& assignment : overrides) command += " --set " + assignment;
    EXPECT_EQ(Lamina(command).status, 0);
    change();
    const Outcome resumed = Lamina(command + " --set train_steps=30");
    EXPECT_EQ(resumed.status, 0) << resumed.err;
    return resumed.err;
  }

 private:
  mutable int runs_ = 0;
};
LAMINA_ON_EACH_DEVICE(ExactResume);

TEST_P(ExactResume, WithMuonAnAverageAndMixedImages) {
  Job job = ToyJob({"layer.data.store_conf.shape=[1,2,3]", "ema.decay=0.9", "validation_split=0.2",
                    "validate_freq=5", "early_stopping.patience=99"},
                   kConvolutional);
  ASSERT_FALSE(
      ParseText("type: kMuon param: '*.weight'", *job.proto().mutable_updater()->add_group()));
  ASSERT_FALSE(ParseText(
      "mixup: 0.5 cutmix: 1 rotate: 20 min_area: 0.7 contrast: 0.2 mirror: true alternate: true",
      *job.proto().mutable_neuralnet()->mutable_layer(0)->mutable_augment_conf()));
  ExpectToHold(job);
}

TEST_P(ExactResume, HoldsForStreamedAndAugmentedImages) {
  ExpectToHold(
      ToyJob({}, kConvolutional),
      {"layer.data.store_conf.shape=1,2,3", "layer.data.store_conf.stream=true",
       "validation_split=0.2", "layer.data@train.augment_conf={ mirror: true pad: 1 cutout: 1 }",
       "precision=kBF16"});
}

TEST_P(ExactResume, HoldsForRecurrentNets) {
  ExpectToHold(ToyJob({}, kRecurrent),
               {"layer.data.store_conf.shape=3,2", "updater.clip_norm=0.5", "test_freq=9"});
}

TEST_P(ExactResume, HoldsForAStateThatIsCarriedBetweenBatches) {
  std::string text;
  for (int i = 0; i < 200; ++i) text += static_cast<char>('a' + Random(1).Bits(i) % 5);
  WriteBytes("text.txt", text);
  WriteBytes("vocab.txt", "abcde");
  ExpectToHold(Job::FromText(kUnrolled, "job"));
}

TEST_P(ExactResume, HoldsForRbms) {
  ExpectToHold(Job::FromText(SingaJob(kRbm, "kCD"), "job"), {"train_one_batch.cd_conf.cd_k=2"});
}

// On a GPU, the first steps overflow.
TEST_P(ExactResume, HoldsWhileALossScaleFalls) {
  ExpectToHold(ToyJob(), {"precision=kFP16", "layer.loss.softmaxloss_conf.scale=1000"});
}

TEST_P(ExactResume, HoldsForEarlyStopping) {
  ExpectToHold(ToyJob(), {"train_steps=5000", "validation_split=0.4", "early_stopping.patience=3"});
  EXPECT_LT(ReadModel("parts/model.safetensors").step, 1000);
}

TEST_P(ExactResume, HoldsForAStreamedTableAndItsBestParams) {
  std::string text = "x,kind,y\n";
  for (int i = 0; i < 90; ++i)
    text += fmt::format("{},k{},{}\n", Random(1).Normal(i), i % 4, i % 3 == 0 ? "yes" : "no");
  WriteBytes("t.csv", text);
  ExpectToHold(Job::FromText(kTable, "job"), {"keep_checkpoints=2"});
  Job resident = Job::FromText(kTable, "job");
  for (const char* change : {"train_steps=60", "layer.data.store_conf.stream=false"})
    resident.Set(change);
  EXPECT_TRUE(Near(WeightsOf(TrainHere(resident).model), WeightsOf("whole/model.safetensors"), 0));
}

TEST_P(ExactResume, SaysWhatHasChangedInTheData) {
  for (const std::string stream :
       {"layer.data.store_conf.stream=false", "layer.data.store_conf.stream=true"}) {
    EXPECT_THAT(
        WarningsOf({stream},
                   [] { WriteNpy("train_x.npy", ArrayFile("train_x.npy").Read(DType::kFloat64)); }),
        Not(HasSubstr("differs")));
    EXPECT_THAT(WarningsOf({stream}, [] { WriteNpy("train_y.npy", Blob({50}, DType::kInt32)); }),
                HasSubstr("layer \"data\" of the train net has other labels"));
  }
  EXPECT_THAT(WarningsOf({}, [] { WriteToyData("test", 30, 2); }),
              HasSubstr("the test net has 30 rows in place of 21"));
  EXPECT_THAT(WarningsOf({}, [] { WriteBytes("toy.conf", ToyJobText() + "seed: 5"); }),
              Mentions("the job differs", "seed: 0 -> 5"));
  EXPECT_THAT(
      WarningsOf({}, [] { WriteBytes("toy.conf", ToyJobText() + "validation_split: 0.2"); }),
      HasSubstr("the net has trained on some of them"));
}

// `lamina train job.conf --resume`, as a batch scheduler starts it.
pid_t StartRun(const std::string& device, const std::string& workspace) {
  std::vector<std::string> words{BuildFolder() / "lamina",
                                 "train",
                                 "job.conf",
                                 "--resume",
                                 "--device",
                                 device,
                                 "--workspace",
                                 workspace};
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int fd : {1, 2})
    posix_spawn_file_actions_addopen(&actions, fd, "log", O_WRONLY | O_CREAT | O_APPEND, 0666);
  pid_t child = 0;
  EXPECT_EQ(posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ), 0);
  posix_spawn_file_actions_destroy(&actions);
  return child;
}

int StatusOf(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

// Leaves the child to be waited for.
bool ChildHasEnded(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

double MetricsBytesIn(const fs::path& workspace) {
  std::error_code missing;
  const auto bytes = fs::file_size(workspace / "metrics.jsonl", missing);
  return missing ? 0 : static_cast<double>(bytes);
}

// Each kill comes at a random moment. One in three comes about when the run has started. The others
// wait for it to do up to a quarter of the training, most of which goes in writing checkpoints.
// They go by its metrics and not by the clock, so they come in training however busy the machine
// is.
void ExpectToSurviveKills(const std::string& device, int kills) {
  const std::string job =
      ToyJobText(kConvolutional) +
      "checkpoint_freq: 5 keep_checkpoints: 2 disp_freq: 3 validation_split: 0.2";
  const auto time_of = [&](const std::string& steps, const std::string& workspace) {
    Job sized = Job::FromText(job, "job");
    for (const std::string& change :
         {"train_steps=" + steps, std::string("layer.data.store_conf.shape=1,2,3")})
      sized.Set(change);
    WriteBytes("job.conf", PrintText(sized.proto()));
    const Stopwatch watch;
    EXPECT_EQ(StatusOf(StartRun(device, workspace)), 0);
    return watch.seconds();
  };
  const double start_up = time_of("0", "none");
  time_of("1000", "whole");
  for (int killed = 0, draws = 0; killed < kills; ++draws) {
    const double share = Random(3).Uniform(draws);
    const double goal =
        MetricsBytesIn("parts") + std::lerp(0.02, 0.25, share) * MetricsBytesIn("whole");
    const pid_t child = StartRun(device, "parts");
    if (draws % 3 == 2) {
      std::this_thread::sleep_for(std::chrono::duration<double>((0.5 + share) * start_up));
    } else {
      while (MetricsBytesIn("parts") < goal && !ChildHasEnded(child))
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      std::this_thread::sleep_for(std::chrono::microseconds(Random(4).Bits(draws) % 5000));
    }
    kill(child, SIGKILL);
    int status = StatusOf(child);
    killed += status == -SIGKILL ? 1 : 0;
    if (status == -SIGKILL && killed < kills) continue;
    if (status == -SIGKILL) status = StatusOf(StartRun(device, "parts"));
    ASSERT_EQ(status, 0) << ReadBytes("log");
    ExpectSameRun("whole", "parts", true);
    EXPECT_THAT(Glob("parts/checkpoint/*tmp"), testing::IsEmpty());
    fs::remove_all("parts");
  }
  EXPECT_THAT(ReadBytes("log"), HasSubstr("resuming from"));
  EXPECT_THAT(ReadBytes("log"), Not(HasSubstr("trying the checkpoint before")));
}

using Kills = DeviceTest;
using SlowKills = FolderTest;
LAMINA_ON_EACH_DEVICE(Kills);

TEST_P(Kills, AtRandomMomentsLoseNothing) { ExpectToSurviveKills(GetParam(), 8); }
TEST_F(SlowKills, TwoHundredLoseNothing) { ExpectToSurviveKills("cpu", 200); }

}  // namespace
}  // namespace lamina::test
