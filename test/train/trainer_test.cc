#include "lamina/trainer.h"

#include <cmath>
#include <set>

#include "data/array_file.h"
#include "lamina/predictor.h"
#include "model/model_file.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

constexpr const char* kNetWithState = R"(
  layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 12 } }
  layer { name: "norm" type: kBatchNorm }
  layer { name: "drop" type: kDropout dropout_conf { dropout_ratio: 0.2 } }
  layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 3 } }
  layer { name: "loss" type: kSoftmaxLoss })";

Dataset ToyRows(const std::string& name) {
  return {ArrayFile(name + "_x.npy").Read(DType::kFloat32),
          ArrayFile(name + "_y.npy").Read(DType::kInt32)};
}

Job WithoutPaths(Job job) {
  for (LayerProto& layer : *job.proto().mutable_neuralnet()->mutable_layer()) {
    if (!layer.has_store_conf()) continue;
    layer.mutable_store_conf()->clear_path();
    layer.mutable_store_conf()->clear_label_path();
  }
  return job;
}

std::set<fs::path> FilesHere() { return {fs::recursive_directory_iterator("."), {}}; }

class TrainerApi : public DeviceTest {
 protected:
  TrainerOptions FromFiles() const { return {.device = GetParam(), .quiet = true}; }
  TrainerOptions FromMemory() const {
    TrainerOptions options = FromFiles();
    options.data[Phase::kTrain]["data"] = ToyRows("train");
    options.data[Phase::kTest]["data"] = ToyRows("test");
    return options;
  }
  // The error that the toy job gives once `spoil` has changed its data.
  std::string Refusal(const std::function<void(TrainerOptions&, Dataset& train)>& spoil,
                      const std::vector<std::string>& overrides = {}) const {
    const Job job = WithoutPaths(ToyJob(overrides));
    TrainerOptions options = FromMemory();
    spoil(options, options.data[Phase::kTrain]["data"]);
    return ErrorOf([&] { const Trainer trainer(job, options); });
  }
};
LAMINA_ON_EACH_DEVICE(TrainerApi);

TEST_P(TrainerApi, FromMemoryGivesTheBitsOfTrainFromFiles) {
  const Job job = ToyJob({"validation_split=0.2"}, kNetWithState);
  const TrainResult expected = TrainHere(job);
  const TrainerOptions options = FromMemory();
  Trainer trainer(WithoutPaths(job), options);
  const TrainResult result = trainer.Run();
  EXPECT_TRUE(Near(trainer.params(), WeightsOf(expected.model), 0));
  EXPECT_EQ(result.step, 20);
  for (const Phase phase : kPhases)
    EXPECT_EQ(result.scores.at(phase).values, expected.scores.at(phase).values);
  EXPECT_TRUE(
      Near(options.data.at(Phase::kTrain).at("data").features, ToyRows("train").features, 0))
      << "holding rows out leaves the caller's blobs alone";
}

TEST_P(TrainerApi, NamesSomeInputsAndReadsTheOthersFromFiles) {
  const Job job = ToyJob({"test_steps=0", "layer.data.store_conf.batchsize=8"}, R"(
    layer { name: "extra" type: kArrayInput store_conf { path: "train_t.npy" batchsize: 8 } }
    layer { name: "both" type: kConcate srclayers: ["data", "extra"] concate_conf { concate_dim: 1 } }
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss srclayers: ["fc", "data"] })");
  TrainerOptions options = FromFiles();
  const Blob whole_numbers = Blob::From({50, 2}, std::vector<int32_t>(100, 3));
  options.data[Phase::kTrain]["extra"] = {whole_numbers};
  Trainer trainer(job, options);
  trainer.Run();
  WriteNpy("train_t.npy", whole_numbers.As(DType::kFloat32));
  EXPECT_TRUE(Near(trainer.params(), WeightsOf(TrainHere(job).model), 0));

  options.data[Phase::kTrain]["extra"] = {whole_numbers.Rows(0, 49)};
  EXPECT_THAT(ErrorOf([&] { const Trainer refused(job, options); }),
              Mentions("layer \"extra\"", "49 rows", "\"data\" has 50"));
}

TEST_P(TrainerApi, ManyStepsInOneCallEqualSingleSteps) {
  const Job job = ToyJob({"train_steps=40", "disp_freq=0"}, kNetWithState);
  Trainer at_once(job, FromFiles());
  Trainer singly(job, FromFiles());
  EXPECT_EQ(at_once.Step(37), 37);
  for (int i = 0; i < 37; ++i) {
    ASSERT_EQ(singly.Step(), 1);
    singly.Evaluate(Phase::kTest);  // This must not disturb training.
  }
  EXPECT_TRUE(Near(singly.params(), at_once.params(), 0));
  EXPECT_TRUE(Near(singly.state("second_moment"), at_once.state("second_moment"), 0));
  EXPECT_EQ(singly.training_scores().values, at_once.training_scores().values);
  EXPECT_EQ(singly.training_scores().rows, 5 * 50 + 2 * 8);

  EXPECT_FALSE(at_once.finished());
  EXPECT_EQ(at_once.Step(0), 0);
  EXPECT_EQ(at_once.Step(10), 3);
  EXPECT_TRUE(at_once.finished());
  EXPECT_EQ(at_once.step(), at_once.total_steps());
  EXPECT_EQ(at_once.Step(), 0);
  EXPECT_THAT(ErrorOf([&] { at_once.Step(-1); }), HasSubstr("-1 steps"));
}

TEST_P(TrainerApi, EvaluatesAsTestDoesOnTheSavedModel) {
  Trainer trainer(ToyJob(), FromFiles());
  const Scores before = trainer.Evaluate(Phase::kTest);
  trainer.Step(15);
  const Scores after = trainer.Evaluate(Phase::kTest);
  EXPECT_EQ(after.rows, 21);
  EXPECT_LT(after.values.at("loss"), 0.8 * before.values.at("loss"));
  trainer.SaveModel("model.safetensors");
  EXPECT_EQ(ReadModel("model.safetensors").step, 15);
  EXPECT_EQ(lamina::Test("model.safetensors", {.device = GetParam()}).values, after.values);
  EXPECT_THAT(ErrorOf([&] { trainer.Evaluate(Phase::kVal); }),
              Mentions("toy.conf:3", "no val net", "validation_split"));
  EXPECT_THAT(ErrorOf([&] { trainer.Evaluate(Phase::kTrain); }), HasSubstr("training_scores"));
}

TEST_P(TrainerApi, WritesNoFileUntilItIsAskedForTheModel) {
  const Job job = WithoutPaths(ToyJob({"checkpoint_freq=5", "keep_checkpoints=1"}));
  const std::set<fs::path> before = FilesHere();
  Trainer trainer(job, FromMemory());
  const TrainResult result = trainer.Run();
  EXPECT_EQ(FilesHere(), before);
  EXPECT_TRUE(result.workspace.empty() && result.model.empty());
  trainer.SaveModel("model.safetensors");
  EXPECT_EQ(Predictor("model.safetensors").Predict(ToyRows("test").features).shape(),
            Shape({21, 3}));
}

TEST_P(TrainerApi, RunRestoresTheBestParamsOnce) {
  const Job job = ToyJob({"train_steps=400", "validation_split=0.2", "early_stopping.patience=2"});
  const TrainResult expected = TrainHere(job);
  ASSERT_LT(expected.step, 400);
  int reports = 0;
  TrainerOptions options = FromFiles();
  options.report = [&](Phase, int64_t, const Scores&) { ++reports; };
  Trainer trainer(job, options);
  EXPECT_EQ(trainer.Step(400), expected.step);
  EXPECT_EQ(trainer.Run().best_step, expected.best_step);
  trainer.SaveModel("model.safetensors");
  EXPECT_EQ(ReadBytes("model.safetensors"), ReadBytes(expected.model));
  const int reports_at_the_end = reports;
  EXPECT_EQ(trainer.Run().best_step, expected.best_step);
  EXPECT_EQ(reports, reports_at_the_end);
}

TEST_P(TrainerApi, SetParamsActsAsACheckpointPathDoes) {
  for (const std::string precision : {"precision=kFP32", "precision=kBF16"}) {
    Trainer first(ToyJob({precision, "seed=7"}), FromFiles());
    first.Step(5);
    first.SaveModel("first.safetensors");
    Trainer loaded(ToyJob({precision, "checkpoint_path=first.safetensors"}), FromFiles());
    Trainer set(ToyJob({precision}), FromFiles());
    set.SetParams(first.params());
    EXPECT_EQ(set.Evaluate(Phase::kTest).values, first.Evaluate(Phase::kTest).values);
    loaded.Run();
    set.Run();
    EXPECT_TRUE(Near(set.params(), loaded.params(), 0)) << precision;
  }
}

TEST_P(TrainerApi, GivesCopiesOfParamsAndRefusesWrongOnes) {
  Trainer trainer(ToyJob(), FromFiles());
  const Blob bias = Blob::From<double>({3}, {1, 2, 3});
  trainer.SetParams({{"fc2.bias", bias.To(device())}});
  trainer.param("fc2.bias").Zero();
  trainer.params().at("fc2.bias").Zero();
  EXPECT_EQ(trainer.param("fc2.bias").dtype(), DType::kFloat32);

  const auto refusal = [&](const std::string& name, const Blob& values) {
    return ErrorOf([&] { trainer.SetParams({{"fc1.bias", Blob({12})}, {name, values}}); });
  };
  const NamedBlobs before = trainer.params();
  EXPECT_THAT(refusal("fc2.bais", bias), HasSubstr("did you mean \"fc2.bias\""));
  EXPECT_THAT(refusal("fc2.bias", Blob({4})), Mentions("toy.conf:8", "[3]", "[4]"));
  EXPECT_THAT(refusal("fc2.bias", Blob({3}, DType::kInt32)), HasSubstr("floating-point"));
  EXPECT_THAT(refusal("fc2.bias", Blob::From<double>({3}, {0, 1e300, 0})),
              Mentions("fc2.bias", "index 1", "not finite"));
  EXPECT_TRUE(Near(trainer.params(), before, 0));
  EXPECT_THAT(trainer.param("fc2.bias").ToVector<float>(), ElementsAre(1, 2, 3));
}

TEST_P(TrainerApi, GivesTheOptimizerStateThatACheckpointHolds) {
  const Job job = ToyJob({"layer.fc1.frozen=true"});
  TrainHere(job);
  const NamedBlobs stored = WeightsOf("runs/toy/checkpoint/step20.safetensors");
  Trainer trainer(job, FromFiles());
  trainer.Run();
  ASSERT_THAT(trainer.state_names(), ElementsAre("first_moment", "second_moment"));
  for (const auto& [name, key] : {std::pair("first_moment", "lamina/history0/"),
                                  std::pair("second_moment", "lamina/history1/")}) {
    const NamedBlobs state = trainer.state(name);
    EXPECT_THAT(state, ElementsAre(testing::Key("fc2.bias"), testing::Key("fc2.weight")));
    for (const auto& [param, blob] : state) EXPECT_TRUE(Near(blob, stored.at(key + param), 0));
  }
  EXPECT_THAT(ErrorOf([&] { trainer.state("momentum"); }),
              Mentions("no state \"momentum\"", "toy.conf:2"));
}

TEST_P(TrainerApi, NamesTheStateOfEachRule) {
  const auto names = [&](const std::string& updater) {
    Job job = ToyJob();
    *job.proto().mutable_updater() =
        Job::FromText("updater { learning_rate { base_lr: 0.1 } " + updater + " }")
            .proto()
            .updater();
    return Trainer(job, FromFiles()).state_names();
  };
  EXPECT_THAT(names("type: kSGD"), ElementsAre());
  EXPECT_THAT(names("type: kSGD momentum: 0.9"), ElementsAre("momentum"));
  EXPECT_THAT(names("type: kNesterov momentum: 0.9"), ElementsAre("momentum"));
  EXPECT_THAT(names("type: kAdaGrad"), ElementsAre("sum_of_squares"));
  EXPECT_THAT(names("type: kRMSProp"), ElementsAre("mean_square"));
  EXPECT_THAT(names("type: kAdaDelta"), ElementsAre("mean_square", "mean_square_update"));
  EXPECT_THAT(names("type: kAdamMax"), ElementsAre("first_moment", "infinity_norm"));
}

TEST_P(TrainerApi, EachTrainerLogsToItsOwnCallback) {
  const Job job = ToyJob({"disp_freq=10", "updater.momentum=0.5"});
  for (const bool quiet : {false, true}) {
    std::map<LogLevel, std::vector<std::string>> lines;
    TrainerOptions options{.device = GetParam(), .quiet = quiet};
    options.log = [&](LogLevel level, const std::string& line) { lines[level].push_back(line); };
    testing::internal::CaptureStderr();
    Trainer(job, options).Run();
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
    EXPECT_THAT(lines[LogLevel::kWarning], ElementsAre(HasSubstr("momentum has no effect")));
    if (quiet) {
      EXPECT_THAT(lines[LogLevel::kInfo], ElementsAre());
    } else {
      EXPECT_THAT(lines[LogLevel::kInfo],
                  ElementsAre(HasSubstr("training toy"), Mentions("step 10/20", "train"),
                              Mentions("step 20/20", "train"), Mentions("step 20/20", "test")));
    }
  }
}

TEST_P(TrainerApi, StopsWhenAskedAndGoesOn) {
  const Job job = ToyJob({"disp_freq=5"});
  std::atomic<bool> stop = false;
  std::vector<int64_t> reported;
  TrainerOptions options = FromFiles();
  options.stop = &stop;
  options.report = [&](Phase, int64_t step, const Scores&) {
    reported.push_back(step);
    stop = step == 10;
  };
  Trainer trainer(job, options);
  EXPECT_EQ(trainer.Run().step, 10);
  EXPECT_FALSE(trainer.finished());
  stop = false;
  EXPECT_EQ(trainer.Run().step, 20);
  EXPECT_THAT(reported, ElementsAre(5, 10, 15, 20, 20));
  EXPECT_TRUE(Near(trainer.params(), WeightsOf(TrainHere(job).model), 0));
}

TEST_P(TrainerApi, ACallbackMayReadButNotTrain) {
  const Job job = ToyJob({"disp_freq=5"});
  std::optional<Trainer> trainer;
  NamedBlobs seen;
  TrainerOptions options = FromFiles();
  options.report = [&](Phase, int64_t, const Scores&) {
    seen = trainer->params();
    EXPECT_THAT(ErrorOf([&] { trainer->Step(); }), HasSubstr("callbacks"));
  };
  trainer.emplace(job, options).Step(5);
  EXPECT_TRUE(Near(seen, trainer->params(), 0));
}

TEST_P(TrainerApi, ExplainsADivergenceThatSetParamsCaused) {
  Trainer trainer(ToyJob(), FromFiles());
  trainer.Step(3);
  const auto huge = [&](const std::string& name) {
    const Shape shape = trainer.param(name).shape();
    return Blob::From(shape, std::vector<float>(shape.size(), 1e30F));
  };
  trainer.SetParams({{"fc1.bias", huge("fc1.bias")}, {"fc2.weight", huge("fc2.weight")}});
  EXPECT_THAT(RunErrorOf([&] { trainer.Step(5); }), Mentions("diverged at step 4", "\"fc2\""));
  EXPECT_THAT(ErrorOf([&] { trainer.Step(); }), HasSubstr("training has failed"));
}

TEST_P(TrainerApi, SaysWhatIsWrongWithItsData) {
  EXPECT_THAT(
      Refusal([](auto& options, Dataset& train) { options.data[Phase::kTrain]["date"] = train; }),
      Mentions("toy.conf:3", "\"date\"", "train net", "did you mean \"data\""));
  EXPECT_THAT(Refusal([](auto&, Dataset& train) { train.labels = train.labels.Rows(0, 49); }),
              Mentions("toy.conf:4", "50 rows", "[49]"));
  EXPECT_THAT(Refusal([](auto& options, Dataset&) { options.data.erase(Phase::kTest); }),
              Mentions("toy.conf:5", "path", "no data in memory was given for it in the test net"));
  EXPECT_THAT(Refusal([](auto&, Dataset& train) { train = {}; }),
              Mentions("toy.conf:4", "there is no data"));
  EXPECT_THAT(Refusal([](auto&, Dataset& train) { train.labels = {}; }),
              Mentions("layer \"loss\"", "labels"));
  EXPECT_THAT(Refusal([](auto&, Dataset& train) { train.features.span<float>()[13] = NAN; }),
              Mentions("toy.conf:4", "row 3", "nan"));
  EXPECT_THAT(Refusal([](auto&, Dataset& train) { train.labels.span<int32_t>()[4] = 3; }),
              Mentions("toy.conf:4", "row 5", "label 3"));
  EXPECT_THAT(Refusal([](auto&, Dataset&) {}, {"layer.data.store_conf.shape=5"}),
              Mentions("toy.conf:4", "[50, 6]", "[5]"));
  EXPECT_THAT(Refusal([](auto&, Dataset& train) {
                train.features = Blob({50, 7});
              }),
              Mentions("layer \"fc1\"", "[12, 6]", "[12, 7]"));
  const auto validate = [](auto& options, Dataset& train) {
    options.data[Phase::kVal]["data"] = train;
  };
  EXPECT_THAT(Refusal(validate), Mentions("val net", "include: kVal"));
  EXPECT_THAT(Refusal(validate, {"validation_split=0.2"}),
              Mentions("validation_split", "keep one"));
}

TEST_P(TrainerApi, AnotherTrainerTakesOverItsParamsAndState) {
  // With all rows in each batch, the position in the data does not matter.
  const Job job =
      ToyJob({"layer.data.store_conf.batchsize=50", "layer.data.store_conf.shuffle=false"});
  Trainer first(job, {GetParam()}), second(job, {GetParam()});
  first.Step(7);
  std::map<std::string, Trainer::Blobs> state;
  for (const std::string& name : first.state_names()) state[name] = first.state(name);
  second.SetParams(first.params());
  second.SetState(state, 7);
  first.Step(5);
  second.Step(5);
  EXPECT_TRUE(Near(second.params(), first.params(), 0));

  EXPECT_THAT(ErrorOf([&] {
                second.SetState({{"first_momnet", {}}}, 1);
              }),
              HasSubstr("did you mean \"first_moment\""));
  EXPECT_THAT(ErrorOf([&] {
                second.SetState({{"first_moment", {{"fc1.bias", Blob({5})}}}}, 1);
              }),
              Mentions("fc1.bias", "[5]"));
  EXPECT_THAT(ErrorOf([&] { second.SetState({}, -1); }), HasSubstr("0 or more"));
}

TEST_P(TrainerApi, AScaledLearningRateIsAsOneInTheJob) {
  Trainer scaled(ToyJob({"updater.learning_rate.base_lr=0.01"}), {GetParam()});
  Trainer plain(ToyJob({"updater.learning_rate.base_lr=0.0025"}), {GetParam()});
  scaled.ScaleLearningRate(0.25);
  scaled.Run();
  plain.Run();
  EXPECT_TRUE(Near(scaled.params(), plain.params(), 0));
  EXPECT_THAT(ErrorOf([&] { scaled.ScaleLearningRate(NAN); }), HasSubstr("finite"));
}

TEST_P(TrainerApi, NamesTheFirstValueThatIsNotFiniteAmongMillions) {
  const auto spoil = [](auto&, Dataset& train) {
    train = {Blob({600'000, 6}), Blob({600'000}, DType::kInt32)};
    train.features.span<float>()[6 * 400'000] = INFINITY;
    train.features.span<float>().back() = NAN;
  };
  EXPECT_THAT(Refusal(spoil), Mentions("row 400", "001", "inf"));
}

using TrainerExample = FolderTest;

TEST_F(TrainerExample, FindsItsLine) {
  const Outcome outcome = Shell("train_from_memory");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, Mentions("step 300", "line.weight: 2.00 -3.00", "line.bias: 1.00"));
}

}  // namespace
}  // namespace lamina::test
