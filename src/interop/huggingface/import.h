// Turns a Hugging Face model into a Lamina model, and a job that fine-tunes it.
#pragma once

#include <filesystem>
#include <string>

#include "model/imported.h"

namespace lamina::huggingface {

// `source` is as for OpenSource. It writes nothing unless the whole model is supported and sound.
Imported Import(const std::string& source, const std::filesystem::path& folder,
                const ImportOptions& options = {});

}  // namespace lamina::huggingface
