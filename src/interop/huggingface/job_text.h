// The two jobs of an imported model: the one inside its model file, and the one that fine-tunes it.
#pragma once

#include <string>

#include "interop/huggingface/pretrained.h"
#include "model/imported.h"

namespace lamina::huggingface {

// The files that `import` writes beside the model and its job.
inline constexpr const char* kTokenizerFile = "tokenizer.json";
inline constexpr const char* kSettingsFile = "huggingface.json";

struct JobChoices {
  std::string name;
  Head head;
  int64_t length = 0;         // Tokens in a row.
  bool has_tokenizer = true;  // Without one, a model of text takes arrays of ids.
};

// With its blocks still to be expanded, and no tokenizer.
Job PredictingJob(const Pretrained& model, const JobChoices& choices);
// With comments that say what to change.
std::string FineTuningJobText(const Pretrained& model, const JobChoices& choices);

}  // namespace lamina::huggingface
