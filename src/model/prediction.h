#pragma once

#include <string>
#include <vector>

#include "job/net_spec.h"
#include "lamina/data_reader.h"

namespace lamina {

// The part of a net that makes a prediction, with no labels needed.
struct Prediction {
  enum class Kind { kValues, kProbabilities, kLogProbabilities, kEachLabel };

  NetSpec net;
  Link result;
  Kind kind = Kind::kValues;
  bool of_labels = false;  // It feeds a loss that compares it with an input's labels.

  // One batch for each input layer, in the shapes that a model's job gives.
  std::vector<DataSpec> Batches(DType real) const;
};

// Up to `layer` if that is given, else up to the first loss, else up to the last layer.
Prediction PredictionOf(NetSpec net, const std::string& layer);

}  // namespace lamina
