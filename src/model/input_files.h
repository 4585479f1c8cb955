#pragma once

#include <string>
#include <vector>

#include "model/table_rows.h"

namespace lamina {

struct PredictRequest {
  // An array for each input, in order or as NAME=FILE; or, for a model with one, any number of
  // tables, of files of texts, or of images and folders and lists of them. "-" is standard input.
  std::vector<std::string> paths;
  std::vector<std::string> ids{};  // A table's columns, or for images "file".
  TableProto table{};              // Adds to a table model's settings.
};

// The path itself if it is an image, or else the images of that folder or list.
std::vector<std::string> ImagesAt(const std::string& path, const LayerProto& input);

// Gives `sink` the predictions in order, a part at a time, so that the rows need not fit in memory.
void PredictFiles(ModelRunner& model, const PredictRequest& request, const PredictionSink& sink);

}  // namespace lamina
