// However a batch is cut up, among ranks or into passes, it trains what one process does.
#include <nlohmann/json.hpp>
#include <sstream>

#include "data/array_file.h"
#include "mpi/support.h"

namespace lamina::test {
namespace {

using Json = nlohmann::json;

std::vector<Json> MetricLines(const fs::path& workspace) {
  std::vector<Json> reports;
  std::istringstream lines(ReadBytes(workspace / "metrics.jsonl"));
  for (std::string line; std::getline(lines, line);) reports.push_back(Json::parse(line));
  return reports;
}

void ExpectSameReports(const fs::path& workspace, const fs::path& expected_workspace) {
  const Json actual = Json(MetricLines(workspace)).flatten();
  const Json expected = Json(MetricLines(expected_workspace)).flatten();
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [key, value] : expected.items()) {
    if (value.is_number_float()) {
      const double wanted = value;
      EXPECT_NEAR(actual.at(key).get<double>(), wanted, 1e-5 * std::max(wanted, 1.0)) << key;
    } else {
      EXPECT_EQ(actual.at(key), value) << key;
    }
  }
}

class SeveralRanks : public RanksTest {
 protected:
  void ExpectAsOneProcess(const std::string& settings, const std::vector<std::string>& splits) {
    TrainIn("one", settings);
    for (const std::string& split : splits) {
      SCOPED_TRACE(fmt::format("{} {}", settings, split));
      const Outcome outcome = TrainIn("many", fmt::format("{} {}", settings, split));
      EXPECT_THAT(outcome.err, Not(HasSubstr("differ from rank 0")));
      EXPECT_TRUE(SameModels("many", "one"));
      ExpectSameReports("many", "one");
    }
  }
};
LAMINA_ON_EACH_DEVICE(SeveralRanks);

const std::string kSgd = "--set updater.type=kSGD --set updater.momentum=0.9 ";
const std::vector<std::string> kSplits{"--ranks 2", "--ranks 3", "--set accumulation=3",
                                       "--ranks 2 --set accumulation=2"};

// An epoch ends in a batch of 2 rows, which leaves the third rank none.
TEST_P(SeveralRanks, MatchOneProcess) { ExpectAsOneProcess("", kSplits); }

TEST_P(SeveralRanks, DrawTheSameMasksFromAStream) {
  WriteBytes("job.conf", ToyJobText(R"(
    layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 12 } }
    layer { name: "drop" type: kDropout }
    layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss })"));
  ExpectAsOneProcess("--set updater.type=kSGD --set layer.data.store_conf.stream=true", kSplits);
}

TEST_P(SeveralRanks, WeighClassesAndClipOverTheWholeBatch) {
  ExpectAsOneProcess(kSgd +
                         "--set updater.clip_norm=0.5 --set validation_split=0.2 "
                         "--set layer.loss.softmaxloss_conf.ignore_label=1 "
                         "--set 'layer.loss.softmaxloss_conf.class_weight=[1,2,5]'",
                     kSplits);
}

TEST_P(SeveralRanks, PoolBatchStatisticsAndAugmentAlike) {
  WriteBytes("job.conf", ToyJobText(R"(
    layer { name: "conv" type: kConvolution convolution_conf { num_filters: 4 pad: 1 } }
    layer { name: "norm" type: kBatchNorm }
    layer { name: "relu" type: kReLU }
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss })"));
  WriteNpy("train_x.npy", RandomBlob({50, 2, 5, 6}, 1));
  WriteNpy("test_x.npy", RandomBlob({21, 2, 5, 6}, 2));
  const std::string settings = kSgd + "--set layer.data@train.augment_conf.pad=1 ";
  ExpectAsOneProcess(settings, {"--ranks 2", "--ranks 3"});

  const Outcome own = TrainIn("own", settings + "--ranks 2 --set layer.norm.bm_conf.per_rank=true");
  EXPECT_THAT(own.err, Not(HasSubstr("differ from rank 0")));
  EXPECT_FALSE(SameModels("own", "one"));
}

TEST_P(SeveralRanks, RunRecurrentLayersAlike) {
  WriteBytes("job.conf", ToyJobText(R"(
    layer { name: "gru" type: kGRU gru_conf { dim_hidden: 40 } }
    layer { name: "lstm" type: kLSTM lstm_conf { dim_hidden: 9 last_step: true } }
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss })"));
  WriteNpy("train_x.npy", RandomBlob({50, 5, 6}, 1));
  WriteNpy("test_x.npy", RandomBlob({21, 5, 6}, 2));
  ExpectAsOneProcess(kSgd, {"--ranks 2 --set accumulation=2"});
}

TEST_P(SeveralRanks, SampleAnRbmAlike) {
  WriteBytes("job.conf", ToyJobText(R"(layer { name: "rbm" type: kRBM rbm_conf { hdim: 5 } })"));
  ExpectAsOneProcess(kSgd, {"--ranks 3", "--set accumulation=2"});
}

TEST_P(SeveralRanks, FillSeveralBuckets) {
  WriteBytes("job.conf", ToyJobText(R"(
    layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 300 } }
    layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 300 } }
    layer { name: "tanh" type: kTanh }
    layer { name: "fc3" type: kInnerProduct innerproduct_conf { num_output: 300 } }
    layer { name: "fc4" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss })"));
  const std::string check = "check job.conf --set updater.type=kSGD ";
  EXPECT_GT(Json::parse(Lamina(check + "--ranks 2 --json").out)["buckets"].size(), 2);
  EXPECT_THAT(Lamina(check).out, HasSubstr("fuse_update"));
  EXPECT_THAT(Lamina(check + "--ranks 2").out, Not(HasSubstr("fuse_update")));
  ExpectAsOneProcess("--set updater.type=kSGD", {"--ranks 3", "--ranks 4", "--ranks 5"});
}

TEST_P(SeveralRanks, TakeSixtyFiveRowsUnderMpirunAndSpeakOnce) {
  WriteToyData("train", 65, 1);
  const std::string settings = "--set layer.data@train.store_conf.batchsize=64";
  TrainIn("one", settings);
  const Outcome two = Shell(kMpirun + "-n 2 " + TrainCommand(settings + " --workspace two --json"));
  ASSERT_EQ(two.status, 0) << two.err;
  EXPECT_TRUE(SameModels("two", "one"));
  ExpectSameReports("two", "one");
  EXPECT_EQ(Json::parse(two.out)["ranks"], 2);
  EXPECT_EQ(Occurrences(two.err, "64 rows a batch: 32 for each of 2 ranks"), 1) << two.err;
}

TEST_P(SeveralRanks, ResumeOnAnyNumber) {
  TrainIn("one", "");
  TrainIn("two", "--ranks 2");
  for (const int ranks : {1, 2, 3}) {
    TrainIn("run", "--ranks 2 --set train_steps=9");
    EXPECT_THAT(TrainIn("run", fmt::format("--resume --ranks {}", ranks)).err,
                HasSubstr("resuming from"));
    EXPECT_TRUE(ranks == 2 ? SameModels("run", "two", 0) : SameModels("run", "one")) << ranks;
  }
}

TEST_P(SeveralRanks, StopEarlyTogether) {
  ExpectAsOneProcess(
      "--set validation_split=0.3 --set early_stopping.patience=1 --set validate_freq=2 "
      "--set train_steps=500 --set updater.type=kSGD --set updater.learning_rate.base_lr=0.5",
      {"--ranks 2"});
  EXPECT_LT(LastCheckpoint("many"), 500);
}

TEST_P(SeveralRanks, AreTimedAndTakeSingasWorkers) {
  const Outcome timed = Lamina("bench job.conf --ranks 2 --json");
  EXPECT_EQ(Json::parse(timed.out)["ranks"], 2) << timed.err;
  const Outcome singa =
      Lamina("-conf job.conf --ranks 2 --set cluster.nworkers_per_group=2 --workspace two");
  EXPECT_EQ(singa.status, 0);
  EXPECT_THAT(singa.err, Not(HasSubstr("asks for")));
  TrainIn("one", "");
  EXPECT_TRUE(SameModels("two", "one"));
}

using NamedGpu = GpuTest;

TEST_F(NamedGpu, NeedNoLauncherToBeTyped) {
  WriteBytes("job.conf", ToyJobText());
  for (const std::string flags : {"--device gpu:0,0", "--set 'gpu=[0,0]'"}) {
    const Outcome outcome = Shell("lamina train job.conf --json " + flags);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(Json::parse(outcome.out)["ranks"], 2);
  }
}

}  // namespace
}  // namespace lamina::test
