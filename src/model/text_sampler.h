#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "lamina/predictor.h"
#include "ops/decoding.h"

namespace lamina {

struct TextRequest {
  std::string prompt;
  int64_t length = 0;  // The most characters or tokens to add.
  TokenSampling sampling{};
  int64_t context = 0;  // As in Decoder::Options.
};

struct SampledText {
  int64_t tokens = 0;  // Those that were added, without an end token.
  double seconds = 0;  // From when the model was ready.
};

// Goes on from a prompt with a model that was trained on a kTextInput, up to one of its end tokens.
// It gives `write` the prompt, and then each piece of text as soon as it is drawn. Throws Error at
// a setting out of range, or a character that the model does not know.
SampledText SampleText(const std::filesystem::path& model, const PredictOptions& options,
                       const TextRequest& request,
                       const std::function<void(const std::string&)>& write);

}  // namespace lamina
