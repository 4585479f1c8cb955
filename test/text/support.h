// Small jobs on made-up texts, with the tokenizers that make_samples.py wrote.
#pragma once

#include <fmt/format.h>

#include "data/feed.h"
#include "data/tokenizer/tokenizer.h"
#include "job/validate.h"
#include "lamina/random.h"
#include "support/fixtures.h"

namespace lamina::test {

using Ids = std::vector<int32_t>;

inline std::string SampleTokenizerPath(const std::string& name) {
  return SourceFolder() / "test/text/samples" / (name + ".json");
}

inline Tokenizer SampleTokenizer(const std::string& name) {
  return Tokenizer::FromJson(ReadBytes(SampleTokenizerPath(name)));
}

// Of 1 to 30 words. An even one has the word "good", and an odd one "bad".
inline std::string Review(int number) {
  constexpr std::array kWords{"the", "cat", "sat", "on", "mat", "and", "dog", "weather"};
  const Random random = Random(7).Fork(number);
  const uint64_t words = 1 + random.Bits(100) % (number % 3 == 0 ? 30 : 8);
  std::string text;
  for (uint64_t i = 0; i < words; ++i) {
    const char* verdict = number % 2 == 0 ? "good" : "bad";
    text += i == 0 ? "" : " ";
    text += i == words / 2 ? verdict : kWords[random.Bits(i) % kWords.size()];
  }
  return text;
}

inline void WriteReviews(const fs::path& path, int count) {
  std::string table = "text,mood\n";
  for (int i = 0; i < count; ++i) table += Review(i) + (i % 2 == 0 ? ",up\n" : ",down\n");
  WriteBytes(path, table);
}

// It reads reviews.csv, unless `settings` says otherwise.
inline std::string TextJob(const std::string& tokenizer, const std::string& settings,
                           const std::string& layers) {
  return fmt::format(R"(
    train_steps: 12  precision: kFP32  updater {{ type: kSGD  learning_rate {{ base_lr: 0.05 }} }}
    neuralnet {{
      import: "transformer"
      layer {{ name: "data" type: kTextInput include: kTrain
               store_conf {{ path: "reviews.csv" batchsize: 8 }}
               text_conf {{ tokenizer: "{}" length: 40 {} }} }}
      layer {{ name: "embed" type: kEmbedding embedding_conf {{ vocab_size: 350 feature_dim: 8 }} }}
      layer {{ name: "positions" type: kPositions }}
      {} }})",
                     SampleTokenizerPath(tokenizer), settings, layers);
}

inline std::string ClassifierJob() {
  return TextJob("bert", R"(column: "text" label_column: "mood")", R"(
    layer { name: "lengths" type: kLengths srclayers: "data" }
    layer { name: "encoder" block: "encoder_block" srclayers: ["positions", "lengths"]
            arg: ["width = 8", "heads = 2"] }
    layer { name: "pool" type: kTimePooling srclayers: ["encoder", "lengths"] }
    layer { name: "scores" type: kInnerProduct innerproduct_conf { num_output: 2 } }
    layer { name: "loss" type: kSoftmaxLoss })");
}

inline std::string LanguageModelJob(const std::string& settings = R"(column: "text" end_id: 0)") {
  return TextJob("gpt2", settings, R"(
    layer { name: "decoder" block: "gpt2_block" arg: ["width = 8", "heads = 2"] }
    layer { name: "scores" type: kInnerProduct innerproduct_conf { num_output: 350 axis: -1 } }
    layer { name: "loss" type: kSoftmaxLoss })");
}

inline Job JobWith(const std::string& text, const std::vector<std::string>& overrides = {}) {
  Job job = Job::FromText(text);
  for (const std::string& assignment : overrides) job.Set(assignment);
  return job;
}

}  // namespace lamina::test
