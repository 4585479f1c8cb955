// `lamina sweep`, against `lamina train`.
#include "sweep/sweep.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "data/array_file.h"
#include "support/fixtures.h"
#include "table/table_fixture.h"

namespace lamina::test {
namespace {

const char* const kRate = "updater.learning_rate.base_lr";

class Sweeps : public DeviceTest {
 protected:
  using Row = std::map<std::string, std::string>;

  void SetUp() override {
    DeviceTest::SetUp();
    WriteBytes("toy.conf", ToyJobText());
  }

  Outcome Sweep(const std::string& flags, int status = 0) const {
    Outcome outcome = Lamina("sweep toy.conf --workspace s " + flags);
    EXPECT_EQ(outcome.status, status) << flags << '\n' << outcome.err;
    return outcome;
  }
  static std::vector<Row> Trials(const std::string& workspace = "s") {
    const TextRows cells =
        CellsOf(workspace + "/sweep.csv", Settings("format { header_rows: 1 footer_rows: 0 }"));
    std::vector<Row> rows(cells.size() - 1);
    for (size_t r = 0; r < rows.size(); ++r) {
      for (size_t c = 0; c < cells[0].size(); ++c) rows[r][cells[0][c]] = cells[r + 1][c];
    }
    return rows;
  }
  static std::vector<std::string> Column(const std::string& name) {
    std::vector<std::string> cells;
    for (const Row& row : Trials()) cells.push_back(row.at(name));
    return cells;
  }
  // On a GPU, trials that run side by side are scored by another kernel than a lone net is.
  double rounding() const { return GetParam() == "gpu" ? 1e-5 : 0; }
  // The run that `train` makes of a row's trial.
  TrainResult TrainAlone(const Row& row, std::vector<std::string> overrides) const {
    for (const auto& [name, value] : row) {
      if (name == "seed" || name.find('.') != std::string::npos)
        overrides.push_back(fmt::format("{}={}", name, value));
    }
    return TrainHere(ToyJob(overrides));
  }
};
LAMINA_ON_EACH_DEVICE(Sweeps);

TEST_P(Sweeps, EachTrialOfAGridIsTheRunThatTrainMakes) {
  const Outcome outcome = Sweep(fmt::format(
      "--vary {}=0.0001,0.03 --vary layer.data.store_conf.batchsize=4,8 --seeds 2 --seed 7 --json",
      kRate));
  EXPECT_THAT(outcome.err, Mentions("a tenth", "4 settings x 2 seeds", "trial 8/8"));
  const std::vector<Row> rows = Trials();
  ASSERT_EQ(rows.size(), 8);
  EXPECT_THAT(Column("seed"), ElementsAre("7", "8", "7", "8", "7", "8", "7", "8"));
  EXPECT_THAT(Column("status"), testing::Each("done"));
  std::map<double, size_t> by_mean_loss;
  for (size_t r = 0; r < rows.size(); ++r) {
    const Scores scores = TrainAlone(rows[r], {"validation_split=0.1"}).scores.at(Phase::kVal);
    const double own = std::stod(rows[r].at("loss"));
    EXPECT_NEAR(own, scores.values.at("loss"), rounding()) << r;
    EXPECT_EQ(std::stod(rows[r].at("accuracy")), scores.values.at("accuracy"));
    if (r % 2 == 1) by_mean_loss[(std::stod(rows[r - 1].at("loss")) + own) / 2] = r - 1;
  }
  const auto& [loss, best] = *by_mean_loss.begin();
  const auto json = nlohmann::json::parse(outcome.out);
  EXPECT_DOUBLE_EQ(json["best"]["loss"], loss);
  EXPECT_NEAR(json["best"]["loss_std"],
              std::sqrt(2) * std::abs(std::stod(rows[best].at("loss")) - loss), 1e-12);
  const NamedBlobs kept = WeightsOf("s/model.safetensors");
  EXPECT_TRUE(Near(kept, WeightsOf(TrainAlone(rows[best], {"validation_split=0.1"}).model), 0));
  ASSERT_EQ(Lamina("train s/job.conf --workspace again").status, 0);
  EXPECT_TRUE(Near(kept, WeightsOf("again/model.safetensors"), 0));
  EXPECT_EQ(Glob("s/sweep-trials/*.safetensors").size(), 1);
  EXPECT_THAT(ReadBytes("s/report.html"),
              Mentions("The effect of base_lr", "The effect of data.batchsize", "\"#4\""));
}

TEST_P(Sweeps, FoldsAreThoseOfTheJobsOwnFields) {
  EXPECT_THAT(Sweep("--folds 3").out, HasSubstr(" ± "));
  ASSERT_THAT(Column("fold"), ElementsAre("0", "1", "2"));
  for (const Row& row : Trials()) {
    const TrainResult alone =
        TrainAlone(row, {"validation_folds=3", "validation_fold=" + row.at("fold")});
    EXPECT_NEAR(std::stod(row.at("loss")), alone.scores.at(Phase::kVal).values.at("loss"),
                rounding());
  }
}

TEST_P(Sweeps, ATrialThatDivergesStopsAlone) {
  const std::string wild = fmt::format("--set updater.type=kSGD --vary {}=1e30", kRate);
  const Outcome outcome = Sweep(wild + ",0.01");
  EXPECT_THAT(outcome.err, HasSubstr("diverged at step"));
  EXPECT_THAT(Column("status"), ElementsAre("diverged", "done"));
  EXPECT_THAT(Column("loss"), ElementsAre("", Not("")));
  EXPECT_THAT(ReadBytes("s/job.conf"), HasSubstr("base_lr: 0.01"));
  EXPECT_THAT(Sweep(wild, 1).err, HasSubstr("there is no model"));
  EXPECT_FALSE(fs::exists("s/model.safetensors"));
  EXPECT_TRUE(fs::exists("s/previous/1/model.safetensors") && fs::exists("s/previous/1/sweep.csv"));
}

TEST_P(Sweeps, HalvingStopsTheWorseAndTrainsTheBestAsIfUnbroken) {
  const std::string flags =
      fmt::format("--vary {}=1e-6,0.03,1e-5,0.01 --set validation_split=0.4", kRate);
  EXPECT_THAT(Sweep(flags + " --halving 2").out, Mentions("stopped at 1/2", "stopped at 1/4"));
  EXPECT_THAT(Column("steps"), ElementsAre("5", "20", "5", "10"));
  EXPECT_THAT(Column("status"), ElementsAre("stopped", "done", "stopped", "stopped"));
  EXPECT_TRUE(Near(WeightsOf("s/model.safetensors"),
                   WeightsOf(TrainAlone(Trials()[1], {"validation_split=0.4"}).model), 0));
  EXPECT_THAT(Sweep(flags + " --halving 2 --resume").err, Not(HasSubstr("trial 1/")));
  Sweep(flags + " --resume");
  EXPECT_THAT(Column("steps"), testing::Each("20"));
  EXPECT_THAT(Sweep(flags + " --halving 2 --resume").out, Not(HasSubstr("stopped")));
}

TEST_P(Sweeps, HalvingGoesOnWithTheNextIfTheBestDiverges) {
  Sweep(
      "--halving 2 --set updater.type=kSGD --set validation_split=0.4 --set "
      "updater.learning_rate.type=kFixedStep "
      "--set updater.learning_rate.fixedstep_conf.step=0,15 "
      "--vary 'updater.learning_rate.fixedstep_conf.step_lr=[0.2,1e30],[1e-6,1e-6]'");
  EXPECT_THAT(Column("status"), ElementsAre("diverged", "done"));
  EXPECT_THAT(ReadBytes("s/job.conf"), HasSubstr("1e-06"));
}

TEST_P(Sweeps, WarnOfSettingsThatCannotBeCompared) {
  const std::string scales = "--vary layer.loss.softmaxloss_conf.scale=1,0.1";
  EXPECT_THAT(Sweep(scales).err, HasSubstr("change the loss itself"));
  EXPECT_THAT(Sweep(scales + " --metric accuracy").err, Not(HasSubstr("warning")));
  EXPECT_THAT(Sweep("--vary validation_split=0.1,0.5 --folds 2").err,
              HasSubstr("give the same job"));
}

TEST_P(Sweeps, RangesGiveWholeNumbersOnlyToFieldsThatNeedThem) {
  Sweep(
      "--trials 4 --vary updater.weight_decay=0..1 --vary "
      "layer.data.store_conf.batchsize=log:2..16 --metric accuracy");
  EXPECT_THAT(Column("updater.weight_decay"), testing::Each(testing::StartsWith("0.")));
  EXPECT_THAT(Column("layer.data.store_conf.batchsize"),
              testing::Each(testing::MatchesRegex("[0-9]+")));
  const std::vector<Row> rows = Trials();
  const Row& best = *std::ranges::max_element(
      rows, {}, [](const Row& row) { return std::stod(row.at("accuracy")); });
  EXPECT_THAT(ReadBytes("s/job.conf"),
              HasSubstr("weight_decay: " + best.at("updater.weight_decay")));
}

TEST_P(Sweeps, AMistakeInAnySettingIsRefusedBeforeTraining) {
  for (const auto& [flags, cause] : std::vector<std::pair<std::string, std::string>>{
           {"--vary updater.learning_rate.base_l=1,2", "base_lr"},
           {"--vary layer.data.store_conf.batchsize=8,many", "batchsize=many"},
           {"--vary updater.momentum=0.5,-1", "must be in"},
           {"--vary layer.fc2.innerproduct_conf.num_output=3,2", "outside the range"},
           {"--vary layer.data@train.store_conf.path=train_x.npy,none.npy", "none.npy"},
           {"--vary seed=1,2", "--seeds"},
           {"--vary epochs=1 --vary epochs=2", "twice"},
           {"--metric acuracy", "did you mean \"accuracy\""},
           {"--set validate_steps=0", "needs validation"},
           {"--folds 1", "[2, 1000]"}}) {
    EXPECT_THAT(Sweep(flags, 2).err, HasSubstr(cause)) << flags;
    EXPECT_FALSE(fs::exists("s")) << flags;
  }
}

TEST_P(Sweeps, ResumingKeepsFinishedTrialsUnlessTheirJobOrDataHasChanged) {
  const std::string vary = fmt::format("--resume --vary {}=0.03,0.001", kRate);
  Sweep(vary);
  EXPECT_THAT(Sweep(vary + ",0.002").err, Mentions("2 of 3 trials finished", "trial 1/1"));
  EXPECT_THAT(Sweep(fmt::format("--resume --vary {}=0.001", kRate)).err,
              HasSubstr("best settings again"));
  EXPECT_TRUE(Near(WeightsOf("s/model.safetensors"),
                   WeightsOf(TrainAlone(Trials()[0], {"validation_split=0.1"}).model), 0));
  EXPECT_THAT(Sweep(vary + " --set train_steps=5").err, HasSubstr("trial 2/2"));
  WriteToyData("train", 50, 99);
  EXPECT_THAT(Sweep(vary).err, Mentions("no earlier trial", "trial 2/2"));
  EXPECT_TRUE(fs::exists("s/previous/4/model.safetensors"));
  for (const char* steps : {"train_steps=1", "train_steps=10"}) {
    fs::copy(TrainHere(ToyJob({steps})).model, "start.safetensors",
             fs::copy_options::overwrite_existing);
    EXPECT_THAT(Sweep(vary + " --set checkpoint_path=start.safetensors").err,
                HasSubstr("trial 2/2"));
  }
}

TEST_P(Sweeps, ASignalOrAKillLosesNoFinishedTrial) {
  const std::string flags =
      "--vary train_steps=5,20000,6,60000 --set disp_freq=0 --set validate_freq=0";
  ASSERT_EQ(Lamina("sweep toy.conf --workspace whole " + flags).status, 0);
  for (const auto& [signal, status] : {std::pair("TERM", 143), {"KILL", 137}}) {
    fs::remove_all("s");
    const Outcome stopped = Shell(
        fmt::format("lamina sweep toy.conf --workspace s {} --device {} & "
                    "until [ $(ls s/sweep-trials/*.json | wc -l) -ge 2 ]; do sleep 0.005; done; "
                    "kill -{} $!; wait $!",
                    flags, GetParam(), signal));
    EXPECT_EQ(stopped.status, status) << stopped.err;
    // Which trials end first depends on how the threads take them.
    EXPECT_THAT(Sweep(flags + " --resume").err,
                testing::ContainsRegex("[23] of 4 trials finished"));
    EXPECT_EQ(Trials(), Trials("whole"));
    EXPECT_TRUE(Near(WeightsOf("s/model.safetensors"), WeightsOf("whole/model.safetensors"), 0));
  }
}

TEST_P(Sweeps, RanksDivideTheTrialsAndGiveTheSameResults) {
  if (!fs::exists(BuildFolder() / "lib/lamina/mpi.so")) GTEST_SKIP() << "there is no MPI module";
  setenv("LSAN_OPTIONS", "detect_leaks=0", 1);  // Open MPI leaks, in plugins that it unloads.
  const std::string flags =
      fmt::format("--vary {}=0.03,1e-5,0.01,0.02,1e-4 --halving 2 --threads 1", kRate);
  Sweep(flags);
  const Outcome outcome =
      Shell(fmt::format("lamina sweep toy.conf --workspace two {} --device {}", flags,
                        GetParam() == "gpu" ? "gpu:0,0" : "cpu --ranks 2"));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, Mentions("on 2 ranks", "trial 5/5"));
  std::vector<Row> divided = Trials("two");
  ASSERT_EQ(divided.size(), 5);
  for (size_t r = 0; const Row& row : Trials()) {
    EXPECT_NEAR(std::stod(std::exchange(divided[r++]["loss"], row.at("loss"))),
                std::stod(row.at("loss")), rounding());
  }
  EXPECT_EQ(divided, Trials());
  EXPECT_TRUE(Near(WeightsOf("two/model.safetensors"), WeightsOf("s/model.safetensors"), 0));
}

TEST_P(Sweeps, ATableIsReadOnceAndScoredInItsTargetsUnits) {
  std::string text = "x,town,y\n";
  for (int row = 0; row < 90; ++row)
    text +=
        fmt::format("{},t{},{}\n", row * 37 % 90, row % 9, 1000 + 100 * (row * 37 % 90) + row % 7);
  WriteBytes("t.csv", text);
  WriteBytes("toy.conf", R"(
    train_steps: 200  updater { type: kAdam  learning_rate { base_lr: 0.03 } }
    neuralnet {
      layer { name: "data" type: kTableInput store_conf { path: "t.csv" batchsize: 16 }
              table_conf { target: "y" split { test: 0.2 validation: 0.1 by_group: "town" } } }
      layer { name: "out" type: kInnerProduct innerproduct_conf { num_output: 1 } }
      layer { name: "loss" type: kMSELoss } })");
  const std::string log = Sweep(fmt::format("--vary {}=0,0.03 --folds 3", kRate)).err;
  EXPECT_EQ(log.find("90 rows of 3 columns"), log.rfind("90 rows of 3 columns"));
  const std::vector<std::string> errors = Column("rmse");
  ASSERT_EQ(errors.size(), 6);
  for (int fold = 0; fold < 3; ++fold)
    EXPECT_GT(std::stod(errors[fold]), 2 * std::stod(errors[3 + fold]));
  EXPECT_GT(std::stod(errors[0]), 100);
  EXPECT_EQ(Lamina("predict s/model.safetensors t.csv").status, 0);
}

class CountingReader : public DataReader {
 public:
  static inline int opened = 0;
  static inline int read = 0;

  DataSpec Open(const LayerProto&, DType real) override {
    ++opened;
    return {{{20, 2}, real}, BlobSpec{{20}, DType::kInt32}};
  }
  Dataset Read() override {
    ++read;
    return {Blob({20, 2}), Blob({20}, DType::kInt32)};
  }
};

TEST_P(Sweeps, OpenAndReadTheirDataOnce) {
  [[maybe_unused]] static const bool kAdded =
      (Registry::Global().Add<CountingReader>("counting_reader"), true);
  CountingReader::opened = CountingReader::read = 0;
  const auto load = [](const std::vector<std::string>& overrides) {
    Job job = Job::FromText(R"(
      train_steps: 2  updater { type: kSGD  learning_rate { base_lr: 0.1 } }
      neuralnet {
        layer { name: "data" user_type: "counting_reader" include: kTrain store_conf { batchsize: 4 } }
        layer { name: "out" type: kInnerProduct innerproduct_conf { num_output: 2 } }
        layer { name: "loss" type: kSoftmaxLoss } })");
    for (const std::string& assignment : overrides) job.Set(assignment);
    return job;
  };
  const sweep::Result result =
      sweep::Sweep({.load = load,
                    .variables = {sweep::Variable::Parse("updater.momentum=0,0.9")},
                    .seeds = 2,
                    .folds = 2},
                   {.device = GetParam()});
  EXPECT_EQ(result.records.size(), 8);
  EXPECT_TRUE(fs::exists(result.model));
  EXPECT_EQ(CountingReader::opened, 1);
  EXPECT_EQ(CountingReader::read, 1);
}

}  // namespace
}  // namespace lamina::test
