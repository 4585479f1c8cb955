// What config.json says of a model, in Lamina's layers. Each family has a function that reads it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "interop/huggingface/config.h"
#include "interop/huggingface/net_part.h"

namespace lamina::huggingface {

struct Architecture {
  enum class Kind { kEncoder, kDecoder, kImageEncoder };

  Kind kind = Kind::kEncoder;
  std::string family{};  // How its classes start: "Bert", as in BertModel.
  // How the names of the body's tensors start in a model that has a head: "bert.".
  std::string prefix{};
  int64_t width = 0;
  int64_t vocabulary = 0;  // These two are for text,
  int64_t max_length = 0;
  Shape image{};  // and this is for images.

  NetPart body{};    // It reads the layer "data", and gives a vector for each token.
  NetPart pooler{};  // After the body, it gives what a classifier's last layer reads.
  std::string classifier = "classifier";  // That layer's module.
  std::string language_model{};           // For a decoder, the class that predicts the next token.
  bool tied = false;                      // That class's last layer is the embedding.
  // Parts of the names of tensors that no net here needs, such as the heads of pre-training.
  std::vector<std::string> spare{};
  bool is_convolutional = false;  // Its body gives an image, and no tokens.

  std::string ClassifierClass() const;
  // The layers after the body. In the last two, the last layer is "logits".
  NetPart Pooling(std::string_view method) const;
  NetPart Classifier(int64_t outputs) const;
  NetPart NextToken() const;
};

// Throws Error, naming it, at a model type or a setting that Lamina does not support.
Architecture ReadArchitecture(Config& config);

// The families, and what they share.
Architecture ReadBert(Config& config);
Architecture ReadRoberta(Config& config);
Architecture ReadDistilBert(Config& config);
Architecture ReadGpt2(Config& config);
Architecture ReadLlama(Config& config);
Architecture ReadVit(Config& config);

inline constexpr int64_t kMostBlocks = 1000;

// The settings of encoder_block and gpt2_block.
struct BlockSettings {
  int64_t depth, width, heads, hidden;
  std::string activation;
  double epsilon, dropout, attention_dropout;

  // The `arg` lines of a use.
  std::vector<std::string> Arguments() const;
};

// The layer type for the activation that this setting names.
std::string ReadActivation(Config& config, const std::string& key, const std::string& usual);

}  // namespace lamina::huggingface
