#include "backends/cpu/bf16_gemm.h"
#include "cli/plugin_support.h"
#include "data/array_file.h"
#include "model/model_file.h"

namespace lamina::test {
namespace {

class Plugins : public PluginTest {
 protected:
  static void WritePairJob(const std::string& name) {
    WriteBytes(
        "pair.conf",
        "plugin: \"" +
            (BuildFolder() / "lib/test-plugins/libassorted.so").string() + "\"\n" + ToyJobText(R"(
      layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 6 } }
      layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 6 } param { share_from: "fc1.weight" } }
      layer { name: ")" + name + R"(" user_type: "pair" srclayers: ["fc1", "fc2"] }
      layer { name: "again" user_type: "pair" srclayers: [")" + name + R"(:1", ")" + name + R"("] }
      layer { name: "loss" type: kSoftmaxLoss srclayers: "again:1" })"));
  }
};
LAMINA_ON_EACH_DEVICE(Plugins);

TEST_P(Plugins, TheCustomLayerTrainsAndPassesGradcheck) {
  SetOut("custom_layer");
  EXPECT_GT(JsonOf("train job.conf")["accuracy"], 0.97);
  EXPECT_FALSE(Near(WeightsOf("runs/swish/model.safetensors").at("act2.beta"),
                    Blob::From({32}, std::vector<float>(32, 1)), 0.01));
  const Outcome checked = Lamina("gradcheck job.conf");
  EXPECT_EQ(checked.status, 0) << checked.out;
  EXPECT_THAT(checked.out, HasSubstr(GetParam() == "gpu" ? "CudaSwishLayer agrees with the CPU"
                                                         : "act1  swish"));
}

TEST_P(Plugins, EachFormOfTheCustomLayerMatchesTheCpu) {
  SetOut("custom_layer");
  const std::string train =
      "train job.conf --set precision=kFP32 --set train_steps=40 --set updater.delta=1e-4 ";
  ASSERT_EQ(Shell("lamina " + train + "--device cpu --workspace cpu").status, 0);
  const Outcome own = Lamina(train + "--workspace own");
  fs::rename("libswish_cpu.so", "libswish.so");
  const Outcome adapted = Lamina(train + "--workspace adapted");
  EXPECT_THAT(own.err, Not(HasSubstr("on the host")));
  EXPECT_EQ(adapted.err.find("runs on the host: each step of the train net stops the GPU") !=
                std::string::npos,
            GetParam() == "gpu");
  for (const std::string run : {"own", "adapted"}) {
    EXPECT_TRUE(
        Near(WeightsOf(run + "/model.safetensors"), WeightsOf("cpu/model.safetensors"), 1e-5))
        << run;
  }
}

TEST_P(Plugins, AnFp32LayerTrainsInABf16Job) {
  SetOut("custom_layer");
  const std::string train = "train job.conf --set precision=kBF16 ";
  EXPECT_GT(JsonOf(train + "--workspace own")["accuracy"], 0.97);
  fs::rename("libswish_cpu.so", "libswish.so");
  EXPECT_GT(JsonOf(train + "--workspace adapted")["accuracy"], 0.97);
  const Outcome checked = Lamina("check job.conf --set precision=kBF16");
  EXPECT_THAT(checked.out + checked.err,
              HasSubstr(GetParam() == "gpu"                           ? "runs on the host"
                        : cpu::BestBf16Unit() == cpu::Bf16Unit::kNone ? "runs in fp32"
                                                                      : "GEMM: bf16"));
}

TEST_P(Plugins, TheCustomLossAndUpdaterResistOutliersAndResumeExactly) {
  SetOut("custom_training");
  EXPECT_LT(JsonOf("train job.conf --set checkpoint_freq=1000")["rmse"].get<double>(), 0.05);
  const std::string model = ReadBytes("runs/robust/model.safetensors");
  fs::remove("runs/robust/checkpoint/step1920.safetensors");
  EXPECT_THAT(Lamina("train job.conf --set checkpoint_freq=1000 --resume").err,
              HasSubstr("step1000"));
  EXPECT_TRUE(ReadBytes("runs/robust/model.safetensors") == model);
  EXPECT_LT(JsonOf("train job.conf --set precision=kBF16")["rmse"].get<double>(), 0.05);
  EXPECT_GT(JsonOf("train job.conf --set layer.loss.user_type=kMSELoss")["rmse"], 0.5);
  EXPECT_EQ(JsonOf("gradcheck job.conf")["passed"], true);
}

TEST_P(Plugins, AUsersUpdaterGetsWhatTheBuiltInOnesDo) {
  WritePairJob("right");
  const std::string train =
      "train pair.conf --set layer.fc1.param.1.lr_scale=2 --set layer.fc1.param.1.wd_scale=0 --set "
      "'updater={ momentum: 0.9 "
      "weight_decay: 0.1 clip_norm: 0.6 clip_low: -0.2 clip_high: 0.2 learning_rate { user_type: "
      "\"countdown\" } }' ";
  ASSERT_EQ(
      Shell("lamina " + train + "--set updater.type=kSGD --workspace built-in --device cpu").status,
      0);
  JsonOf(train + "--set updater.user_type=momentum");
  EXPECT_TRUE(
      Near(WeightsOf("runs/toy/model.safetensors"), WeightsOf("built-in/model.safetensors"), 1e-5));
  EXPECT_THAT(ReadBytes("runs/toy/metrics.jsonl"), HasSubstr("\"lr\":0.0009765625"));

  JsonOf("train pair.conf --set train_steps=0 --set layer.fc1.param.1.init.user_type=counting");
  EXPECT_THAT(WeightsOf("runs/toy/model.safetensors").at("fc1.bias").ToVector<float>(),
              ElementsAre(0, 1, 2, 3, 4, 5));
  const Outcome diverged = Lamina(
      "train pair.conf --set updater.user_type=momentum --set updater.learning_rate.base_lr=1e30");
  EXPECT_EQ(diverged.status, 1);
  EXPECT_THAT(diverged.err, HasSubstr("diverged at step 2"));
}

TEST_P(Plugins, GradcheckNamesTheLayerThatIsWrong) {
  WritePairJob("wrong_sign");
  const Outcome outcome = Lamina("gradcheck pair.conf");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, Mentions("WRONG", "gradient of source 1"));
  EXPECT_THAT(outcome.err.substr(outcome.err.find("error:")),
              testing::AllOf(HasSubstr("layer \"wrong_sign\""), Not(HasSubstr("again"))));
}

TEST_P(Plugins, AnExceptionIsReportedWithItsLayer) {
  for (const auto& [name, words] : std::map<std::string, std::string>{
           {"throws_early", "no such luck"}, {"throws_late", "out of cheese"}}) {
    WritePairJob(name);
    const Outcome outcome = Lamina("train pair.conf");
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, Mentions("layer \"" + name + "\"", words));
  }
}

class BadPlugins : public FolderTest {
 protected:
  BadPlugins() { SetOut("custom_layer"); }

  static std::string Refusal(const std::string& arguments) {
    const Outcome outcome = Shell("lamina " + arguments + " --device cpu");
    EXPECT_EQ(outcome.status, 2) << arguments << "\n" << outcome.err;
    return outcome.err;
  }
};

TEST_F(BadPlugins, GetAMessageAndNoCrash) {
  EXPECT_THAT(Refusal("check job.conf --plugin libsame_name.so"),
              Mentions("\"swish\"", "libswish.so", "libsame_name.so"));
  EXPECT_THAT(Refusal("check job.conf --plugin libsame_number.so"),
              Mentions("extension number", "7001", "libsame_number.so"));
  EXPECT_THAT(Refusal("check job.conf --plugin libswish_cpu.so"),
              Mentions("libswish_cpu.so", "libswish.so"));
  EXPECT_THAT(Refusal("check job.conf --plugin libother_version.so"), HasSubstr("build it again"));
  EXPECT_THAT(Refusal("check job.conf --plugin job.conf"), HasSubstr("cannot be loaded"));
  const std::string whole = ReadBytes("libswish.so");
  WriteBytes("libswish.so", whole.substr(0, whole.size() / 8));
  EXPECT_THAT(Refusal("check job.conf"), HasSubstr("job.conf:3: plugin"));
  fs::remove("libswish.so");
  EXPECT_THAT(Refusal("check job.conf"), Mentions("job.conf:3:", "libswish.so", "No such file"));
}

TEST_F(BadPlugins, AFlagStandsInForAPluginThatHasMoved) {
  fs::create_directory("moved");
  fs::rename("libswish.so", "moved/libswish.so");
  for (const std::string flag : {"--plugin ", "--set plugin="}) {
    EXPECT_EQ(
        Shell("lamina train job.conf --device cpu --set epochs=1 " + flag + "moved/libswish.so")
            .status,
        0);
    EXPECT_EQ(Shell("lamina check runs/swish/job.conf --device cpu").status, 0) << flag;
  }
}

TEST_F(BadPlugins, ASharpButRightLayerIsNotAccused) {
  EXPECT_EQ(Shell("for seed in $(seq 0 9); do lamina gradcheck job.conf --device cpu --seed $seed "
                  "--set 'layer.act1.[swish.conf].initial_beta=30' || exit; done")
                .status,
            0);
}

TEST_F(BadPlugins, SettingsAreCheckedByLine) {
  EXPECT_THAT(Refusal("check job.conf --set 'layer.act1.[swish.conf].initial_beta=-1'"),
              HasSubstr("[0, inf)"));
  Shell(
      "sed s/initial_beta/initial_bata/ job.conf >field.conf; sed s/swish.conf/swish.cnof/ "
      "job.conf >block.conf");
  EXPECT_THAT(Refusal("check field.conf"), Mentions("field.conf:15:", "\"initial_beta\"?"));
  EXPECT_THAT(Refusal("check block.conf"), Mentions("block.conf:15:", "\"[swish.conf]\"?"));
  EXPECT_THAT(Shell("lamina layers swish --plugin libswish.so").out,
              Mentions("initial_beta", "default 1"));
}

TEST_F(BadPlugins, AModelNamesWhatItNeedsAndLoadsNothingItself) {
  ASSERT_EQ(Shell("lamina train job.conf --device cpu").status, 0);
  const std::string predict = "predict runs/swish/model.safetensors points.npy -o p.npy";
  EXPECT_THAT(Refusal(predict), Mentions("\"swish\"", "libswish.so", "--plugin"));
  EXPECT_EQ(Shell("lamina " + predict + " --plugin libswish.so").status, 0);
  EXPECT_EQ(ArrayFile("p.npy").shape(), Shape({900, 3}));

  ModelFile model = ReadModel("runs/swish/model.safetensors");
  EXPECT_EQ(model.job.proto().plugin_size(), 0);
  model.job.proto().add_plugin(fs::absolute("libswish.so"));
  model.notes.clear();
  WriteModel("runs/swish/model.safetensors", model);
  EXPECT_THAT(Refusal(predict), HasSubstr("unknown layer type \"swish\""));
}

}  // namespace
}  // namespace lamina::test
