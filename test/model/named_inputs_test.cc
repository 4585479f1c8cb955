// Integer inputs, named arrays, and models with several outputs.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "data/array_file.h"
#include "lamina/c_api.h"
#include "lamina/predictor.h"
#include "lamina/trainer.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

Blob IdsBelow(int64_t limit, const Shape& shape, uint64_t seed) {
  std::vector<int64_t> ids(shape.size());
  for (size_t i = 0; i < ids.size(); ++i)
    ids[i] = static_cast<int64_t>(Random(seed).Bits(i) % limit);
  return Blob::From(shape, ids);
}

Blob ReadFloats(const fs::path& path) { return ArrayFile(path).Read(DType::kFloat32); }

// "kind" follows from the features, and "parity" from the ids, which are a named array.
Job TwoHeadsJob(const std::vector<std::string>& overrides = {}) {
  for (const auto& [name, rows] : {std::pair("train", 200), {"test", 50}}) {
    WriteToyData(name, rows, rows);
    const Blob ids = IdsBelow(10, {rows}, rows);
    WriteNpy(fmt::format("{}_ids.npy", name), ids);
    for (int64_t& id : ids.span<int64_t>()) id %= 2;
    WriteNpy(fmt::format("{}_odd.npy", name), ids);
  }
  const auto input = [](const char* phase, const char* name) {
    return fmt::format(R"(
      layer {{ name: "data" type: kArrayInput include: {0} store_conf {{
        path: "{1}_x.npy" label_path: "{1}_y.npy" batchsize: 16
        array {{ name: "ids" path: "{1}_ids.npy" integers: true }}
        array {{ name: "odd" label_path: "{1}_odd.npy" class_name: ["even", "odd"] }} }} }})",
                       phase, name);
  };
  Job job = Job::FromText(R"(name: "heads"  train_steps: 150  precision: kFP32
    updater { type: kAdam  learning_rate { base_lr: 0.03 } }
    neuralnet { output: ["kind", "parity", "vector"])" +
                              input("kTrain", "train") + input("kTest", "test") + R"(
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { name: "kind" type: kSoftmaxLoss }
      layer { name: "vector" type: kEmbedding srclayers: "ids" embedding_conf { vocab_size: 10 feature_dim: 4 } }
      layer { name: "norm" type: kInnerProduct innerproduct_conf { num_output: 2 } }
      layer { name: "parity" type: kSoftmaxLoss srclayers: ["norm", "odd"] } })",
                          "heads.conf");
  for (const std::string& assignment : overrides) job.Set(assignment);
  return job;
}

using NamedInputs = DeviceTest;
LAMINA_ON_EACH_DEVICE(NamedInputs);

TEST_P(NamedInputs, KeepTheirRowsTogetherWhetherOrNotTheyStream) {
  const TrainResult held = TrainHere(TwoHeadsJob({"cluster.workspace=held"}));
  EXPECT_EQ(held.scores.at(Phase::kTest).values.at("parity.accuracy"), 1);
  EXPECT_GT(held.scores.at(Phase::kTest).values.at("kind.accuracy"), 0.8);
  const TrainResult streamed =
      TrainHere(TwoHeadsJob({"cluster.workspace=streamed", "layer.data.store_conf.stream=true"}));
  EXPECT_TRUE(Near(WeightsOf(streamed.model), WeightsOf(held.model), 0));
  const TrainResult split =
      TrainHere(TwoHeadsJob({"cluster.workspace=split", "validation_split=0.2"}));
  EXPECT_EQ(split.scores.at(Phase::kVal).values.at("parity.accuracy"), 1);
}

TEST_P(NamedInputs, ReachEveryWayToPredict) {
  const std::string model = TrainHere(TwoHeadsJob()).model;
  const Predictor predictor(model, {GetParam()});
  EXPECT_THAT(predictor.input_names(), ElementsAre("data", "ids"));
  EXPECT_THAT(predictor.input_dtypes(), ElementsAre(DType::kFloat32, DType::kInt32));
  EXPECT_THAT(predictor.output_names(), ElementsAre("kind", "parity", "vector"));
  EXPECT_THAT(predictor.output_shapes(), ElementsAre(Shape{3}, Shape{2}, Shape{4}));
  const Blob x = ReadFloats("test_x.npy");
  const Blob ids = ArrayFile("test_ids.npy").Read(DType::kInt64);
  const std::map<std::string, Blob> all = predictor.PredictNamed({{"ids", ids}, {"data", x}});
  EXPECT_TRUE(Near(predictor.Predict(std::vector{x, ids}), all.at("kind"), 0));
  EXPECT_TRUE(Near(Predictor(model, {GetParam(), "kind"}).Predict(x), all.at("kind"), 1e-6));
  EXPECT_TRUE(Near(Predictor(model, {GetParam(), "parity"}).Predict(ids), all.at("parity"), 1e-6));
  const Blob table = WeightsOf(model).at("vector.weight");
  for (int64_t row = 0; row < 50; ++row)
    EXPECT_TRUE(Near(all.at("vector").Rows(row, 1), table.Rows(ids.data<int64_t>()[row], 1), 0));

  const Outcome outcome =
      Lamina("predict " + model + " ids=test_ids.npy test_x.npy -o 'p_{output}.npy' --json");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(nlohmann::json::parse(outcome.out)["outputs"]["vector"], "p_vector.npy");
  for (const auto& [name, expected] : all)
    EXPECT_TRUE(Near(ReadFloats("p_" + name + ".npy"), expected, 0));
  ASSERT_EQ(Lamina("predict " + model + " test_x.npy test_ids.npy -o '{output}.csv'").status, 0);
  EXPECT_THAT(ReadBytes("parity.csv"), testing::StartsWith("prediction,p_even,p_odd\n"));
  EXPECT_THAT(ReadBytes("kind.csv"), testing::StartsWith("prediction,p_0,p_1,p_2\n"));

  const std::unique_ptr<lamina_model, decltype(&lamina_close)> opened(
      lamina_open(model.c_str(), GetParam().c_str()), lamina_close);
  EXPECT_STREQ(lamina_input_name(opened.get(), 1), "ids");
  EXPECT_EQ(lamina_output_name(opened.get(), 3), nullptr);
  EXPECT_EQ(lamina_named_input_size(opened.get(), "data"), 6);
  EXPECT_EQ(lamina_named_output_size(opened.get(), "vectors"), -1);
  EXPECT_THAT(lamina_last_error(), HasSubstr("did you mean \"vector\""));
  const Blob parity({50, lamina_named_output_size(opened.get(), "parity")});
  const std::array<lamina_input, 2> inputs{
      {{"ids", LAMINA_INT64, ids.raw()}, {"data", LAMINA_FLOAT32, x.raw()}}};
  const lamina_output output{"parity", parity.data<float>()};
  ASSERT_EQ(lamina_predict_named(opened.get(), inputs.data(), 2, 50, &output, 1), 0)
      << lamina_last_error();
  EXPECT_TRUE(Near(parity, all.at("parity"), 0));
  EXPECT_EQ(lamina_predict_named(opened.get(), inputs.data(), 1, 50, &output, 1), -1);
  EXPECT_THAT(lamina_last_error(), HasSubstr("also takes the input \"data\""));
}

TEST_P(NamedInputs, AreTestedOnNamedFiles) {
  const TrainResult trained = TrainHere(TwoHeadsJob({"train_steps=3"}));
  const double loss = trained.scores.at(Phase::kTest).values.at("loss");
  const std::string test = "test " + trained.model.string() + " --json ";
  const auto scores = [&](const std::string& files) {
    const Outcome outcome = Lamina(test + files);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  };
  EXPECT_NEAR(scores("--set layer.data.store_conf.batchsize=7")["loss"], loss, 1e-5);
  EXPECT_NEAR(
      scores("test_x.npy ids=test_ids.npy --labels test_y.npy --labels odd=test_odd.npy")["loss"],
      loss, 1e-6);
  EXPECT_EQ(
      scores(
          "data=train_x.npy ids=train_ids.npy odd=train_odd.npy --labels data=train_y.npy")["rows"],
      200);
  for (const auto& [files, message] :
       {std::pair("test_x.npy --labels test_y.npy", "add ids=FILE"),
        {"test_x.npy ids=test_ids.npy --labels test_y.npy", "add --labels odd=FILE"},
        {"test_x.npy ids=test_ids.npy odd=test_odd.npy", "add --labels data=FILE"},
        {"test_x.npy idz=test_ids.npy", "did you mean \"ids\""},
        {"test_x.npy test_ids.npy", "as NAME=FILE"},
        {"ids=a.npy ids=b.npy", "given twice"}}) {
    const Outcome outcome = Lamina(test + files);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_P(NamedInputs, MayComeFromMemory) {
  const Job job = TwoHeadsJob({"train_steps=5"});
  const NamedBlobs expected = WeightsOf(TrainHere(job).model);
  TrainerOptions options{.device = GetParam()};
  options.data[Phase::kTrain] = {{"ids", {ArrayFile("train_ids.npy").Read(DType::kInt64)}},
                                 {"odd", {{}, ArrayFile("train_odd.npy").Read(DType::kInt32)}}};
  fs::remove("train_ids.npy");
  fs::remove("train_odd.npy");
  Trainer trainer(job, options);
  trainer.Run();
  EXPECT_TRUE(Near(trainer.params(), expected, 0));
}

using NamedInputErrors = FolderTest;

TEST_F(NamedInputErrors, NameThePlaceAndTheCause) {
  const auto error = [](const std::string& assignment) {
    return ErrorOf([&] { Train(TwoHeadsJob({assignment}), {"cpu"}); });
  };
  EXPECT_THAT(error("neuralnet.output=kind,parrity"), Mentions("did you mean \"parity\""));
  EXPECT_THAT(error("neuralnet.output=kind,kind"), Mentions("listed twice"));
  EXPECT_THAT(error("layer.vector.srclayers=odd"), Mentions("\"vector\"", "an array of labels"));
  EXPECT_THAT(error("layer.data.type=kTableInput"), Mentions("a table cannot have the array"));
  EXPECT_THAT(error("layer.data.store_conf.array_of=fc"), Mentions("not the layer above it"));
  EXPECT_THAT(error("layer.data.store_conf.integers=true"),
              Mentions("train_x.npy", "row 1", "takes integers"));

  const Job job = TwoHeadsJob({"train_steps=1"});
  const std::string model = Train(job, {"cpu"}).model;
  const auto refusal = [&](const std::string& arguments) {
    const Outcome outcome = Shell("lamina predict " + model + " " + arguments);
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  };
  WriteNpy("halves.npy", Blob::From({50}, std::vector<float>(50, 1.5)));
  EXPECT_THAT(refusal("test_x.npy halves.npy"), Mentions("input \"ids\"", "row 1", "1.5"));
  EXPECT_THAT(refusal("test_x.npy"), Mentions("takes 2 inputs", "data, ids"));
  EXPECT_THAT(refusal("data=test_x.npy"), Mentions("add ids=FILE"));
  EXPECT_THAT(refusal("ids=test_ids.npy a.npy b.npy"), Mentions("b.npy", "has a file already"));
  EXPECT_THAT(refusal("test_x.npy ids=test_ids.npy -o test_ids.npy"), Mentions("would overwrite"));

  WriteNpy("train_ids.npy", IdsBelow(10, {199}, 1));
  EXPECT_THAT(ErrorOf([&] { Train(job, {"cpu"}); }),
              Mentions("heads.conf:6", "\"ids\"", "199 rows"));
  WriteNpy("train_ids.npy", Blob::From({200}, std::vector<int64_t>(200, int64_t{1} << 32)));
  EXPECT_THAT(ErrorOf([&] { Train(job, {"cpu"}); }),
              Mentions("train_ids.npy", "row 1", "4294967296"));
}

using IntegerInputs = DeviceTest;
LAMINA_ON_EACH_DEVICE(IntegerInputs);

TEST_P(IntegerInputs, TrainAsTheSameNumbersInFloatingPointDo) {
  LoadPlugin(BuildFolder() / "lib/test-plugins/libtyped.so");
  // The plugins get floats, but for the lengths. An embedding reads a slice, and another the whole.
  const std::string layers = R"(
    layer { name: "parts" type: kSlice slice_conf { slice_dim: 1 size: [1, 5] } }
    layer { name: "scaled" user_type: "times_weight" srclayers: "data" }
    layer { name: "cut" user_type: "cut_off" srclayers: ["scaled", "parts:0"] }
    layer { name: "one" type: kEmbedding srclayers: "parts:0" embedding_conf { vocab_size: 7 feature_dim: 2 } }
    layer { name: "all" type: kOneHot srclayers: "parts:1" onehot_conf { vocab_size: 7 } }
    layer { name: "flat" type: kReshape reshape_conf { shape: -1 } }
    layer { name: "joined" type: kConcate srclayers: ["cut", "one", "flat", "data"] concate_conf { concate_dim: 1 } }
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss })";
  for (const std::string precision : {"kFP32", "kFP16"}) {
    const auto train = [&](const std::string& integers, DType saved) {
      const Job job =
          ToyJob({"layer.data.store_conf.integers=" + integers, "precision=" + precision}, layers);
      WriteNpy("train_x.npy", IdsBelow(7, {50, 6}, 1).As(saved));
      WriteNpy("test_x.npy", IdsBelow(7, {21, 6}, 2).As(saved));
      return WeightsOf(TrainHere(job).model);
    };
    const NamedBlobs expected = train("false", DType::kFloat32);
    EXPECT_NE(expected.at("scaled.weight").ToVector<float>()[0], 1);
    for (const DType saved : {DType::kInt64, DType::kUInt8, DType::kFloat32})
      EXPECT_TRUE(Near(train("true", saved), expected, 0)) << precision << " " << NameOf(saved);
  }
}

TEST_P(IntegerInputs, ChangeTheirLayoutAsFloatsDo) {
  const auto train = [&](const std::string& integers) {
    const Job job = ToyJob({"layer.data.store_conf.integers=" + integers}, R"(
      layer { name: "conv" type: kConvolution convolution_conf { num_filters: 2 kernel: 2 } }
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { name: "loss" type: kSoftmaxLoss })");
    WriteNpy("train_x.npy", IdsBelow(7, {50, 3, 4, 5}, 1));
    WriteNpy("test_x.npy", IdsBelow(7, {21, 3, 4, 5}, 2));
    return WeightsOf(TrainHere(job).model);
  };
  EXPECT_TRUE(Near(train("true"), train("false"), 0));
}

TEST_P(IntegerInputs, AreRefusedWhereALayerWouldRoundThem) {
  const Job job = ToyJob({}, R"(
    layer { name: "both" type: kConcate srclayers: ["data", "data"] concate_conf { concate_dim: 1 } }
    layer { name: "table" type: kEmbedding embedding_conf { vocab_size: 16777218 feature_dim: 1 } }
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss })");
  EXPECT_THAT(ErrorOf([&] { TrainHere(job); }), Mentions("\"table\"", "rounds those above"));
}

TEST_P(IntegerInputs, KeepIdsThatFp32WouldRound) {
  constexpr int64_t kOdd = (1 << 24) + 1;
  WriteNpy("ids.npy", Blob::From<int64_t>({2}, {kOdd - 1, kOdd}));
  WriteNpy("t.npy", Blob::From<float>({2}, {-1, 1}));
  Job job = Job::FromText(
      R"(train_steps: 1  precision: kFP32  updater { type: kSGD learning_rate { base_lr: 1 } }
    neuralnet {
      layer { name: "data" type: kArrayInput include: kTrain store_conf { path: "ids.npy" label_path: "t.npy" batchsize: 2 } }
      layer { name: "table" type: kEmbedding embedding_conf { vocab_size: 16777218 feature_dim: 1 }
              param { init { type: kConstant value: 0 } } }
      layer { name: "loss" type: kMSELoss } })",
      "job.conf");
  EXPECT_THAT(ErrorOf([&] { TrainHere(job); }), Mentions("ids.npy", "integers: true"));
  job.Set("layer.data.store_conf.integers=true");
  const Predictor predictor(TrainHere(job).model, {GetParam()});
  EXPECT_THAT(predictor.Predict(Blob::From<int64_t>({3, 1}, {kOdd, kOdd - 1, 5})).ToVector<float>(),
              ElementsAre(1, -1, 0));
  job.Set("layer.data.store_conf.std_value=2");
  EXPECT_THAT(ErrorOf([&] { TrainHere(job); }), Mentions("\"data\"", "cannot be scaled"));
}

}  // namespace
}  // namespace lamina::test
