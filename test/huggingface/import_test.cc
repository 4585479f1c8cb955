#include "huggingface/support.h"

#include "data/array_file.h"
#include "data/tokenizer/tokenizer.h"
#include "lamina/trainer.h"
#include "model/model_file.h"

namespace lamina::test {
namespace {

using ImportedModels = DeviceTest;
LAMINA_ON_EACH_DEVICE(ImportedModels);

TEST_P(ImportedModels, ComputeWhatTransformersDoes) {
  for (const std::string& name : AllTinyModels())
    EXPECT_TRUE(AreAsExpected(TinyOutputs(ImportTiny(name).model, name, GetParam()), name)) << name;
}

TEST_P(ImportedModels, FollowPyTorchsLossesFor50Steps) {
  for (const std::string& name : kTinyWithLoss) {
    Job job =
        Job::FromFile(ImportTiny(name).job,
                      {"precision=kFP32", "train_steps=50", "validation_split=0", "disp_freq=1",
                       "updater.learning_rate.type=kFixed", "updater.learning_rate.base_lr=3e-3",
                       "layer.data.store_conf.batchsize=4", "layer.data.store_conf.shuffle=false"});
    LayerProto& input = *job.proto().mutable_neuralnet()->mutable_layer(0);
    input.set_type(kArrayInput);
    input.clear_text_conf();
    const NamedBlobs expected = ExpectedOf(name);
    std::vector<float> losses;
    Trainer(job,
            {.device = GetParam(),
             .data = {{Phase::kTrain, {{"data", {expected.at("inputs"), expected.at("labels")}}}}},
             .report =
                 [&](Phase, int64_t, const Scores& scores) {
                   losses.push_back(static_cast<float>(scores.values.at("loss")));
                 }})
        .Run();
    EXPECT_TRUE(Near(Blob::From({std::ssize(losses)}, losses), expected.at("losses"), 1e-3))
        << name;
  }
}

class Importing : public FolderTest {
 protected:
  // Of the folder "copy". Nothing may be written.
  static std::string Refusal() {
    std::string message = ErrorOf([] { huggingface::Import("copy", "refused"); });
    EXPECT_FALSE(fs::exists("refused")) << message;
    return message;
  }
  static std::string RefusalOf(const std::string& name, const std::string& patch,
                               const std::string& file = "config.json") {
    PatchJson(CopyOfTiny(name) / file, patch);
    return Refusal();
  }
};

TEST_F(Importing, TheComparisonNoticesAWrongMapping) {
  ChangeTensors(CopyOfTiny("bert"), [](NamedBlobs& tensors) {
    const std::string attention = "bert.encoder.layer.1.attention.self.";
    std::swap(tensors.at(attention + "query.weight"), tensors.at(attention + "key.weight"));
  });
  EXPECT_FALSE(AreAsExpected(TinyOutputs(ImportTiny("bert", "copy").model, "bert"), "bert"));
  PatchJson(CopyOfTiny("llama3_sharded") / "config.json",
            R"({"rope_parameters": {"rope_type": "linear"}})");
  EXPECT_FALSE(AreAsExpected(
      TinyOutputs(ImportTiny("llama3_sharded", "copy").model, "llama3_sharded"), "llama3_sharded"));
}

TEST_F(Importing, KeepsTheTypeTheClassesAndTheEndToken) {
  EXPECT_EQ(WeightsOf(ImportTiny("llama").model).at("blocks.0.qkv.weight").dtype(),
            DType::kBFloat16);
  EXPECT_THAT(Predictor(ImportTiny("bert").model).class_names(),
              ElementsAre("sad", "calm", "glad"));
  PatchJson(CopyOfTiny("gpt2") / "generation_config.json", R"({"eos_token_id": [5, 2]})");
  const ModelFile model = ReadModel(ImportTiny("gpt2", "copy").model);
  EXPECT_THAT(model.job.proto().neuralnet().layer(0).text_conf().end_id(), ElementsAre(5, 2));
}

TEST_F(Importing, MakesATokenizerFromAnOlderModelsVocabulary) {
  const auto ids = [](const std::string& name, const std::string& text) {
    ImportTiny(name);
    return Tokenizer::FromJson(ReadBytes("imported/tokenizer.json")).Encode(text);
  };
  EXPECT_THAT(ids("bert", "Good films [MASK] zebra"), ElementsAre(2, 5, 7, 16, 4, 1, 3));
  EXPECT_THAT(ids("gpt2", "good bad<|endoftext|>"), ElementsAre(14, 17, 5));
  EXPECT_THAT(ids("roberta", "good <mask> bad"), ElementsAre(0, 14, 4, 17, 2));
}

TEST_F(Importing, RefusesWhatItDoesNotKnowByName) {
  EXPECT_THAT(RefusalOf("bert", R"({"model_type": "t5"})"),
              Mentions("model_type is \"t5\"", "llama"));
  EXPECT_THAT(RefusalOf("bert", R"({"architectures": ["BertForQuestionAnswering"]})"),
              Mentions("BertForQuestionAnswering", "BertForSequenceClassification"));
  EXPECT_THAT(RefusalOf("bert", R"({"position_embedding_type": "relative_key"})"),
              Mentions("position_embedding_type", "relative_key"));
  EXPECT_THAT(RefusalOf("bert", R"({"hidden_act": "mish"})"), Mentions("hidden_act", "mish"));
  EXPECT_THAT(RefusalOf("bert", R"({"is_decoder": true})"), HasSubstr("is_decoder"));
  EXPECT_THAT(RefusalOf("bert", R"({"hidden_size": "8"})"),
              Mentions("hidden_size", "whole number"));
  EXPECT_THAT(RefusalOf("bert", R"({"num_attention_heads": 5})"), Mentions("attention", "evenly"));
  EXPECT_THAT(RefusalOf("gpt2", R"({"scale_attn_by_inverse_layer_idx": true})"),
              HasSubstr("inverse_layer"));
  EXPECT_THAT(RefusalOf("llama", R"({"attention_bias": true})"), HasSubstr("attention_bias"));
  EXPECT_THAT(RefusalOf("llama", R"({"rope_parameters": {"rope_type": "yarn"}})"),
              HasSubstr("yarn"));
  EXPECT_THAT(RefusalOf("llama", R"({"rope_parameters": {"beta_fast": 32}})"),
              HasSubstr("beta_fast"));
  EXPECT_THAT(RefusalOf("llama", R"({"quantization_config": {"bits": 4}})"),
              HasSubstr("quantised"));
  EXPECT_THAT(RefusalOf("vit", R"({"resample": 3})", "preprocessor_config.json"),
              Mentions("preprocessor_config.json", "resample"));
  EXPECT_THAT(
      RefusalOf("bert_sentences", R"({"pooling_mode_cls_token": true})", "1_Pooling/config.json"),
      HasSubstr("exactly one"));
  WriteBytes(CopyOfTiny("bert_sentences") / "modules.json",
             R"([{"type": "sentence_transformers.models.Dense"}])");
  EXPECT_THAT(Refusal(), HasSubstr("Dense"));
  WriteBytes(CopyOfTiny("llama") / "tokenizer.json", R"({"model": {"type": "Unigram"}})");
  EXPECT_THAT(Refusal(), HasSubstr("Unigram"));
}

TEST_F(Importing, TakesAnUnknownSettingOnlyWhenToldTo) {
  EXPECT_THAT(RefusalOf("llama", R"({"sliding_window": 4})"),
              Mentions("sliding_window", "--ignore-setting"));
  EXPECT_EQ(
      Shell("lamina import copy -o imported --length 7 --ignore-setting sliding_window").status, 0);
  EXPECT_TRUE(AreAsExpected(TinyOutputs("imported/model.safetensors", "llama"), "llama"));
}

TEST_F(Importing, RefusesWeightsThatDoNotFitTheConfig) {
  const auto after = [](const std::string& name, const std::function<void(NamedBlobs&)>& change) {
    ChangeTensors(CopyOfTiny(name), change);
    return Refusal();
  };
  EXPECT_THAT(RefusalOf("bert", R"({"intermediate_size": 16})"),
              Mentions("intermediate.dense.weight", "[12, 8]", "[16, 8]"));
  EXPECT_THAT(RefusalOf("bert", R"({"num_hidden_layers": 1})"),
              Mentions("encoder.layer.1.", "no place"));
  EXPECT_THAT(RefusalOf("llama3_sharded", R"({"tie_word_embeddings": true})"),
              HasSubstr("differs from the embedding"));
  EXPECT_THAT(after("bert", [](NamedBlobs& all) { all.erase("classifier.bias"); }),
              Mentions("lack", "classifier.bias"));
  EXPECT_THAT(
      after("bert", [](NamedBlobs& all) { all["classifier.bias"] = Blob({3}, DType::kUInt8); }),
      HasSubstr("of type"));
  EXPECT_THAT(after("bert", [](NamedBlobs& all) { all["classifier.bias"].data<float>()[1] = NAN; }),
              HasSubstr("not finite"));
}

TEST_F(Importing, RefusesMissingAndDamagedFiles) {
  fs::remove(CopyOfTiny("llama3_sharded") / "model-00002-of-00003.safetensors");
  EXPECT_THAT(Refusal(), HasSubstr("lacks model-00002-of-00003.safetensors"));
  EXPECT_THAT(RefusalOf("llama3_sharded", R"({"weight_map": {"x": "../elsewhere"}})",
                        "model.safetensors.index.json"),
              HasSubstr("no plain path"));
  fs::resize_file(CopyOfTiny("bert") / "model.safetensors", 6000);
  EXPECT_THAT(Refusal(), HasSubstr("cut short"));
  fs::remove("copy/model.safetensors");
  EXPECT_THAT(Refusal(), HasSubstr("pytorch_model.bin"));
  WriteBytes("copy/config.json", "{\"model_type\": ");
  EXPECT_THAT(Refusal(), HasSubstr("config.json: it is not JSON"));
  fs::remove("copy/config.json");
  EXPECT_THAT(Refusal(), HasSubstr("no config.json"));
}

TEST_F(Importing, TheCommandRefusesMistakes) {
  CopyOfTiny("bert");
  for (const auto& [arguments, message] :
       std::map<std::string, std::string>{{"copy", "needs -o DIR"},
                                          {"copy -o copy", "would be overwritten"},
                                          {"copy -o out --length 13", "at most 12 tokens"},
                                          {"net.onnx -o out", "net.onnx: cannot open the file"},
                                          {"copy/config.json -o out", "give the folder"},
                                          {"./nowhere -o out", "no such folder"}}) {
    const Outcome outcome = Shell("lamina import " + arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

using SlowPublishedModel = FolderTest;

// It downloads 91 MB, unless the hub's cache has them.
TEST_F(SlowPublishedModel, GivesTheEmbeddingsThatTransformersDoes) {
  const Outcome imported = Shell("lamina import sentence-transformers/all-MiniLM-L6-v2 -o minilm");
  if (imported.status == 1) return SkipUnlessRequired("LAMINA_REQUIRE_DATA", imported.err);
  ASSERT_EQ(imported.status, 0) << imported.err;
  const TensorFile expected = ReadSafetensors(TinyModel("all-MiniLM-L6-v2.safetensors"));
  WriteBytes("texts.txt", expected.metadata.at("texts"));
  ASSERT_EQ(
      Shell("lamina predict minilm/model.safetensors texts.txt -o out.npy --device cpu").status, 0);
  EXPECT_TRUE(
      Near(ArrayFile("out.npy").Read(DType::kFloat32), expected.tensors.at("outputs"), 1e-5));
}

}  // namespace
}  // namespace lamina::test
