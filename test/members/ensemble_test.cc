// A job's ensemble: its members are the runs that `train` makes alone, and its model is their mean.
#include <fmt/format.h>

#include <atomic>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "lamina/predictor.h"
#include "lamina/trainer.h"
#include "model/model_file.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

class Ensembles : public DeviceTest {
 protected:
  static constexpr const char* kLayers = R"(
      layer { name: "fc1"  type: kInnerProduct  innerproduct_conf { num_output: 16  bias_term: false } }
      layer { name: "norm" type: kBatchNorm }
      layer { name: "act"  type: kTanh }
      layer { name: "drop" type: kDropout  dropout_conf { dropout_ratio: 0.2 } }
      layer { name: "fc2"  type: kInnerProduct  innerproduct_conf { num_output: 3 }  param { name: "w" } }
      layer { name: "loss" type: kSoftmaxLoss })";

  static Job Alone(const std::string& workspace, std::vector<std::string> overrides = {},
                   const std::string& layers = kLayers) {
    overrides.push_back("cluster.workspace=" + workspace);
    return ToyJob(overrides, layers);
  }

  static Job Together(Job job, int size, const std::vector<std::string>& settings = {}) {
    job.proto().mutable_ensemble()->set_size(size);
    for (const std::string& each : settings)
      job.proto().mutable_ensemble()->add_member()->add_set(each);
    return job;
  }

  static NamedBlobs MemberOf(const fs::path& model, int member) {
    NamedBlobs own;
    const std::string prefix = fmt::format("member{}.", member);
    for (const auto& [name, blob] : WeightsOf(model)) {
      if (name.starts_with(prefix)) own[name.substr(prefix.size())] = blob;
    }
    return own;
  }

  void ExpectMeanOfMembers(const std::vector<std::string>& overrides,
                           const std::string& layers) const {
    const Blob rows = RandomBlob({5, 6}, 9);
    const auto predict = [&](const Job& job) {
      const Predictor model(TrainHere(job).model, {.device = "cpu"});
      const Blob predicted = model.Predict(rows);
      for (float& value : predicted.span<float>())
        value = model.gives_log_probabilities() ? std::exp(value) : value;
      return predicted;
    };
    const Blob actual = predict(Together(Alone("all", overrides, layers), 3));
    const Blob mean(actual.shape());
    for (int seed = 0; seed < 3; ++seed) {
      Job job = Alone("one", overrides, layers);
      job.proto().set_seed(job.proto().seed() + seed);
      const Blob own = predict(job);
      for (int64_t i = 0; i < own.size(); ++i) mean.data<float>()[i] += own.data<float>()[i] / 3;
    }
    EXPECT_TRUE(Near(actual, mean, 1e-4)) << layers;
  }
};
LAMINA_ON_EACH_DEVICE(Ensembles);

TEST_P(Ensembles, CanAverageTheLogits) {
  const Blob rows = RandomBlob({5, 6}, 9);
  const auto log_odds = [&](const Job& job) {
    const Blob predicted = Predictor(TrainHere(job).model, {.device = "cpu"}).Predict(rows);
    return std::log(predicted.span<float>()[0] / predicted.span<float>()[1]);
  };
  const std::vector<std::string> fast{"updater.learning_rate.base_lr=0.3"};
  Job second = Alone("one", fast);
  second.proto().set_seed(second.proto().seed() + 1);
  const float mean = (log_odds(Alone("one", fast)) + log_odds(second)) / 2;
  Job both = Together(Alone("all", fast), 2);
  EXPECT_GT(std::abs(log_odds(both) - mean), 0.01);
  both.Set("ensemble.average=SCORES");
  EXPECT_NEAR(log_odds(both), mean, 1e-3);
}

TEST_P(Ensembles, EachMemberIsTheRunThatTrainMakesWithItsSettings) {
  const std::vector<std::string> settings{
      "updater.learning_rate.base_lr=0.003", "updater.weight_decay=0.5",
      "layer.drop.dropout_conf.dropout_ratio=0.5", "layer.fc1.innerproduct_conf.num_output=300",
      "train_steps=7"};
  const TrainResult all =
      TrainHere(Together(Alone("all", {"seed=4", "validation_split=0.2"}), 6, settings));
  for (int i = 0; i < 6; ++i) {
    const TrainResult one = TrainHere(Alone("one", {fmt::format("seed={}", 4 + i), "split_seed=4",
                                                    "validation_split=0.2", settings[i % 5]}));
    EXPECT_TRUE(Near(MemberOf(all.model, i), WeightsOf(one.model), 1e-4)) << i;
  }
  EXPECT_EQ(all.step, 20);
  EXPECT_EQ(all.scores.at(Phase::kVal).rows, 10);
  EXPECT_NEAR(all.scores.at(Phase::kTest).values.at("loss"),
              lamina::Test(all.model, {.device = GetParam()}).values.at("loss"), 1e-6);
  EXPECT_THAT(ReadBytes("all/members.csv"),
              Mentions("member,status,seed,step,", "val_loss", "\n4,done,8,7,"));
}

TEST_P(Ensembles, TheModelPredictsTheMean) {
  ExpectMeanOfMembers({}, kLayers);
  const std::vector<std::string> targets{"layer.data.store_conf.label_path=train_t.npy",
                                         "test_steps=0"};
  for (const char* loss : {"kMSELoss", "kSigmoidLoss"}) {
    ExpectMeanOfMembers(targets, fmt::format(R"(
        layer {{ name: "fc"  type: kInnerProduct  innerproduct_conf {{ num_output: 2 }} }}
        layer {{ name: "loss"  type: {} }})",
                                             loss));
  }
  // The persistent kernel has no such layers, so these members take turns.
  ExpectMeanOfMembers({}, R"(
      layer { name: "fc"  type: kInnerProduct  innerproduct_conf { num_output: 3 } }
      layer { name: "log"  type: kLogSoftmax }
      layer { name: "loss"  type: kNLLLoss }
      layer { name: "hits"  type: kAccuracy  srclayers: "log" })");
}

TEST_P(Ensembles, AMemberThatDivergesIsLeftOutAlone) {
  const std::vector<std::string> settings{"seed=0", "updater.learning_rate.base_lr=1e38", "seed=2"};
  const TrainResult all = TrainHere(Together(Alone("all"), 3, settings));
  const TrainResult sound = TrainHere(Together(Alone("sound", {"seed=0"}), 3));
  EXPECT_TRUE(MemberOf(all.model, 1).empty());
  for (const int i : {0, 2}) EXPECT_TRUE(Near(MemberOf(all.model, i), MemberOf(sound.model, i), 0));
  EXPECT_THAT(ReadBytes("all/members.csv"), HasSubstr("\n1,diverged,1,"));
  EXPECT_TRUE(Near(WeightsOf(TrainHere(Together(Alone("all"), 3, settings), true).model),
                   WeightsOf("all/model.safetensors"), 0));
  EXPECT_THAT(RunErrorOf([&] { TrainHere(Together(Alone("none", {settings[1]}), 2)); }),
              HasSubstr("every member diverged"));
}

TEST_P(Ensembles, EachMemberStopsEarlyOnItsOwnFold) {
  const std::vector<std::string> overrides{
      "train_steps=400", "validation_folds=3", "early_stopping.patience=2",
      "test_freq=5",     "validate_freq=5",    "updater.learning_rate.base_lr=0.05",
      "seed=0"};
  const TrainResult all = TrainHere(Together(Alone("all", overrides), 3));
  std::set<int64_t> best_steps;
  std::ifstream table("all/members.csv");
  std::string row;
  std::getline(table, row);
  for (int i = 0; i < 3; ++i) {
    Job job = Alone("one", overrides);
    for (const char* field : {"seed", "validation_fold"}) job.Set(fmt::format("{}={}", field, i));
    job.Set("split_seed=0");
    const TrainResult one = TrainHere(job);
    best_steps.insert(one.best_step.value());
    std::getline(table, row);
    EXPECT_NEAR(std::stod(row.substr(row.rfind(',') + 1)),
                one.scores.at(Phase::kTest).values.at("loss"), 1e-3);
    EXPECT_TRUE(Near(MemberOf(all.model, i), WeightsOf(one.model), 1e-4)) << i;
  }
  EXPECT_GT(best_steps.size(), 1);
  EXPECT_LT(all.step, 400);
}

TEST_P(Ensembles, AStoppedRunResumesToTheSameBits) {
  const auto job = [](const std::string& workspace) {
    return Together(
        Alone(workspace, {"train_steps=60", "validation_split=0.2", "early_stopping.patience=3",
                          "layer.fc1.innerproduct_conf.num_output=400"}),
        5);
  };
  const TrainResult unbroken = TrainHere(job("unbroken"));
  std::atomic<bool> stop = false;
  const TrainResult stopped = Train(
      job("broken"), {.device = GetParam(),
                      .stop = &stop,
                      .report = [&](Phase, int64_t step, const Scores&) { stop = step >= 10; }});
  EXPECT_EQ(stopped.step, 10);
  EXPECT_TRUE(stopped.model.empty());
  EXPECT_GT(lamina::Test("broken/checkpoint/step10.safetensors", {.device = "cpu"}).rows, 0);
  EXPECT_TRUE(Near(WeightsOf(TrainHere(job("broken"), true).model), WeightsOf(unbroken.model), 0));
  EXPECT_EQ(ReadBytes("broken/members.csv"), ReadBytes("unbroken/members.csv"));
  EXPECT_THAT(ErrorOf([&] { TrainHere(Together(job("broken"), 4), true); }),
              Mentions("cannot resume from", "it has 5 members, and the job has 4"));
}

TEST_P(Ensembles, AModelGivesItsMembersToAnEnsembleOrToOneNet) {
  const TrainResult all = TrainHere(Together(Alone("all"), 3));
  std::vector<std::string> loads{"train_steps=0", "checkpoint_path=" + all.model.string()};
  EXPECT_TRUE(Near(WeightsOf(TrainHere(Together(Alone("again", loads), 3)).model),
                   WeightsOf(all.model), 0));
  EXPECT_THAT(ErrorOf([&] { TrainHere(Alone("one", loads)); }), HasSubstr("checkpoint_prefix"));
  loads.emplace_back("checkpoint_prefix=member2.");
  EXPECT_TRUE(Near(WeightsOf(TrainHere(Alone("one", loads)).model), MemberOf(all.model, 2), 0));
  EXPECT_THAT(ErrorOf([&] { TrainHere(Alone("all"), true); }), HasSubstr("it is of an ensemble"));

  const auto compared = nlohmann::json::parse(Shell("lamina report all --json").out);
  EXPECT_EQ(compared["runs"]["all"]["test"]["loss"], all.scores.at(Phase::kTest).values.at("loss"));
}

TEST_P(Ensembles, ACheckpointOfFormat1Resumes) {
  const fs::path stored = SourceFolder() / "test/formats/1";
  WriteBytes("run/checkpoint/step9.safetensors", ReadBytes(stored / "ensemble-step9.safetensors"));
  const Job job = Job::FromFile(stored / "job.conf", {"ensemble.size=2", "precision=kFP32"});
  const fs::path model = TrainHere(job, true).model;
  EXPECT_FALSE(fs::exists("run/previous"));
  EXPECT_TRUE(Near(MemberOf(model, 0), WeightsOf(stored / "model.safetensors"), 1e-4));
}

TEST_P(Ensembles, MistakesAreRefusedBeforeTraining) {
  const auto error = [&](int size, const std::vector<std::string>& settings) {
    return ErrorOf([&] { TrainHere(Together(Alone("all"), size, settings)); });
  };
  EXPECT_THAT(error(0, {}), HasSubstr("size is 0"));
  EXPECT_THAT(error(1, {"seed=1", "seed=2"}), HasSubstr("2 member blocks"));
  EXPECT_THAT(error(2, {"updater.rate=1"}), HasSubstr("rate"));
  EXPECT_THAT(error(2, {"gpu=1"}), HasSubstr("a member cannot set"));
  EXPECT_THAT(error(2, {"seed=1", "layer.fc1.innerproduct_conf.num_output=0"}),
              Mentions("member 1", "num_output"));
  EXPECT_THAT(error(2, {"seed=1", "layer.data.store_conf.std_value=2"}),
              HasSubstr("members 0 and 1 read or encode"));
  EXPECT_THAT(error(2, {"seed=1", "layer.fc2.innerproduct_conf.num_output=4"}),
              Mentions("member 1", "kSoftmaxLoss of [4]", "kSoftmaxLoss of [3]"));
  EXPECT_FALSE(fs::exists("all"));
  EXPECT_THAT(ErrorOf([&] { Trainer(Together(Alone("all"), 2)); }),
              HasSubstr("can run an ensemble"));
}

}  // namespace
}  // namespace lamina::test
