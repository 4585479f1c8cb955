#pragma once

#include <filesystem>

#include "model/imported.h"

namespace lamina::importing {

// Turns an ONNX file into a Lamina model, and a job that fine-tunes it. It writes nothing unless
// the whole graph is supported and sound.
Imported ImportOnnx(const std::filesystem::path& path, const std::filesystem::path& folder,
                    const ImportOptions& options);

}  // namespace lamina::importing
