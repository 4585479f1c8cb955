#include "interop/huggingface/export.h"

#include "huggingface/support.h"

namespace lamina::test {
namespace {

class ExportingToHuggingFace : public FolderTest {
 protected:
  static std::string RefusalOf(const std::string& name, const std::string& assignment) {
    ModelFile model = ReadModel(ImportTiny(name).model);
    model.job.Set(assignment);
    return ErrorOf([&] { huggingface::Export(model, "exported"); });
  }
};

TEST_F(ExportingToHuggingFace, GivesBackTheTensorsThatWereImported) {
  for (const std::string& name : AllTinyModels()) {
    SCOPED_TRACE(name);
    fs::remove_all("exported");
    huggingface::Export(ReadModel(ImportTiny(name).model), "exported");
    EXPECT_TRUE(AreAsExpected(TinyOutputs(ImportTiny(name, "exported").model, name), name));
    if (name == "bert_masked") continue;  // It has lost its head, and its old names.
    NamedBlobs original;
    for (const fs::directory_entry& file : fs::directory_iterator(TinyModel(name))) {
      if (file.path().stem().string().starts_with("model") &&
          file.path().extension() == ".safetensors")
        original.merge(ReadSafetensors(file).tensors);
    }
    const NamedBlobs exported = ReadSafetensors("exported/model.safetensors").tensors;
    EXPECT_EQ(exported.size(), original.size());
    EXPECT_TRUE(Near(exported, original, 0));
  }
}

TEST_F(ExportingToHuggingFace, RefusesANetThatTheConfigDoesNotDescribe) {
  EXPECT_THAT(RefusalOf("bert", "layer.blocks.1.act.type=kReLU"),
              Mentions("blocks.1.act", "BertForSequenceClassification"));
  EXPECT_THAT(RefusalOf("gpt2", "layer.blocks.0.attention.attention_conf.causal=false"),
              HasSubstr("blocks.0.attention"));
  EXPECT_THAT(RefusalOf("gpt2", "layer.norm.srclayers=blocks.0.sum2"), HasSubstr("differs"));
  EXPECT_THAT(RefusalOf("gpt2", "huggingface_json="), HasSubstr("lamina import"));
  EXPECT_THAT(
      RefusalOf("gpt2", R"(huggingface_json='{"files": {"../a.json": "1"}, "ignored": []}')"),
      HasSubstr("../a.json"));
  EXPECT_FALSE(fs::exists("exported"));
}

TEST_F(ExportingToHuggingFace, NeverOverwritesALaminaModel) {
  ImportTiny("bert");
  const Outcome outcome =
      Shell("lamina export imported/model.safetensors --format huggingface -o imported");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("would overwrite the Lamina model"));
}

}  // namespace
}  // namespace lamina::test
