#include "job/parse.h"
#include "lamina/trainer.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

Job WithSettings(const std::string& settings, const std::vector<std::string>& overrides = {}) {
  Job job = ToyJob(overrides);
  JobProto more;
  EXPECT_FALSE(ParseText(settings, more));
  job.proto().MergeFrom(more);
  return job;
}

using UpdaterGroups = DeviceTest;
LAMINA_ON_EACH_DEVICE(UpdaterGroups);

TEST_P(UpdaterGroups, MistakesNameTheirGroup) {
  const auto error = [&](const std::string& updater) {
    return ErrorOf([&] { TrainHere(WithSettings("updater { " + updater + " }")); });
  };
  EXPECT_THAT(error("group { type: kSGD }"), Mentions("group 1", "it needs params"));
  EXPECT_THAT(error("group { param: '*' } group { param: 'fc1.wieght' }"),
              Mentions("group 2", "fc1.weight"));
  EXPECT_THAT(error("group { param: '*' clip_norm: 1 }"), HasSubstr("share the clipping"));
  EXPECT_THAT(error("group { param: '*' learning_rate { type: kCosine } }"),
              HasSubstr("only a base_lr"));
  EXPECT_THAT(error("param: '*'"), HasSubstr("belongs in a group"));
  EXPECT_THAT(error("type: kMuon"), Mentions("fc1.bias", "group { type: kMuon"));
}

TEST_P(UpdaterGroups, ACheckpointOfOtherRulesIsRefused) {
  TrainHere(ToyJob());
  const auto error = [&](const std::string& settings) {
    return ErrorOf([&] { TrainHere(WithSettings(settings, {"train_steps=30"}), true); });
  };
  EXPECT_THAT(error("updater { group { type: kMuon param: '*' } }"),
              HasSubstr("kAdam with kMuon for *"));
  EXPECT_THAT(error("ema { }"), HasSubstr("no average"));
}

TEST_P(UpdaterGroups, MuonMayKeepTheNormsOfItsRowsAtOne) {
  Trainer trainer(
      WithSettings("updater { group { type: kMuon param: '*' muon_conf { normalize: true } "
                   "learning_rate { base_lr: 1e-5 } } }"),
      {GetParam()});
  trainer.Step();
  const Blob weight = trainer.param("fc1.weight");
  double squares = 0;
  for (const float value : weight.span<float>()) squares += value * value;
  EXPECT_NEAR(squares / static_cast<double>(weight.shape()[0]), 1, 1e-4);
}

TEST_P(UpdaterGroups, TheAverageIsScoredAndSavedAndLeavesTrainingAlone) {
  Trainer plain(ToyJob(), {GetParam()});
  Trainer averaged(WithSettings("ema { decay: 0.9 } test_freq: 3"), {GetParam()});
  plain.Step(15);
  averaged.Step(15);
  EXPECT_TRUE(Near(averaged.params(), plain.params(), 1e-5));
  averaged.SaveModel("model.safetensors");
  EXPECT_TRUE(Near(WeightsOf("model.safetensors"), averaged.state("average"), 0));
  const double loss = averaged.Evaluate(Phase::kTest).values.at("loss");
  EXPECT_GT(std::abs(loss - plain.Evaluate(Phase::kTest).values.at("loss")), 1e-3);
  plain.SetParams(averaged.state("average"));
  EXPECT_NEAR(plain.Evaluate(Phase::kTest).values.at("loss"), loss, 1e-6);
}

}  // namespace
}  // namespace lamina::test
