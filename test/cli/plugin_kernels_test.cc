// A plugin's own ops, kernels and fusion rules.
#include <fmt/format.h>

#include "cli/plugin_support.h"
#include "ops/gemm.h"

namespace lamina::test {
namespace {

class PluginKernels : public PluginTest {
 protected:
  static void WriteCubeJob(const std::string& name, int features) {
    WritePluginJob({"cube"}, fmt::format(R"(
      layer {{ name: "{}" type: kInnerProduct innerproduct_conf {{ num_output: {} }} }}
      layer {{ name: "cube" user_type: "cube" }}
      layer {{ name: "probe" user_type: "probe" }}
      layer {{ name: "out" type: kInnerProduct innerproduct_conf {{ num_output: 3 }} }}
      layer {{ name: "loss" type: kSoftmaxLoss }})",
                                         name, features));
  }

  nlohmann::json TrainNet(const std::string& flags = "") const {
    return JsonOf("check job.conf " + flags)["nets"]["train"];
  }
  std::string VariantOf(int layer, const std::string& flags) const {
    return TrainNet(flags)["layers"][layer]["variant"];
  }
};
LAMINA_ON_EACH_DEVICE(PluginKernels);

TEST_P(PluginKernels, AnOpOfItsOwnRunsTheBestKernelThatSupportsTheCase) {
  const std::string unfused = "--set disable_pass=fuse ";
  const bool gpu = GetParam() == "gpu";
  WriteCubeJob("fc", 5);
  EXPECT_THAT(VariantOf(2, unfused), HasSubstr(gpu ? "CubeLayer, cuda" : "CubeLayer, plain"));
  ExpectCaptured(unfused);
  EXPECT_FALSE(fs::exists("six_features.calls"));
  WriteCubeJob("fc", 6);
  EXPECT_THAT(VariantOf(2, unfused), HasSubstr(gpu ? "cuda" : "six features"));
  ExpectCaptured(unfused);
  EXPECT_NE(fs::exists("six_features.calls"), gpu);
  // On a GPU, this compares the two devices' kernels.
  EXPECT_EQ(JsonOf("gradcheck job.conf")["passed"], true);
}

TEST_P(PluginKernels, AGemmKernelServesTheBuiltInLayersWhereItSupportsTheCase) {
  WritePluginJob({}, R"(
    layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 7 } }
    layer { name: "relu" type: kReLU }
    layer { name: "probe" user_type: "probe" }
    layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss })");
  // Plain SGD takes its step inside the GEMM, with an alpha that changes and a beta of 1.
  const std::string flags =
      "--set disable_pass=fuse_mlp --set 'updater={ type: kSGD learning_rate { type: kCosine "
      "base_lr: 0.2 } }' ";
  const std::string with = flags + "--plugin " + TestPlugin("seven_gemm").string();
  EXPECT_THAT(VariantOf(1, with), HasSubstr("GEMM: seven"));
  EXPECT_THAT(VariantOf(4, with), testing::AllOf(HasSubstr("GEMM: "), Not(HasSubstr("seven"))));
  EXPECT_THAT(VariantOf(1, with + " --set precision=kFP64"), Not(HasSubstr("seven")));
  const NamedBlobs expected = Trained(flags);
  EXPECT_FALSE(fs::exists("seven.calls"));
  EXPECT_TRUE(Near(Trained(with), expected, 1e-5));
  EXPECT_TRUE(fs::exists("seven.calls"));
  ExpectCaptured(with);
}

TEST_P(PluginKernels, AFusionRuleAppliesUnlessItIsSwitchedOff) {
  WriteCubeJob("fc", 5);
  const std::string off = "--set disable_pass=fuse_cube ";
  EXPECT_EQ(TrainNet()["fusions"]["fuse_cube"], nlohmann::json::array({"fc+cube"}));
  EXPECT_FALSE(TrainNet(off)["fusions"].contains("fuse_cube"));
  EXPECT_FALSE(TrainNet("--set disable_pass=fuse")["fusions"].contains("fuse_cube"));
  EXPECT_TRUE(TrainNet("--set disable_pass=fuse_on_a_gpu")["fusions"].contains("fuse_cube"));
  EXPECT_THAT(RefusalOf("check job.conf --set disable_pass=fuse_cub"), HasSubstr("\"fuse_cube\"?"));
  const std::string steady = "--set updater.delta=1e-4 ";
  EXPECT_TRUE(Near(Trained(steady), Trained(steady + off), 1e-5));
  ExpectCaptured();
}

TEST_P(PluginKernels, AModelNeedsNoPluginForARuleThatItsJobSwitchesOff) {
  WritePluginJob({"cube"}, "");
  Trained("--set disable_pass=fuse_cube");
  const Outcome outcome = Lamina("predict run/model.safetensors test_x.npy -o p.npy");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_P(PluginKernels, AWrongFusionIsAnErrorThatNamesTheRule) {
  for (const auto& [fault, words] : std::map<std::string, std::string>{
           {"too_many", "replaces 9 layers of a chain of 5"},
           {"no_layer", "gives no layer"},
           {"no_bias", "declares 1 param, and those that it replaces have 2"},
           {"wide_param", "\"wide_param.weight\" is [5, 6]"},
           {"wide_output", "gives fp32 [8, 6], and must give what layer \"cube\" does"}}) {
    WriteCubeJob(fault, 5);
    EXPECT_THAT(RefusalOf("check job.conf"), Mentions("the fusion \"fuse_cube\"", fault, words));
  }
  WriteCubeJob("throws", 5);
  EXPECT_THAT(Lamina("check job.conf").err, Mentions("\"fuse_cube\"", "no such luck"));
  WritePluginJob({"cube"}, R"(
    layer { name: "image" type: kReshape reshape_conf { shape: [2, 3, 1] } }
    layer { name: "norm" type: kBatchNorm }
    layer { name: "wrong_layout" type: kTanh }
    layer { name: "loss" type: kSoftmaxLoss })");
  EXPECT_THAT(RefusalOf("check job.conf"), Mentions("channels last", "UseLayouts"));
}

class PluginClashes : public FolderTest {};

TEST_F(PluginClashes, APluginWhoseOpHasATakenNameIsRefusedAndLeavesNoKernel) {
  const size_t before = KernelsOf(GemmOp::kName, DeviceKind::kCpu).size();
  EXPECT_THAT(ErrorOf([] { LoadPlugin(TestPlugin("same_op")); }),
              Mentions("libsame_op.so", "MyAddOp", "\"add\"", "another kName"));
  EXPECT_EQ(KernelsOf(GemmOp::kName, DeviceKind::kCpu).size(), before);
}

TEST_F(PluginClashes, TwoPluginsMayNotOfferOneKernel) {
  fs::copy(TestPlugin("seven_gemm"), "libcopy.so");
  const Outcome outcome =
      Shell("lamina layers --plugin libcopy.so --plugin " + TestPlugin("seven_gemm").string());
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, Mentions("\"gemm\"", "kernel named \"seven\" already"));
}

}  // namespace
}  // namespace lamina::test
