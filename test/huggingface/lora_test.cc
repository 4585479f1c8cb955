#include "huggingface/support.h"

#include "interop/huggingface/export.h"
#include "lamina/trainer.h"
#include "model/model_file.h"
#include "net/adapter.h"
#include "train/planned_job.h"

namespace lamina::test {
namespace {

class Lora : public DeviceTest {
 protected:
  // Fine-tunes the tiny Llama, whose head is tied and whose weights are exact in bf16.
  static Job LlamaJob(std::vector<std::string> overrides) {
    overrides.insert(overrides.begin(),
                     {"precision=kFP32", "train_steps=20", "updater.learning_rate.type=kFixed",
                      "updater.learning_rate.base_lr=0.01", "layer.data.store_conf.batchsize=4"});
    return Job::FromFile(ImportTiny("llama").job, overrides);
  }
  Trainer LlamaTrainer(const std::vector<std::string>& overrides) const {
    const NamedBlobs rows = ExpectedOf("llama");
    return Trainer(LlamaJob(overrides),
                   {.device = GetParam(),
                    .data = {{Phase::kTrain, {{"data", {rows.at("inputs"), rows.at("labels")}}}}}});
  }
};
LAMINA_ON_EACH_DEVICE(Lora);

TEST_P(Lora, StartsAsTheModelWasAndChangesOnlyItsOwnParams) {
  Trainer trainer = LlamaTrainer({"lora.rank=2", "layer.data.store_conf.shuffle=false"});
  const NamedBlobs before = trainer.params();
  trainer.Step();
  const double first = trainer.training_scores().values.at("loss");
  EXPECT_NEAR(first, ExpectedOf("llama").at("losses").data<float>()[0], 1e-5);
  EXPECT_LT(trainer.Run().scores.at(Phase::kTrain).values.at("loss"), first - 0.3);
  for (const auto& [name, blob] : trainer.params()) {
    const bool learns = name.find(".lora_") != std::string::npos;
    EXPECT_EQ(static_cast<bool>(Near(blob, before.at(name), 0)), !learns) << name;
    const bool is_frozen_matrix = !learns && blob.shape().rank() == 2;
    EXPECT_EQ(blob.dtype(), is_frozen_matrix ? DType::kBFloat16 : DType::kFloat32) << name;
  }
  EXPECT_EQ(trainer.state("first_moment").size(), 2 * 5 * 2);  // Blocks, inner products, A and B.
}

TEST_P(Lora, StorageIn16BitsChangesNothingButTheRounding) {
  const auto learned = [&](const std::string& storage, const std::string& precision) {
    Trainer trainer = LlamaTrainer({"lora.storage=" + storage, "precision=" + precision});
    trainer.Run();
    return trainer.param("blocks.0.qkv.lora_b.weight");
  };
  for (const char* precision : {"kFP32", "kBF16"})
    EXPECT_TRUE(Near(learned("BF16", precision), learned("FP32", precision), 1e-6)) << precision;
  EXPECT_TRUE(Near(learned("FP16", "kFP32"), learned("FP32", "kFP32"), 1e-4));
}

TEST_P(Lora, HoldsNoFullCopyOfTheFrozenWeights) {
  constexpr int64_t kWidth = 512;
  constexpr int64_t kMatrix = kWidth * kWidth;
  const Job job = ToyJob({"lora.rank=2", "lora.train=out"}, R"(
      block { name: "wide"  layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 512 } } }
      layer { name: "stack" block: "wide" repeat: 5 }
      layer { name: "out" type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { name: "loss" type: kSoftmaxLoss })");
  for (const char* precision : {"kFP32", "kBF16"}) {
    Job each = job;
    each.Set(std::string("precision=") + precision);
    const PlannedJob planned(each, {GetParam()});
    const ParamStore& params = planned.params();
    EXPECT_LT(params.values_spec().bytes() + params.half_copy_spec().bytes(),
              4 * kMatrix * 2 * 1.1);
    EXPECT_LE(ParamStagingBytes(planned.train_net().plan()), kMatrix * 4);  // One at a time.
  }
}

TEST_P(Lora, MergingKeepsWhatTheNetComputes) {
  const std::string layers = R"(
      layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 12 transpose: true } }
      layer { name: "relu" type: kReLU }
      layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 3 } param { name: "w" } }
      layer { name: "loss" type: kSoftmaxLoss })";
  for (const bool merge : {false, true}) {
    const TrainResult run = TrainHere(
        ToyJob({"lora.rank=3", "lora.alpha=5", fmt::format("lora.merge={}", merge)}, layers));
    const NamedBlobs tensors = WeightsOf(run.model);
    EXPECT_EQ(tensors.size(), merge ? 4 : 8);
    EXPECT_EQ(tensors.at("w").dtype(), merge ? DType::kFloat32 : DType::kBFloat16);
    EXPECT_TRUE(
        WeightsOf(run.workspace / "checkpoint/step20.safetensors").contains("fc2.lora_b.weight"));
    // Training scored the net with its changes apart, and loading a model merges them.
    EXPECT_NEAR(lamina::Test(run.model, {GetParam()}).values.at("loss"),
                run.scores.at(Phase::kTest).values.at("loss"), 1e-5);
  }
}

TEST_P(Lora, ResumesExactly) {
  const std::vector<std::string> lora{"lora.layer=fc1", "lora.train=fc2", "checkpoint_freq=7"};
  const TrainResult whole = TrainHere(ToyJob(lora));
  const NamedBlobs expected = WeightsOf(whole.model);
  for (const char* later : {"step14", "step20"})
    fs::remove(whole.workspace / "checkpoint" / (later + std::string(".safetensors")));
  fs::remove(whole.model);
  // The workspace's job has the layers of LoRA already.
  const Outcome resumed = Lamina("train runs/toy/job.conf --resume");
  EXPECT_THAT(resumed.err, HasSubstr("step7"));
  EXPECT_TRUE(Near(WeightsOf(whole.model), expected, 0));
}

TEST_P(Lora, ExportsToHuggingFace) {
  Trainer trainer = LlamaTrainer({"lora.layer=blocks.*.qkv"});
  trainer.Run();
  trainer.SaveModel("tuned.safetensors");
  huggingface::Export(ReadModel("tuned.safetensors"), "exported");
  const Blob tuned = TinyOutputs("tuned.safetensors", "llama");
  EXPECT_TRUE(Near(TinyOutputs(ImportTiny("llama", "exported").model, "llama"), tuned, 1e-6));
  EXPECT_FALSE(AreAsExpected(tuned, "llama"));
}

using LoraSettings = FolderTest;

TEST_F(LoraSettings, AreChecked) {
  const auto refusal = [](const std::vector<std::string>& overrides) {
    return ErrorOf([&] { PlannedJob(ToyJob(overrides), {"cpu"}); });
  };
  EXPECT_THAT(refusal({"lora.layer=relu"}), Mentions("\"relu\"", "no inner product"));
  EXPECT_THAT(refusal({"lora.train=fc3"}), Mentions("\"fc3\"", "no layer"));
  EXPECT_THAT(refusal({"lora.train=fc*"}), HasSubstr("no inner product to adapt"));
  EXPECT_THAT(refusal({"lora.layer=fc1", "layer.fc2.params_of=fc1"}),
              HasSubstr("shares its weight"));
  EXPECT_THAT(refusal({"layer.fc1.param.0.storage=BF16"}), HasSubstr("only a frozen param"));
  const TrainResult run = Train(ToyJob({"lora.rank=2"}), {"cpu"});
  EXPECT_THAT(ErrorOf([&] {
                PlannedJob(Job::FromFile(run.workspace / "job.conf", {"lora.rank=4"}), {"cpu"});
              }),
              HasSubstr("has its LoRA layers already"));
}

}  // namespace
}  // namespace lamina::test
