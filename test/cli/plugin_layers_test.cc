// A plugin's layer that is made of ops: running it, exporting it, and loading it from C.
#include <cmath>

#include "cli/plugin_support.h"
#include "lamina/c_api.h"

namespace lamina::test {
namespace {

class PluginLayers : public PluginTest {};
LAMINA_ON_EACH_DEVICE(PluginLayers);

// x W' + b, for a layer's params.
std::vector<double> Affine(const NamedBlobs& weights, const std::string& layer,
                           const std::vector<double>& x) {
  const std::vector<double> w = weights.at(layer + ".weight").ToVector<double>();
  std::vector<double> y = weights.at(layer + ".bias").ToVector<double>();
  for (size_t i = 0; i < w.size(); ++i) y[i / x.size()] += w[i] * x[i % x.size()];
  return y;
}

// The example's probability of class 1.
double BilinearByHand(const NamedBlobs& weights, const std::vector<double>& row) {
  std::vector<double> products;
  for (const double a : Affine(weights, "left", row)) {
    for (const double b : Affine(weights, "right", row)) products.push_back(a * b);
  }
  const std::vector<double> scores = Affine(weights, "pair", products);
  return 1 / (1 + std::exp(scores[0] - scores[1]));
}

TEST_P(PluginLayers, TheBilinearExampleLearnsInEveryPrecisionAndPassesGradcheck) {
  SetOut("bilinear_layer");
  for (const std::string precision : {"kFP32", "kTF32", "kFP64", "kBF16", "kFP16"})
    EXPECT_GT(JsonOf("train job.conf --set precision=" + precision)["accuracy"], 0.95) << precision;
  EXPECT_EQ(JsonOf("gradcheck job.conf")["passed"], true);
  EXPECT_THAT(RefusalOf("check job.conf --set layer.pair.srclayers=left"),
              Mentions("layer \"pair\"", "2 sources"));
}

TEST_P(PluginLayers, TheBilinearLayerStaysOnTheDeviceInTheCapturedStep) {
  WritePluginJob({"bilinear"}, R"(
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 5 } }
    layer { name: "probe" user_type: "probe" }
    layer { name: "pair" user_type: "bilinear" srclayers: ["probe", "data"] [bilinear.conf] { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss })");
  ExpectCaptured();
  ExpectCaptured("--set precision=kBF16");
  const std::string flags = "--set updater.delta=1e-4 ";
  ASSERT_EQ(Shell("lamina train job.conf --device cpu --workspace cpu " + flags).status, 0);
  EXPECT_TRUE(Near(Trained(flags), WeightsOf("cpu/model.safetensors"), 1e-5));
}

TEST_P(PluginLayers, TheCApiLoadsAPluginAndPredictsWithIt) {
  SetOut("bilinear_layer");
  JsonOf("train job.conf --set precision=kFP32 --set epochs=1");
  EXPECT_EQ(lamina_load_plugin(nullptr), -1);
  EXPECT_THAT(lamina_last_error(), HasSubstr("NULL"));
  EXPECT_EQ(lamina_load_plugin("absent.so"), -1);
  EXPECT_THAT(lamina_last_error(), Mentions("absent.so", "No such file"));
  EXPECT_EQ(lamina_load_plugin("libother_version.so"), -1);
  EXPECT_THAT(lamina_last_error(), HasSubstr("build it again"));
  for (int twice = 0; twice < 2; ++twice)
    ASSERT_EQ(lamina_load_plugin(TestPlugin("bilinear").c_str()), 0) << lamina_last_error();

  const char* path = "runs/bilinear/model.safetensors";
  const std::unique_ptr<lamina_model, void (*)(lamina_model*)> model(
      lamina_open(path, GetParam().c_str()), lamina_close);
  ASSERT_NE(model, nullptr) << lamina_last_error();
  const Blob rows = RandomBlob({5, 4}, 1);
  const Blob chances({5, 2});
  ASSERT_EQ(lamina_predict(model.get(), rows.data<float>(), 5, chances.data<float>()), 0);
  for (int64_t i = 0; i < 5; ++i) {
    EXPECT_NEAR(chances.data<float>()[2 * i + 1],
                BilinearByHand(WeightsOf(path), rows.Rows(i, 1).ToVector<double>()), 1e-5);
  }
}

class PluginExports : public FolderTest {
 protected:
  void SetUp() override {
    if (Shell("lamina export --help").status != 0) GTEST_SKIP() << "it was built without ONNX";
  }

  static Outcome ExportOf(const std::string& fault) {
    WritePluginJob({"bad_exports"}, "layer { name: '" + fault + R"(' user_type: "bad_export" }
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { name: "loss" type: kSoftmaxLoss })");
    return Shell(
        "lamina train job.conf --device cpu --set train_steps=1 2>log && lamina export "
        "runs/toy/model.safetensors -o toy.onnx --plugin " +
        TestPlugin("bad_exports").string());
  }
};

TEST_F(PluginExports, TheBilinearExampleNeedsOnlyItsPlugin) {
  SetOut("bilinear_layer");
  ASSERT_EQ(Shell("lamina train job.conf --device cpu --set epochs=1").status, 0);
  const std::string command = "lamina export runs/bilinear/model.safetensors -o b.onnx";
  EXPECT_THAT(Shell(command).err, Mentions("libbilinear.so", "--plugin", "lamina_load_plugin"));
  const Outcome outcome = Shell(command + " --plugin libbilinear.so");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(ReadBytes("b.onnx"), Mentions("pair/Mul", "pair/Gemm"));
}

TEST_F(PluginExports, AWrongNodeIsAnErrorThatNamesItsLayer) {
  for (const auto& [fault, words] :
       std::map<std::string, std::string>{{"misspelt", "\"Sigmoid\"?"},
                                          {"too_new", "no operator of ONNX opset 17"},
                                          {"one_input", "a wrong Mul node"},
                                          {"no_such_input", "the input \"x\""},
                                          {"no_such_output", "returns \"y\""},
                                          {"no_such_attribute", "alpha"},
                                          {"attribute_type", "alpha"},
                                          {"mixed_types", "int64"},
                                          {"no_broadcast", "types or shapes do not fit"},
                                          {"wrong_type", "DOUBLE"},
                                          {"wrong_shape", ", 2] in a batch where"},
                                          {"fixed_batch", ", 6] in a batch where"}}) {
    const Outcome outcome = ExportOf(fault);
    EXPECT_EQ(outcome.status, 2) << fault;
    EXPECT_THAT(outcome.err, Mentions("layer \"" + fault + "\"", "its Export", words));
    EXPECT_FALSE(fs::exists("toy.onnx")) << fault;
  }
  EXPECT_EQ(ExportOf("sound").status, 0);
}

}  // namespace
}  // namespace lamina::test
