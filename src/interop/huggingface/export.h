#pragma once

#include <cstdint>
#include <filesystem>

#include "model/model_file.h"

namespace lamina::huggingface {

// Writes a model that was imported, or fine-tuned from one that was, as a folder that
// `transformers` loads. Throws Error if its net is no longer one that config.json can describe.
// Returns the bytes of the weights.
int64_t Export(ModelFile model, const std::filesystem::path& folder);

}  // namespace lamina::huggingface
