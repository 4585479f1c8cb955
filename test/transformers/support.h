// A tiny language model of characters.
#pragma once

#include <fmt/format.h>

#include "support/fixtures.h"

namespace lamina::test {

inline const std::string kGptLayers = R"(
  layer { name: "positions" type: kPositions }
  layer { name: "blocks" block: "gpt2_block" repeat: 2 arg: ["width = 16", "heads = 2", "dropout = 0.1"] }
  layer { name: "norm" type: kLayerNorm })";
inline const std::string kLlamaLayers = R"(
  layer { name: "blocks" block: "llama_block" repeat: 2 arg: ["width = 16", "heads = 4", "kv_heads = 2"] }
  layer { name: "norm" type: kRMSNorm })";

// Writes job.conf and its text, which is words of seven letters in a random order.
inline void WriteLanguageJob(const std::string& layers, int length = 48) {
  const std::array<std::string, 5> words{"abc ", "bad ", "cafe ", "deed ", "faded "};
  std::string text;
  for (int i = 0; i < 400; ++i) text += words[Random(1).Bits(i) % words.size()];
  WriteBytes("text.txt", text);
  WriteBytes("job.conf", fmt::format(R"(
    train_steps: 40 precision: kFP32 updater {{ type: kAdamW clip_norm: 1 learning_rate {{ base_lr: 0.01 }} }}
    neuralnet {{
      import: "transformer"
      layer {{ name: "data" type: kTextInput store_conf {{ path: "text.txt" batchsize: 6 }} text_conf {{ length: {} stride: 5 }} }}
      layer {{ name: "embed" type: kEmbedding embedding_conf {{ vocab_size: 7 feature_dim: 16 }} param {{ init {{ type: kGaussian std: 0.1 }} }} }}
      {}
      layer {{ name: "head" type: kInnerProduct params_of: "embed" innerproduct_conf {{ num_output: 7 axis: -1 bias_term: false }} }}
      layer {{ name: "loss" type: kSoftmaxLoss }} }})",
                                     length, layers));
}

}  // namespace lamina::test
