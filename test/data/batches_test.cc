// What reaches the net: streamed, augmented, and from CIFAR's files.
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "data/array_file.h"
#include "support/fixtures.h"
#include "train/planned_job.h"
#include "train/worker.h"

namespace lamina::test {
namespace {

class BatchesOfData : public DeviceTest {
 protected:
  // The features and labels of one step.
  Dataset Batch(const std::string& input, Phase phase, int64_t step = 0) const {
    PlannedJob planned(
        Job::FromText("train_steps: 0 disable_pass: \"reuse_memory\" neuralnet { layer { name: "
                      "\"data\" type: kArrayInput " +
                      input +
                      R"(} layer { name: "loss" type: kMSELoss srclayers: ["data", "data:0"] } })"),
        {GetParam()});
    planned.ReadData();
    planned.Allocate();
    const NeuralNet& net = *planned.net(phase);
    Replayer(net.ops(), device(), false).Run(step, step + 1, [&](int64_t) {
      return StepRecord{net.batches().At(step)};
    });
    const auto& outputs = net.bindings()[0].outputs;
    return {outputs[0]->To(Cpu()), outputs.size() > 1 ? outputs[1]->To(Cpu()) : Blob()};
  }

  // 200 copies of a 4x4 image of 1 to 16.
  std::set<std::vector<float>> Augmented(const std::string& settings, Phase phase = Phase::kTrain,
                                         int64_t step = 0) const {
    std::vector<uint8_t> pixels(200 * 16);
    for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = i % 16 + 1;
    WriteNpy("x.npy", Blob::From({200, 1, 4, 4}, pixels));
    const Blob batch =
        Batch("store_conf { path: \"x.npy\" batchsize: 200 } augment_conf { " + settings + " }",
              phase, step)
            .features;
    std::set<std::vector<float>> images;
    for (int i = 0; i < 200; ++i) images.insert(batch.Rows(i, 1).ToVector<float>());
    return images;
  }
};
LAMINA_ON_EACH_DEVICE(BatchesOfData);

TEST_P(BatchesOfData, LabelsOfPixelsMoveWithTheirImage) {
  std::vector<uint8_t> pixels(10 * 20);
  std::iota(pixels.begin(), pixels.end(), 1);
  WriteNpy("x.npy", Blob::From({10, 1, 4, 5}, pixels));
  for (const Shape& shape : {Shape{10, 4, 5}, Shape{10, 20}}) {
    WriteNpy("y.npy", Blob::From(shape, pixels));
    const Dataset batch = Batch(R"(store_conf { path: "x.npy" label_path: "y.npy" batchsize: 10 }
                                   augment_conf { crop: 3 pad: 1 mirror: true })",
                                Phase::kTrain);
    EXPECT_EQ(batch.labels.ToVector<float>(), batch.features.ToVector<float>());
  }
}

TEST_P(BatchesOfData, IdsAndLabelsAreCheckedThroughSlices) {
  WriteNpy("y.npy", Blob::From({2, 2}, std::vector<int32_t>{1, 4, 0, 3}));
  const Job job = Job::FromText(R"(train_steps: 1 updater { type: kSGD } neuralnet {
    layer { name: "data" type: kArrayInput store_conf { path: "x.npy" label_path: "y.npy" batchsize: 2 } }
    layer { name: "x" type: kSlice slice_conf { slice_dim: 1 size: [2, 1] } }
    layer { name: "y" type: kSlice srclayers: "data:1" slice_conf { slice_dim: 1 num_slices: 2 } }
    layer { name: "table" type: kEmbedding srclayers: "x:1" embedding_conf { vocab_size: 3 feature_dim: 5 } }
    layer { name: "five" type: kSoftmaxLoss srclayers: ["table", "y:1"] }
    layer { name: "two" type: kSoftmaxLoss srclayers: ["x:0", "y:0"] } })");
  WriteNpy("x.npy", Blob::From({2, 3}, std::vector<float>{0.5, 9, 2, -1, 7, 0}));
  EXPECT_EQ(TrainHere(job).step, 1);
  WriteNpy("x.npy", Blob::From({2, 3}, std::vector<float>{0.5, 9, 2, -1, 7, 3}));
  EXPECT_THAT(ErrorOf([&] { TrainHere(job); }), Mentions("x.npy", "the id 3", "\"table\""));
}

TEST_P(BatchesOfData, AccuracyTakesTheAxisOfItsLoss) {
  WriteNpy("x.npy", Blob::From({1, 2, 2}, std::vector<float>{1, 2, 0, 1}));
  WriteNpy("y.npy", Blob::From({1, 2}, std::vector<int32_t>{0, 0}));
  const Job job = Job::FromText(R"(train_steps: 0 neuralnet {
    layer { name: "data" type: kArrayInput store_conf { path: "x.npy" label_path: "y.npy" batchsize: 1 } }
    layer { name: "loss" type: kSoftmaxLoss softmaxloss_conf { axis: 1 } }
    layer { name: "top" type: kAccuracy srclayers: "data" } })");
  EXPECT_EQ(TrainHere(job).scores[Phase::kTest].values["top.accuracy"], 1);
}

TEST_P(BatchesOfData, AugmentationDrawsEveryCaseAndOnlyInTraining) {
  using Image = std::vector<float>;
  using testing::Contains;
  EXPECT_THAT(Augmented("crop: 2 mirror: true"),
              testing::AllOf(testing::SizeIs(18), Contains(Image{1, 2, 5, 6}),
                             Contains(Image{12, 11, 16, 15})));
  EXPECT_THAT(Augmented("pad: 1"),
              testing::AllOf(testing::SizeIs(9),
                             Contains(Image{0, 0, 0, 0, 0, 1, 2, 3, 0, 5, 6, 7, 0, 9, 10, 11})));
  EXPECT_THAT(Augmented("cutout: 2"),
              testing::AllOf(testing::SizeIs(16),
                             Contains(Image{1, 2, 3, 4, 5, 0, 0, 8, 9, 0, 0, 12, 13, 14, 15, 16})));
  EXPECT_THAT(Augmented("crop: 2 pad: 1 mirror: true cutout: 1", Phase::kTest),
              ElementsAre(Image{6, 7, 10, 11}));
  EXPECT_NE(Augmented("pad: 2 cutout: 1", Phase::kTrain, 0),
            Augmented("pad: 2 cutout: 1", Phase::kTrain, 1));
  EXPECT_THAT(ErrorOf([&] { Augmented("crop: 5"); }), Mentions("crop is 5", "4x4"));
}

TEST_P(BatchesOfData, CifarsFilesAreJoinedAndScaledByChannel) {
  const auto record = [](const std::string& labels, char value) {
    return labels + std::string(1024, value) + std::string(1024, value + 1) +
           std::string(1024, value + 2);
  };
  WriteBytes("data_batch_1.bin", record({0}, 0) + record({7}, 10));
  WriteBytes("data_batch_2.bin", record({3}, 20));
  const std::string settings = R"( batchsize: 3 channel_mean: [0, 1, 0] channel_std: [1, 1, 2] })";
  const Dataset ten = Batch("store_conf { path: \"data_batch_*.bin\"" + settings, Phase::kTest);
  EXPECT_EQ(ten.features.shape(), Shape({3, 3, 32, 32}));
  EXPECT_THAT(ten.labels.ToVector<int32_t>(), ElementsAre(0, 7, 3));
  const std::vector<float> last = ten.features.Rows(2, 1).ToVector<float>();
  EXPECT_THAT(std::vector({last[0], last[1024], last[3071]}), ElementsAre(20, 20, 11));

  WriteBytes("train.bin", record({19, 99}, 0));
  EXPECT_EQ(Batch("store_conf { path: \"train.bin\"" + settings, Phase::kTest)
                .labels.ToVector<int32_t>()[0],
            99);
  std::string either;  // As many bytes as 3,074 of CIFAR-10's records have.
  for (int i = 0; i < 3073; ++i) either += record({1, 42}, 50);
  WriteBytes("train.bin", either);
  EXPECT_THAT(
      Batch("store_conf { path: \"train.bin\"" + settings, Phase::kTest).labels.ToVector<int32_t>(),
      testing::Each(42));
  WriteBytes("data_batch_2.bin", record({3}, 20).substr(9));
  EXPECT_THAT(
      ErrorOf([&] { Batch("store_conf { path: \"data_batch_?.bin\"" + settings, Phase::kTest); }),
      Mentions("data_batch_2.bin", "cut short"));
}

TEST_P(BatchesOfData, AStreamGivesTheSameBitsAsResidentData) {
  const auto train = [&](const std::string& stream, const std::string& steps, bool resume) {
    Job job = ToyJob({"validation_split=0.2", "validate_freq=7", "train_steps=" + steps,
                      "layer.data.store_conf.stream=" + stream, "layer.data.store_conf.shape=2,3",
                      "layer.data@train.augment_conf.mirror=true"});
    WriteNpy("train_x.npy", ArrayFile("train_x.npy").Read(DType::kFloat64));
    EXPECT_EQ(PlannedJob(job, {GetParam()}).streams(), stream == "true");
    return TrainHere(job, resume);
  };
  const TrainResult resident = train("false", "40", false);
  const NamedBlobs expected = WeightsOf(resident.model);
  train("true", "13", false);
  const TrainResult streamed = train("true", "40", true);
  EXPECT_TRUE(Near(WeightsOf(streamed.model), expected, 0));
  for (const Phase phase : {Phase::kVal, Phase::kTest})
    EXPECT_EQ(streamed.scores.at(phase).values, resident.scores.at(phase).values);
  EXPECT_EQ(lamina::Test(streamed.model, {GetParam()}).values,
            resident.scores.at(Phase::kTest).values);
}

TEST_P(BatchesOfData, AStreamIsCheckedFirstAndSurvivesAShortenedFile) {
  const Job job = ToyJob({"layer.data.store_conf.stream=true"});
  PlannedJob planned(job, {GetParam()});
  planned.ReadData();
  planned.Allocate();
  planned.params().Initialize();
  Worker worker(planned);
  worker.Train(0, 2);
  fs::resize_file("train_x.npy", 200);
  EXPECT_THROW(worker.Train(2, 9), Error);

  const Blob x = RandomBlob({50, 6}, 0);
  x.data<float>()[44 * 6 + 1] = NAN;
  WriteNpy("train_x.npy", x);
  EXPECT_THAT(ErrorOf([&] { TrainHere(job); }), Mentions("train_x.npy", "row 45, column 2"));
  WriteBytes("train_x.npy", Gzip(ReadBytes("train_x.npy")));
  EXPECT_THAT(ErrorOf([&] { TrainHere(job); }), Mentions("cannot stream", "gzipped"));
}

TEST_P(BatchesOfData, StreamingKeepsMemoryFlat) {
  std::vector<double> peaks;
  for (const int64_t rows : {3000, 30000}) {
    WriteBytes("job.conf", ToyJobText());
    WriteNpy("train_x.npy", Blob({rows, 1000}));
    WriteNpy("train_y.npy", Blob({rows}, DType::kInt32));
    WriteNpy("test_x.npy", Blob({21, 1000}));
    const Outcome outcome = Lamina(
        "train job.conf --json --set epochs=1 --set layer.data.store_conf.batchsize=100 --set "
        "layer.data.store_conf.stream=true");
    peaks.push_back(nlohmann::json::parse(outcome.out)["peak_rss_bytes"]);
  }
  EXPECT_LT(peaks[1] - peaks[0], 10e6);  // The data grew by 108 MB.
}

}  // namespace
}  // namespace lamina::test
