#include "lamina/predictor.h"

#include <fmt/ranges.h>

#include "data/array_file.h"
#include "model/model_runner.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

using Predictors = DeviceTest;
LAMINA_ON_EACH_DEVICE(Predictors);

TEST_P(Predictors, FoldBatchNormsAndAgreeAtEveryBatchSize) {
  const fs::path model = TrainHere(ToyJob({"layer.data.store_conf.shape=1,2,3"}, R"(
    layer { name: "conv" type: kConvolution convolution_conf { num_filters: 4 pad: 1 bias_term: false } }
    layer { name: "bn1" type: kBatchNorm }
    layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 5 } param { name: "w" } }
    layer { name: "bn2" type: kBM }
    layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "kept" type: kBatchNorm }
    layer { name: "sum" type: kAdd srclayers: ["kept", "fc2"] add_conf { mean: true } }
    layer { name: "loss" type: kSoftmaxLoss })"))
                             .model;
  ModelRunner folded(model, {GetParam()});
  EXPECT_EQ(std::ranges::count(folded.plan().nodes, "BatchNormLayer", &Node::variant), 1);
  const Blob x = RandomBlob({700, 6}, 1);
  const Blob expected = Predictor(model, {"cpu", "", {"disable_pass=fuse"}}).Predict(x);
  for (const int64_t rows : {1, 3, 0, 16, 700, 257, 1})
    EXPECT_TRUE(Near(folded.Run({x.Rows(0, rows)}), expected.Rows(0, rows), 1e-5)) << rows;
}

TEST_P(Predictors, TakeLargeFilesInPartsAndStandardInput) {
  const fs::path model = TrainHere(ToyJob()).model;
  const Blob x = RandomBlob({400'000, 6}, 1);
  const Blob expected = Predictor(model).Predict(x);
  WriteNpy("x.npy", x);
  std::string text;
  for (int64_t row = 0; const char* separator : {",", " ", "\t"})
    text += fmt::format("{}\n", fmt::join(x.Rows(row++, 1).span<float>(), separator));
  WriteBytes("x.csv", text);
  for (const auto& [input, rows] : {std::pair("x.npy", 400'000), {"x.csv", 3}}) {
    const Outcome outcome = Shell(fmt::format("cat {} | lamina predict {} - -o y.npy --device {}",
                                              input, model.string(), GetParam()));
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_TRUE(Near(ArrayFile("y.npy").Read(DType::kFloat32), expected.Rows(0, rows), 1e-5));
  }
}

TEST_P(Predictors, ExportOrElseLeaveNoFile) {
  EXPECT_EQ(Lamina("export " + TrainHere(ToyJob()).model.string() + " -o toy.onnx").status, 0);
  EXPECT_THAT(ReadBytes("toy.onnx"), Mentions("Gemm", "Softmax", "class_names"));
  const Job job = ToyJob({"layer.data.store_conf.wrap=true"}, R"(
    layer { name: "halves" type: kSlice slice_conf { num_slices: 2 } }
    layer { name: "whole" type: kConcate srclayers: ["halves", "halves"] }
    layer { name: "loss" type: kSoftmaxLoss })");
  EXPECT_THAT(Lamina("export " + TrainHere(job).model.string() + " -o cut.onnx").err,
              Mentions("\"halves\"", "the batch"));
  EXPECT_FALSE(fs::exists("cut.onnx"));
}

}  // namespace
}  // namespace lamina::test
