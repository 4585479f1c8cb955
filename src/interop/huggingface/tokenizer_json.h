#pragma once

#include <optional>
#include <string>

#include "interop/huggingface/pretrained.h"

namespace lamina::huggingface {

// The model's tokenizer.json. For an older model it is made from vocab.txt, or from vocab.json and
// merges.txt. Nothing if the model has none of those.
std::optional<std::string> TokenizerJson(Source& source, Settings& settings,
                                         const Pretrained& model);

}  // namespace lamina::huggingface
