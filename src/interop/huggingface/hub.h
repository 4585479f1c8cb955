#pragma once

#include "interop/huggingface/source.h"

namespace lamina::huggingface {

// A model on the hub. Its files go into the cache that Hugging Face's own libraries use, and all
// are of one commit. If the hub cannot be reached, or is not to be used, the cache alone serves.
std::unique_ptr<Source> OpenRepository(const std::string& repository, const std::string& revision);

}  // namespace lamina::huggingface
