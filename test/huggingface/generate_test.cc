#include <algorithm>

#include "huggingface/support.h"
#include "model/decoder.h"

namespace lamina::test {
namespace {

using ImportedGenerators = DeviceTest;
LAMINA_ON_EACH_DEVICE(ImportedGenerators);

TEST_P(ImportedGenerators, TakeTheTokensThatTransformersScoresBest) {
  for (const std::string name : {"gpt2", "llama", "llama3_sharded", "llama_linear"}) {
    ImportTiny(name);
    const NamedBlobs expected = ExpectedOf(name);
    const std::span<const int32_t> row = expected.at("inputs").span<int32_t>().first(kTinyLength);
    const int64_t vocabulary = expected.at("outputs").shape()[2];
    for (int64_t given = 1; given <= kTinyLength && row[given - 1] >= 0; ++given) {
      LoadedNet model(ReadModel("imported/model.safetensors"), GetParam(), {"precision=kFP32"});
      const auto decoder = Decoder::For(model, {{.temperature = 0}, vocabulary, given + 1});
      const auto logits =
          expected.at("outputs").span<float>().subspan((given - 1) * vocabulary, vocabulary);
      EXPECT_TRUE(decoder->caches());
      EXPECT_THAT(decoder->Continue(row.first(given), 1),
                  ElementsAre(std::ranges::max_element(logits) - logits.begin()))
          << name << ", " << given;
    }
  }
}

TEST_P(ImportedGenerators, StopAtAnEndToken) {
  ImportTiny("gpt2");
  const auto generate = [&](const std::string& end_ids) {
    const Outcome outcome = Lamina(
        "generate imported/model.safetensors --prompt a --length 20 --json "
        "--set layer.data.text_conf.end_id=" +
        end_ids);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  };
  const nlohmann::json endless = generate("");
  EXPECT_EQ(endless["tokens"], 20);
  std::string even_ids = "0";
  for (int64_t id = 2; id < ExpectedOf("gpt2").at("outputs").shape()[2]; id += 2)
    even_ids += fmt::format(",{}", id);
  const nlohmann::json ended = generate(even_ids);
  EXPECT_LT(ended["tokens"], 20);
  EXPECT_THAT(endless["text"].get<std::string>(),
              testing::StartsWith(ended["text"].get<std::string>()));
}

}  // namespace
}  // namespace lamina::test
