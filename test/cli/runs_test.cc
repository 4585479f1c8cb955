// Runs that are resumed, compared, or disturbed while they train.
#include <fstream>
#include <nlohmann/json.hpp>

#include "cli/support.h"
#include "data/array_file.h"
#include "train/workspace.h"

namespace lamina::test {
namespace {

class ToyRuns : public CpuCommandTest {
 protected:
  ToyRuns() { WriteBytes("toy.conf", ToyJobText()); }

  static constexpr const char* kOverfit =
      "train toy.conf --set train_steps=5000 --set validation_split=0.4 --set "
      "early_stopping.patience=3 ";

  // Of a run during which `change` happens.
  static void TrainThrough(const Job& job, const std::function<void()>& change) {
    const auto report = [&](Phase phase, int64_t step, const Scores&) {
      if (phase == Phase::kTrain && step == 7) change();
    };
    Train(job, {.device = "cpu", .report = report});
  }
};

TEST_F(ToyRuns, SayWhyResumingTrainsNothing) {
  LogOf("train toy.conf");
  EXPECT_THAT(LogOf("train toy.conf --resume"),
              testing::AllOf(Mentions("trains nothing", "raise train_steps"), HasNoWarning()));
  EXPECT_THAT(LogOf("train toy.conf --resume --set updater.learning_rate.base_lr=0.1"),
              HasSubstr("warning: the resumed run trains nothing"));
  EXPECT_THAT(LogOf("train toy.conf --resume --set train_steps=21"),
              Not(HasSubstr("trains nothing")));
  EXPECT_THAT(LogOf("train toy.conf --resume --set train_steps=22 --set "
                    "checkpoint_path=runs/toy/model.safetensors"),
              HasSubstr("checkpoint_path has no effect"));

  LogOf(kOverfit);
  EXPECT_THAT(
      LogOf(std::string(kOverfit) + "--resume --set epochs=9000"),
      Mentions("warning: the resumed run trains nothing", "raise early_stopping.patience above 3"));
  const size_t before = ReadBytes("runs/toy/metrics.jsonl").size();
  EXPECT_THAT(LogOf(std::string(kOverfit) + "--resume --set early_stopping.patience=9"),
              Not(HasSubstr("trains nothing")));
  EXPECT_GT(ReadBytes("runs/toy/metrics.jsonl").size(), before);
}

TEST_F(ToyRuns, ResumedOnOtherValidationRowsKeepAModelOfThose) {
  const auto run = [] {
    return nlohmann::json::parse(OnCpu(std::string(kOverfit) + "--resume --json").out);
  };
  const int stopped_at = run()["step"];
  WriteToyData("train", 50, 7);
  EXPECT_GT(run()["best_step"], stopped_at);
}

TEST_F(ToyRuns, ThatCannotResumePointToTheWeights) {
  LogOf("train toy.conf");
  for (const char* flags :
       {"--resume --set updater.type=kSGD",
        "--resume --set layer.fc1.innerproduct_conf.num_output=5",
        "--resume runs/toy/model.safetensors", "--resume=runs/toy/model.safetensors"}) {
    const Outcome outcome = OnCpu(std::string("train toy.conf ") + flags);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr("--set checkpoint_path="));
  }
  fs::copy_file("runs/toy/model.safetensors", "runs/toy/checkpoint/step21.safetensors");
  EXPECT_THAT(OnCpu("train toy.conf --resume").err, Mentions("it is a model", "checkpoint_path="));
  fs::remove_all("runs/toy/checkpoint");
  EXPECT_THAT(LogOf("train toy.conf --resume"), Mentions("starts afresh", "checkpoint_path="));
}

TEST_F(ToyRuns, WarnOfMetricsThatWereLost) {
  LogOf("train toy.conf");
  fs::resize_file("runs/toy/metrics.jsonl", ReadBytes("runs/toy/metrics.jsonl").find('\n') + 9);
  EXPECT_THAT(LogOf("train toy.conf --resume --set train_steps=22"),
              Mentions("warning", "metrics.jsonl has 1 whole line", "counted 2"));
}

TEST_F(ToyRuns, AreComparedByTheirSavedModels) {
  const auto trained = nlohmann::json::parse(OnCpu(std::string(kOverfit) + "--json").out);
  ASSERT_LT(trained["best_step"], trained["step"]);
  const auto compared = nlohmann::json::parse(Shell("lamina report runs/toy --json").out);
  for (const char* phase : {"val", "test"})
    EXPECT_EQ(compared["runs"]["runs/toy"][phase]["loss"], trained[phase]["loss"]) << phase;
  EXPECT_EQ(compared["model_steps"]["runs/toy"], trained["best_step"]);
  fs::remove("runs/toy/model.safetensors");
  EXPECT_GT(nlohmann::json::parse(
                Shell("lamina report runs/toy --json").out)["runs"]["runs/toy"]["val"]["loss"],
            trained["val"]["loss"]);
  EXPECT_THAT(ReadBytes("comparison.html"), HasSubstr("no model"));
}

TEST_F(ToyRuns, SayWhichLossTheirReportAnalyses) {
  WriteBytes("toy.conf", ToyJobText(R"(
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "kind" type: kSoftmaxLoss }
    layer { name: "back" type: kInnerProduct srclayers: "data" innerproduct_conf { num_output: 6 } }
    layer { name: "copy" type: kMSELoss srclayers: ["back", "data:0"] })"));
  LogOf("train toy.conf");
  EXPECT_THAT(ReadBytes("runs/toy/report.html"),
              HasSubstr("Only the layer kind is analysed, and not copy"));
}

TEST_F(ToyRuns, InAWorkspaceThatIsMadeAgainLeaveItToTheNewRun) {
  const auto start_another = [] {
    fs::remove_all("runs/toy");
    LogOf("train toy.conf --set train_steps=3");
    fs::copy("runs/toy", "new", fs::copy_options::recursive);
  };
  for (const char* steps : {"train_steps=7", "train_steps=20"}) {
    EXPECT_THAT(RunErrorOf([&] { TrainThrough(ToyJob({steps}), start_another); }),
                HasSubstr("runs/toy was removed or moved"));
    EXPECT_EQ(Shell("diff -r runs/toy new && rm -r new").status, 0);
  }
}

TEST_F(ToyRuns, RefuseFitInABusyWorkspaceBeforeItsSearch) {
  WriteRows("t.csv", "x,y", 40,
            [](int row) { return fmt::format("{},{}", Random(1).Normal(row), row % 2); });
  const Workspace held("busy");
  const Outcome outcome = OnCpu("fit t.csv --target y --workspace busy");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err,
              testing::AllOf(HasSubstr("another run is using"), Not(HasSubstr("choosing"))));
}

TEST_F(ToyRuns, NameAStreamedLabelThatChanges) {
  const auto rewrite = [](int32_t label) {
    const auto size = static_cast<int64_t>(fs::file_size("train_y.npy"));
    std::fstream file("train_y.npy", std::ios::in | std::ios::out | std::ios::binary);
    file.seekp(size - int64_t{20} * 4).write(reinterpret_cast<const char*>(&label), 4);
  };
  const auto streamed = [] {
    Job job = ToyJob({"layer.data.store_conf.stream=true"});
    WriteNpy("train_y.npy", ArrayFile("train_y.npy").Read(DType::kInt32));
    fs::last_write_time("train_y.npy", fs::last_write_time("train_y.npy") - std::chrono::hours(1));
    return job;
  };
  for (const int label : {3, -1, 100'000'000}) {
    EXPECT_THAT(
        RunErrorOf([&] { TrainThrough(streamed(), [&] { rewrite(label); }); }),
        Mentions("has changed", "train_y.npy: row 31 ", fmt::format("the label {},", label)));
  }
  testing::internal::CaptureStderr();
  TrainThrough(streamed(), [&] { rewrite(1); });
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("train_y.npy was written to"));
}

// The analysis of so many rows needs more memory than their training.
TEST_F(ToyRuns, ThatHaveWrittenTheirModelDoNotRunOutOfMemory) {
  WriteToyData("test", 900'000, 2);
  int finished = 0;
  int cut_short = 0;
  for (int megabytes = 300; megabytes < 900 && finished < 8; megabytes += 15) {
    fs::remove_all("runs");
    const Outcome outcome =
        Shell(fmt::format("ulimit -v {}000; OMP_NUM_THREADS=1 lamina train toy.conf --device cpu "
                          "--set layer.data.store_conf.batchsize=500",
                          megabytes));
    if (!fs::exists("runs/toy/model.safetensors")) continue;
    ++finished;
    EXPECT_EQ(outcome.status, 0) << megabytes << " MB: " << outcome.err;
    const std::string page = ReadBytes("runs/toy/report.html");
    EXPECT_THAT(page, HasSubstr("Finished"));
    cut_short += page.find("on the first test rows") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(cut_short, 0);
}

}  // namespace
}  // namespace lamina::test
