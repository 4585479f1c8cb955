#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "data/array_file.h"
#include "model/model_file.h"
#include "runtime/finite.h"
#include "support/fixtures.h"
#include "train/workspace.h"

namespace lamina::test {
namespace {

constexpr const char* kWithDropout = R"(
  layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 40 } }
  layer { name: "relu" type: kReLU }
  layer { name: "drop" type: kDropout dropout_conf { dropout_ratio: 0.2 } }
  layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 3 } }
  layer { name: "loss" type: kSoftmaxLoss })";

std::vector<nlohmann::json> MetricsOf(const fs::path& workspace, const std::string& phase) {
  std::istringstream lines(ReadBytes(workspace / "metrics.jsonl"));
  std::vector<nlohmann::json> found;
  for (std::string line; std::getline(lines, line);) {
    if (const auto json = nlohmann::json::parse(line); json["phase"] == phase)
      found.push_back(json);
  }
  return found;
}

std::vector<int> StepsOf(const fs::path& workspace, const std::string& phase) {
  std::vector<int> steps;
  for (const auto& line : MetricsOf(workspace, phase)) steps.push_back(line["step"]);
  return steps;
}

using Training = DeviceTest;
LAMINA_ON_EACH_DEVICE(Training);

TEST_P(Training, LearnsAndWritesItsWorkspace) {
  const TrainResult result = TrainHere(ToyJob({"epochs=3"}));
  EXPECT_EQ(result.step, 21);
  EXPECT_EQ(result.params, 6 * 12 + 12 + 12 * 3 + 3);
  EXPECT_EQ(result.model, "runs/toy/model.safetensors");
  EXPECT_TRUE(fs::exists("runs/toy/checkpoint/step21.safetensors"));
  EXPECT_THAT(StepsOf("runs/toy", "train"), ElementsAre(7, 14, 21));
  EXPECT_THAT(StepsOf("runs/toy", "test"), ElementsAre(21));
  const auto lines = MetricsOf("runs/toy", "train");
  EXPECT_EQ(lines[0]["rows"], 50);
  EXPECT_LT(lines[2]["loss"].get<double>(), 0.7 * lines[0]["loss"].get<double>());

  const std::string model = ReadBytes(result.model);
  TrainHere(Job::FromFile("runs/toy/job.conf"));
  EXPECT_EQ(ReadBytes(result.model), model) << "job.conf runs again to the same model";
  TrainHere(ToyJob({"epochs=3", "seed=1"}));
  EXPECT_FALSE(
      Near(WeightsOf(result.model), WeightsOf("runs/toy/previous/1/model.safetensors"), 0.01));
}

TEST_P(Training, ActsAtTheStepsThatTheJobNames) {
  TrainHere(
      ToyJob({"disp_freq=6", "disp_after=3", "test_freq=10", "test_steps=1", "checkpoint_freq=8",
              "checkpoint_after=8", "validation_split=0.2", "validate_freq=15"}));
  EXPECT_THAT(StepsOf("runs/toy", "train"), ElementsAre(3, 9, 15, 20));
  EXPECT_THAT(StepsOf("runs/toy", "test"), ElementsAre(0, 10, 20));
  EXPECT_THAT(StepsOf("runs/toy", "val"), ElementsAre(0, 15, 20));
  EXPECT_EQ(MetricsOf("runs/toy", "test")[0]["rows"], 16);
  EXPECT_EQ(MetricsOf("runs/toy", "val")[0]["rows"], 10);
  EXPECT_EQ(Workspace("runs/toy").CheckpointsNewestFirst().size(), 3);
  EXPECT_FALSE(TrainHere(ToyJob({"test_steps=0"})).scores.contains(Phase::kTest));
}

TEST_P(Training, CountsEachTestRowOnceAtAnyBatchSize) {
  const Job job = ToyJob({"train_steps=0"}, R"(layer { name: "loss" type: kSoftmaxLoss })");
  std::vector<float> scores(60);
  for (size_t r = 0; r < 10; ++r) scores[r * 6 + (r < 8 ? 0 : 1)] = 1;
  WriteNpy("test_x.npy", Blob::From({10, 6}, scores));
  WriteNpy("test_y.npy", Blob({10}, DType::kUInt8));
  for (const std::string batch : {"1", "4", "64"}) {
    Job sized = job;
    sized.Set("layer.data.store_conf.batchsize=" + batch);
    const Scores result = TrainHere(sized).scores.at(Phase::kTest);
    EXPECT_EQ(result.rows, 10);
    EXPECT_DOUBLE_EQ(result.values.at("accuracy"), 0.8) << batch;
    EXPECT_NEAR(result.values.at("loss"), std::log(5 + std::exp(1)) - 0.8, 1e-6) << batch;
  }
}

TEST_P(Training, TimesItsCheckpointsAndKeepsTheNewest) {
  TrainHere(ToyJob({"checkpoint_seconds=1e-9", "disp_freq=1"}));
  EXPECT_TRUE(fs::exists("runs/toy/checkpoint/step0.safetensors"));
  TrainHere(ToyJob({"checkpoint_freq=1", "keep_checkpoints=2"}));
  EXPECT_THAT(std::vector<fs::path>(fs::directory_iterator("runs/toy/checkpoint"), {}),
              testing::UnorderedElementsAre("runs/toy/checkpoint/step19.safetensors",
                                            "runs/toy/checkpoint/step20.safetensors"));
}

TEST_P(Training, KeepsTheBestParamsBesideTheNewest) {
  const TrainResult result = TrainHere(
      ToyJob({"train_steps=400", "validation_split=0.4", "keep_checkpoints=1"}, kWithDropout));
  const auto lines = MetricsOf("runs/toy", "val");
  const int best = (*std::ranges::min_element(
      lines, {}, [](const auto& line) -> double { return line["loss"]; }))["step"];
  EXPECT_LT(best, result.step);
  const NamedBlobs kept = WeightsOf("runs/toy/best.safetensors");
  EXPECT_TRUE(Near(
      kept,
      WeightsOf(TrainHere(ToyJob({"train_steps=" + std::to_string(best), "validation_split=0.4"},
                                 kWithDropout))
                    .model),
      0));
}

TEST_P(Training, ResumesToTheSameBits) {
  for (const std::string extra :
       {"seed=0", "updater.type=kSGD", "precision=kTF32", "precision=kBF16", "test_freq=3",
        "early_stopping={ patience: 9 }"}) {
    const auto run = [&](const std::string& steps, const std::string& folder) {
      TrainHere(ToyJob({"train_steps=" + steps, "cluster.workspace=" + folder,
                        "validation_split=0.2", extra},
                       kWithDropout),
                true);
    };
    run("40", "whole");
    for (const char* steps : {"0", "9", "10", "33", "40", "40"}) run(steps, "parts");
    for (const std::string file :
         {"model.safetensors", "checkpoint/step40.safetensors", "metrics.jsonl"}) {
      EXPECT_TRUE(ReadBytes("whole/" + file) == ReadBytes("parts/" + file))
          << file << " with " << extra;
    }
    fs::remove_all("whole");
    fs::remove_all("parts");
  }
}

TEST_P(Training, StopsEarlyAndKeepsTheBestWeights) {
  const std::vector<std::string> overfits{"train_steps=5000", "validation_split=0.4",
                                          "early_stopping.patience=3"};
  const TrainResult result = TrainHere(ToyJob(overfits, kWithDropout));
  ASSERT_TRUE(result.best_step);
  EXPECT_EQ(result.step, *result.best_step + int64_t{3} * 4);
  double best = INFINITY;
  for (const auto& line : MetricsOf("runs/toy", "val")) best = std::min<double>(best, line["loss"]);
  EXPECT_EQ(result.scores.at(Phase::kVal).values.at("loss"), best);
  const NamedBlobs kept = WeightsOf(result.model);
  EXPECT_EQ(TrainHere(ToyJob(overfits, kWithDropout), true).step, result.step);
  const Job to_best = ToyJob(
      {"train_steps=" + std::to_string(*result.best_step), "validation_split=0.4"}, kWithDropout);
  EXPECT_TRUE(Near(kept, WeightsOf(TrainHere(to_best).model), 0));
}

TEST_P(Training, EarlyStoppingCanWatchAScoreOfTheWholeValidationSet) {
  for (const std::string metric : {"auc", "pr_auc", "f1", "balanced_accuracy"}) {
    const std::vector<std::string> watching{"train_steps=5000", "validation_split=0.4",
                                            "early_stopping.metric=" + metric};
    const TrainResult result = TrainHere(ToyJob(watching, kWithDropout));
    std::set<double> scores;
    for (const auto& line : MetricsOf("runs/toy", "val")) scores.insert(line[metric].get<double>());
    EXPECT_GT(scores.size(), 1) << metric;
    EXPECT_EQ(result.scores.at(Phase::kVal).values.at(metric), *scores.rbegin()) << metric;
    EXPECT_LT(result.step, 5000);
    EXPECT_THAT(ReadBytes("runs/toy/report.html"),
                HasSubstr(fmt::format("\"best\":{},", result.best_step.value())));
  }
  const Job regression = ToyJob({"validation_split=0.4", "early_stopping.metric=auc"}, R"(
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 6 } }
      layer { name: "loss" type: kMSELoss srclayers: ["fc", "data:0"] })");
  EXPECT_THAT(ErrorOf([&] { TrainHere(regression); }), HasSubstr("no score \"auc\""));
}

TEST_P(Training, NamesTheStepAndLayerOfADivergenceAndSavesNoNaN) {
  for (const std::string updater : {"kSGD", "kAdam"}) {
    for (const std::string every : {"0", "1"}) {
      const Job job = ToyJob({"updater.learning_rate.base_lr=1e30", "updater.type=" + updater,
                              "checkpoint_freq=" + every});
      EXPECT_THAT(RunErrorOf([&] { TrainHere(job); }),
                  Mentions("step 2:", "output", "layer \"fc2\""));
      EXPECT_FALSE(fs::exists("runs/toy/model.safetensors"));
      for (const fs::path& path : Workspace("runs/toy").CheckpointsNewestFirst()) {
        for (const auto& [name, blob] : WeightsOf(path)) EXPECT_FALSE(FirstNonFinite(blob)) << name;
      }
    }
  }
  EXPECT_THAT(RunErrorOf([&] {
                TrainHere(ToyJob({"updater.learning_rate.base_lr=1e30", "train_steps=1"}));
              }),
              Mentions("step 1:", "test data", "layer \"fc2\""));
  EXPECT_THAT(RunErrorOf([&] {
                TrainHere(ToyJob({"updater={ type: kSGD learning_rate { base_lr: 1e38 } }",
                                  "train_steps=1", "layer.data.store_conf.std_value=1e-4"}));
              }),
              Mentions("step 1:", "fc1.weight"));
}

class Resuming : public FolderTest {
 protected:
  static TrainResult Run(const std::vector<std::string>& overrides, bool resume = true) {
    return Train(ToyJob(overrides), {.device = "cpu", .resume = resume});
  }
};

TEST_F(Resuming, PassesOverDamagedCheckpoints) {
  Run({"checkpoint_freq=5"});
  const std::string model = ReadBytes("runs/toy/model.safetensors");
  const std::string metrics = ReadBytes("runs/toy/metrics.jsonl");
  WriteBytes("runs/toy/checkpoint/step20.safetensors", "");
  const std::string whole = ReadBytes("runs/toy/checkpoint/step15.safetensors");
  WriteBytes("runs/toy/checkpoint/step15.safetensors", whole.substr(0, whole.size() / 2));
  WriteBytes("runs/toy/metrics.jsonl", metrics + R"({"phase": "tr)");
  testing::internal::CaptureStderr();
  Run({"checkpoint_freq=5"});
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              Mentions("step20.safetensors: the file is empty", "step15.safetensors",
                       "resuming from", "step10"));
  EXPECT_EQ(ReadBytes("runs/toy/model.safetensors"), model);
  EXPECT_EQ(ReadBytes("runs/toy/metrics.jsonl"), metrics);
}

TEST_F(Resuming, RefusesAnotherNetOrUpdaterAndLosesNothing) {
  Run({});
  const std::string job = ReadBytes("runs/toy/job.conf");
  EXPECT_THAT(ErrorOf([] { Run({"layer.fc1.innerproduct_conf.num_output=5"}); }),
              Mentions("step20", "[12, 6]", "[5, 6]"));
  EXPECT_THAT(ErrorOf([] { Run({"updater.type=kSGD"}); }), Mentions("kAdam", "kSGD"));
  EXPECT_THAT(ErrorOf([] { Run({"train_steps=5"}); }), HasSubstr("ends before it"));
  EXPECT_EQ(ReadBytes("runs/toy/job.conf"), job);
}

TEST_F(Resuming, RefusesAnotherMetricForEarlyStopping) {
  Run({"validation_split=0.2", "early_stopping.metric=loss"});
  EXPECT_THAT(ErrorOf([] {
                Run({"validation_split=0.2", "early_stopping.metric=accuracy"});
              }),
              Mentions("by loss", "by accuracy"));
}

using Workspaces = Resuming;

TEST_F(Workspaces, ANewRunSetsOnlyLaminasFilesAside) {
  for (const std::string own : {"notes.txt", "checkpoint/step5-worker0", "job.conf"}) {
    WriteBytes("runs/toy/" + own, "mine");
  }
  Run({}, false);
  Run({"train_steps=3"}, false);
  Run({"train_steps=4"}, false);
  for (const std::string own : {"notes.txt", "checkpoint/step5-worker0", "job.conf"}) {
    EXPECT_EQ(ReadBytes("runs/toy/" + own), "mine");
  }
  EXPECT_EQ(ReadModel("runs/toy/previous/1/checkpoint/step20.safetensors").step, 20);
  EXPECT_EQ(ReadModel("runs/toy/previous/2/model.safetensors").step, 3);
  EXPECT_EQ(Job::FromFile("runs/toy/job.lamina.conf").proto().train_steps(), 4);
  EXPECT_FALSE(fs::exists("runs/toy/checkpoint/step20.safetensors"));
}

TEST_F(Workspaces, HaveOneRunAtATime) {
  const Workspace held("runs/toy");
  EXPECT_THAT(ErrorOf([] { Run({}); }), HasSubstr("another run"));
}

TEST_F(Workspaces, CanStartFromTheirOwnModel) {
  const NamedBlobs trained = WeightsOf(Run({}, false).model);
  EXPECT_TRUE(Near(
      WeightsOf(Run({"train_steps=0", "checkpoint_path=runs/toy/model.safetensors"}, false).model),
      trained, 0));
  EXPECT_THAT(ReadBytes("runs/toy/job.conf"), HasSubstr("previous/1/model.safetensors"));
}

TEST_F(Workspaces, StayAsTheyAreWhenWeightsDoNotFit) {
  Run({}, false);
  EXPECT_THAT(ErrorOf([] {
                Run({"checkpoint_path=runs/toy/model.safetensors",
                     "layer.fc2.innerproduct_conf.num_output=5"},
                    false);
              }),
              Mentions("fc2.weight", "[3, 12]", "[5, 12]"));
  WriteSafetensors("other.safetensors", {{{"head.weight", Blob({2})}}, {}});
  EXPECT_THAT(ErrorOf([] { Run({"checkpoint_path=other.safetensors"}, false); }),
              Mentions("head.weight", "fc1.weight"));
  EXPECT_FALSE(fs::exists("runs/toy/previous"));
}

}  // namespace
}  // namespace lamina::test
