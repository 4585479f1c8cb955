#pragma once

#include <string>
#include <vector>

#include "lamina/predictor.h"

namespace lamina {

struct FilePredictions {
  Blob values;
  std::vector<std::string> images{};  // The path of each row, if the rows are images.
};

// `paths` are an array for each input layer; or, for a model with one, any number of images,
// folders of images, and lists of images.
FilePredictions PredictFiles(const Predictor& predictor, const std::vector<std::string>& paths);

}  // namespace lamina
