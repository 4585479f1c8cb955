// What a model's files of settings say that it is: its body, its head and its input.
#pragma once

#include <string>
#include <vector>

#include "interop/huggingface/architecture.h"
#include "interop/huggingface/settings.h"
#include "lamina/job.pb.h"

namespace lamina::huggingface {

struct Head {
  enum class Kind { kEmbedding, kClassifier, kNextToken };

  Kind kind = Kind::kEmbedding;
  // The rest is a classifier's. Its loss tells classes, several labels and regression apart.
  int64_t outputs = 0;
  LayerType loss = kSoftmaxLoss;
  std::vector<std::string> class_names{};
};

struct ImageSettings {
  std::vector<double> mean{}, std{};  // For each channel, of values from 0 to 255. Or empty.
  int64_t resize = 0;                 // As in ImageProto. With 0, images are stretched.
};

struct Pretrained {
  Architecture architecture;
  Head head{};
  NetPart embedding{};     // The layers after the body that make one vector of a text or an image.
  int64_t max_length = 0;  // Tokens in a text.
  bool lowers_case = false;  // Before its tokenizer.
  std::vector<int64_t> end_ids{};
  ImageSettings images{};

  // The body, that head, and its loss if it has one.
  NetPart Net(const Head& with) const;
  // The class of `transformers` that has that head.
  std::string ClassOf(const Head& with) const;
};

// Throws Error, naming it, at whatever Lamina does not support.
Pretrained Describe(Settings& settings);

// Its parts. The first does nothing unless the model is one of sentence-transformers.
void ReadSentenceModules(Settings& settings, Pretrained& model);
ImageSettings ReadImageSettings(Settings& settings, const Shape& image);
bool IsTimmModel(Config& config);
Pretrained DescribeTimmModel(Config& config);
// A setting that is one number, or one for each channel. The default is 0.5.
std::vector<double> ForEachChannel(Config& config, const std::string& key, int64_t channels);

}  // namespace lamina::huggingface
