// A plugin's optimizer that runs on the device.
#include "cli/plugin_support.h"
#include "lamina/trainer.h"

namespace lamina::test {
namespace {

class PluginUpdaters : public PluginTest {
 protected:
  // It has a shared param, one with scales of its own, a frozen one, and one of several chunks.
  PluginUpdaters() {
    WritePluginJob({"robust", "updaters"}, R"(
      layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 6 } param {} param { lr_scale: 2 wd_scale: 0 } }
      layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 6 } param { share_from: "fc1.weight" } param { lr_scale: 0 } }
      layer { name: "probe" user_type: "probe" }
      layer { name: "fc3" type: kInnerProduct innerproduct_conf { num_output: 200 } }
      layer { name: "tanh" type: kTanh }
      layer { name: "fc4" type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { name: "loss" type: kSoftmaxLoss })");
  }

  static std::string With(const std::string& type, const std::string& more = "") {
    return "--set 'updater={ " + type +
           " weight_decay: 0.1 delta: 1e-3 clip_norm: 0.6 clip_low: -0.2 clip_high: 0.2 "
           "learning_rate { type: kCosine base_lr: 0.01 } }' " +
           more;
  }

  const std::string lion_ = "user_type: \"lion\"";
  const std::string adam_ = "user_type: \"adam_from_ops\"";
};
LAMINA_ON_EACH_DEVICE(PluginUpdaters);

TEST_P(PluginUpdaters, LionFromOpsMatchesALoopOnTheHost) {
  const std::string fp64 = "--set precision=kFP64";
  EXPECT_TRUE(
      Near(Trained(With(lion_, fp64)), Trained(With("user_type: \"host_lion\"", fp64)), 1e-9));
}

TEST_P(PluginUpdaters, AdamFromOpsMatchesTheBuiltInOne) {
  for (const std::string more : {"", "--set accumulation=2", "--set updater.clip_norm=0"})
    EXPECT_TRUE(Near(Trained(With(adam_, more)), Trained(With("type: kAdam", more)), 1e-5)) << more;
  const std::string fp64 = "--set precision=kFP64";
  EXPECT_TRUE(Near(Trained(With(adam_, fp64)), Trained(With("type: kAdam", fp64)), 1e-9));
}

// In fp16, the first steps overflow the loss scale, and each must be left out.
TEST_P(PluginUpdaters, MixedPrecisionFollowsTheBuiltInOne) {
  for (const std::string precision : {"kBF16", "kFP16"}) {
    const std::string more =
        "--set layer.loss.softmaxloss_conf.scale=100 --set precision=" + precision;
    EXPECT_TRUE(Near(Trained(With(adam_, more)), Trained(With("type: kAdam", more)), 1e-2))
        << precision;
  }
}

TEST_P(PluginUpdaters, ItRunsInTheCapturedStep) {
  for (const std::string precision : {"kFP32", "kBF16", "kFP16"})
    ExpectCaptured(With(lion_, "--set precision=" + precision));
}

TEST_P(PluginUpdaters, ItResumesExactly) {
  for (const std::string& type : {lion_, adam_}) {
    for (const std::string precision : {"kFP32", "kFP16"}) {
      const std::string flags = With(type, "--set checkpoint_freq=12 --set precision=" + precision);
      fs::remove_all("run");
      Trained(flags);
      const std::string model = ReadBytes("run/model.safetensors");
      ASSERT_TRUE(fs::remove("run/checkpoint/step20.safetensors"));
      EXPECT_THAT(Lamina("train job.conf --workspace run --resume " + flags).err,
                  HasSubstr("step12"));
      EXPECT_TRUE(ReadBytes("run/model.safetensors") == model) << type << " " << precision;
    }
  }
}

TEST_P(PluginUpdaters, ItsStateHasItsNames) {
  LoadPlugin(TestPlugin("updaters"));
  Trainer trainer(ToyJob({"updater.user_type=adam_from_ops"}), {.device = GetParam()});
  Trainer built_in(ToyJob(), {.device = GetParam()});
  trainer.Step();
  built_in.Step();
  EXPECT_THAT(trainer.state_names(), ElementsAre("mean", "square"));
  EXPECT_TRUE(Near(trainer.state("mean"), built_in.state("first_moment"), 1e-6));
}

TEST_P(PluginUpdaters, DivergenceAndMistakesAreReported) {
  const Outcome diverged =
      Lamina("train job.conf " + With(lion_, "--set updater.learning_rate.base_lr=1e30"));
  EXPECT_EQ(diverged.status, 1);
  EXPECT_THAT(diverged.err, HasSubstr("diverged at step 2"));
  EXPECT_THAT(RefusalOf("check job.conf " + With(adam_, "--set updater.momentum=0.5")),
              Mentions("adam_from_ops", "\"mean\"", "a name of its own"));
}

}  // namespace
}  // namespace lamina::test
