#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "model/model_runner.h"

namespace lamina {

// Writes a PNG into `folder` for each image, of the image's own size, with the best class of each
// pixel. `paths` are images, and folders and lists of them. Returns how many it wrote.
int64_t PredictMasks(ModelRunner& model, const std::vector<std::string>& paths,
                     const std::filesystem::path& folder);

}  // namespace lamina
