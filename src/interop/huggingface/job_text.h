// The two jobs of an imported model: the one inside its model file, and the one that fine-tunes it.
#pragma once

#include <string>

#include "interop/huggingface/pretrained.h"
#include "lamina/job.h"

namespace lamina::huggingface {

// The files that `import` writes.
inline constexpr const char* kModelFile = "model.safetensors";
inline constexpr const char* kJobFile = "job.conf";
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
