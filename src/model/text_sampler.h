#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/vocabulary.h"
#include "lamina/predictor.h"
#include "lamina/random.h"

namespace lamina {

// Draws text from a model that was trained on a kTextInput. Each character is predicted from as
// many before it as a row had in training, so any net will do that does not look ahead.
class TextSampler {
 public:
  // With a temperature of 0 it always takes the likeliest character.
  TextSampler(const std::filesystem::path& model, PredictOptions options, double temperature,
              uint64_t seed);

  // Throws Error at a character that the model does not know.
  void Read(const std::string& given);
  std::string Next();

 private:
  bool ReadsBytes() const;
  int32_t Draw(std::span<const float> scores);

  Vocabulary vocabulary_;
  Predictor predictor_;
  double temperature_;
  Random random_;
  uint64_t draws_ = 0;
  std::vector<int32_t> ids_;
};

}  // namespace lamina
