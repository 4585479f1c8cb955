#include <cmath>
#include <thread>

#include "data/array_file.h"
#include "lamina/predictor.h"
#include "model/model_file.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

Blob TestRows() { return ArrayFile("test_x.npy").Read(DType::kFloat32); }

using Models = DeviceTest;
LAMINA_ON_EACH_DEVICE(Models);

TEST_P(Models, PredictAloneWhatEvaluationScored) {
  const TrainResult result = TrainHere(
      ToyJob({"layer.data.store_conf.mean_value=0.5", "layer.data.store_conf.std_value=2"}));
  const double loss = result.scores.at(Phase::kTest).values.at("loss");
  EXPECT_EQ(lamina::Test(result.model, {GetParam()}).values.at("loss"), loss);
  EXPECT_EQ(lamina::Test(result.model, {GetParam(), "train_x.npy", "train_y.npy"}).rows, 50);

  const Blob x = TestRows();
  const auto labels = ArrayFile("test_y.npy").Read(DType::kInt32).ToVector<int32_t>();
  const std::string model = ReadBytes(result.model);
  for (const auto& entry : fs::directory_iterator(".")) fs::remove_all(entry);
  WriteBytes("copy.safetensors", model);
  const Predictor predictor("copy.safetensors", {GetParam()});
  EXPECT_THAT(predictor.class_names(), ElementsAre("0", "1", "2"));
  const Blob p = predictor.Predict(x);
  double sum = 0;
  for (int r = 0; r < 21; ++r) sum -= std::log(p.data<float>()[r * 3 + labels[r]]);
  EXPECT_NEAR(sum / 21, loss, 1e-6);
  EXPECT_TRUE(Near(predictor.Predict(x.Rows(20, 1).Reshaped({6})), p.Rows(20, 1), 1e-7));
  EXPECT_EQ(predictor.Predict(x.Rows(0, 0)).shape(), Shape({0, 3}));
  EXPECT_THAT(ErrorOf([&] { predictor.Predict(Blob({4, 5})); }), Mentions("[4, 5]", "[6]"));
}

TEST_P(Models, GiveProbabilitiesThoughTheirLossOnlyTrains) {
  const Blob expected = Predictor(TrainHere(ToyJob()).model, {GetParam()}).Predict(TestRows());
  const fs::path model = TrainHere(ToyJob({"layer.loss.include=kTrain"})).model;
  EXPECT_TRUE(Near(Predictor(model, {GetParam()}).Predict(TestRows()), expected, 0));
  EXPECT_TRUE(lamina::Test(model, {GetParam()}).values.contains("accuracy"));
}

TEST_P(Models, GiveAnyLayersOutput) {
  const fs::path model = TrainHere(ToyJob()).model;
  const auto output = [&](const std::string& layer) {
    return Predictor(model, {GetParam(), layer}).Predict(TestRows());
  };
  const Blob before = output("fc1");
  ASSERT_LT(*std::min_element(before.data<float>(), before.data<float>() + before.size()), 0);
  for (float& value : before.span<float>()) value = std::max(value, 0.0F);
  EXPECT_TRUE(Near(output("relu"), before, 1e-6));
  EXPECT_TRUE(Near(output("data"), TestRows(), 0));
  EXPECT_THAT(ErrorOf([&] { output("rellu"); }), HasSubstr("\"relu\"?"));
}

TEST_P(Models, PassNaNOnAndLeaveOtherRowsAlone) {
  for (const std::string layer :
       {"", "type: kCudnnActivation", "type: kCudnnPool pooling_conf { kernel: 2 }"}) {
    const Job job = layer.empty() ? ToyJob() : ToyJob({"layer.data.store_conf.shape=1,2,3"}, R"(
    layer { name: "conv" type: kConvolution convolution_conf { num_filters: 8 kernel: 1 } }
    layer { name: "own" )" + layer + R"( }
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss })");
    const Predictor predictor(TrainHere(job).model, {GetParam()});
    const Blob x = TestRows();
    const Blob expected = predictor.Predict(x);
    x.data<float>()[6] = NAN;
    std::fill_n(expected.data<float>() + 3, 3, NAN);
    EXPECT_TRUE(Near(predictor.Predict(x), expected, 0)) << layer;
  }
}

TEST_P(Models, PredictFromSeveralThreads) {
  const Predictor predictor(TrainHere(ToyJob()).model, {GetParam()});
  const Blob x = TestRows();
  std::vector<Blob> alone(4);
  for (int64_t t = 0; t < 4; ++t) alone[t] = predictor.Predict(x.Rows(t, 5));
  std::vector<std::jthread> threads;
  for (int64_t t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      for (int i = 0; i < 20; ++i) EXPECT_TRUE(Near(predictor.Predict(x.Rows(t, 5)), alone[t], 0));
    });
  }
}

TEST_P(Models, OfRegressionPredictTheirTargets) {
  const TrainResult result =
      TrainHere(ToyJob({"layer.data@train.store_conf.label_path=train_t.npy",
                        "layer.data@test.store_conf.label_path=test_t.npy",
                        "layer.fc2.innerproduct_conf.num_output=2", "layer.loss.type=kMSELoss"}));
  const Predictor predictor(result.model, {GetParam()});
  EXPECT_TRUE(predictor.class_names().empty());
  const auto y = predictor.Predict(TestRows()).ToVector<double>();
  const auto t = ArrayFile("test_t.npy").Read(DType::kFloat64).ToVector<double>();
  double squares = 0;
  for (size_t i = 0; i < t.size(); ++i) squares += std::pow(y[i] - t[i], 2);
  EXPECT_NEAR(std::sqrt(squares / 42), result.scores.at(Phase::kTest).values.at("rmse"), 1e-6);
}

TEST_P(Models, WithTwoInputsKeepTheirRowsTogether) {
  const std::string layers = R"(
    layer { name: "copy" type: kArrayInput include: kTrain store_conf { path: "train_x.npy" batchsize: 8 } }
    layer { name: "copy" type: kArrayInput include: kTest store_conf { path: "test_x.npy" batchsize: 16 } }
    layer { name: "sum" type: kAdd srclayers: ["data", "copy"] }
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss })";
  const fs::path twice = TrainHere(ToyJob({"layer.sum.srclayers=data,data"}, layers)).model;
  const Blob expected = Predictor(twice, {GetParam()}).Predict(TestRows());
  const Predictor both(TrainHere(ToyJob({}, layers)).model, {GetParam()});
  EXPECT_TRUE(Near(both.Predict({TestRows(), TestRows()}), expected, 0));
  EXPECT_THAT(ErrorOf([&] { both.Predict(TestRows()); }), HasSubstr("takes 2 inputs"));
}

using ModelFiles = FolderTest;

TEST_F(ModelFiles, AreRefusedWithAnyByteFlippedOrMissing) {
  const std::string whole = ReadBytes(Train(ToyJob(), {.device = "cpu"}).model);
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string damaged = whole;
    damaged[i] = static_cast<char>(damaged[i] ^ (1 << i % 8));
    for (const std::string& bytes : {damaged, whole.substr(0, i)}) {
      WriteBytes("damaged", bytes);
      ASSERT_THAT(ErrorOf([] { ReadModel("damaged"); }), testing::StartsWith("damaged: ")) << i;
    }
  }
}

TEST_F(ModelFiles, OfANewerFormatSaySo) {
  WriteSafetensors("next", {{}, {{"lamina.format", "2"}, {"lamina.checksum", "other"}}});
  EXPECT_THAT(ErrorOf([] { ReadModel("next"); }), HasSubstr("format version 2"));
}

// test/formats holds a workspace of each format version. None of its files may ever change.
TEST_F(ModelFiles, OfFormat1StillPredictAndResume) {
  const fs::path stored = SourceFolder() / "test/formats/1";
  const Blob x = ArrayFile(stored / "x.npy").Read(DType::kFloat32);
  EXPECT_TRUE(Near(Predictor(stored / "model.safetensors").Predict(x),
                   ArrayFile(stored / "probabilities.npy").Read(DType::kFloat32), 1e-6));
  WriteBytes("run/checkpoint/step9.safetensors", ReadBytes(stored / "step9.safetensors"));
  const TrainResult result =
      Train(Job::FromFile(stored / "job.conf"), {.device = "cpu", .resume = true});
  EXPECT_FALSE(fs::exists("run/previous"));
  EXPECT_TRUE(Near(WeightsOf(result.model), WeightsOf(stored / "model.safetensors"), 1e-5));
}

using FineTuning = DeviceTest;
LAMINA_ON_EACH_DEVICE(FineTuning);

TEST_P(FineTuning, AMismatchedHeadStartsAfreshOnlyOnRequest) {
  NamedBlobs trained = WeightsOf(TrainHere(ToyJob()).model);
  trained["extra.weight"] = Blob({2});
  WriteSafetensors("old.safetensors", {trained, {}});
  WriteBytes("job.conf", ToyJobText());
  const std::string train =
      "train job.conf --set train_steps=0 --set checkpoint_path=old.safetensors --set "
      "layer.fc2.innerproduct_conf.num_output=5";
  const Outcome refused = Lamina(train);
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, Mentions("fc2.weight", "[3, 12]", "[5, 12]", "reset_mismatched"));
  EXPECT_THAT(Lamina(train + " --set reset_mismatched=true").err,
              Mentions("loaded 2 params", "fc1.weight, fc1.bias", "no such param: extra.weight",
                       "afresh: fc2.weight, fc2.bias"));
  EXPECT_TRUE(
      Near(WeightsOf("runs/toy/model.safetensors").at("fc1.weight"), trained.at("fc1.weight"), 0));
}

}  // namespace
}  // namespace lamina::test
