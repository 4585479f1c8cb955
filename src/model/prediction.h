#pragma once

#include <string>
#include <vector>

#include "job/net_spec.h"
#include "lamina/data_reader.h"

namespace lamina {

// The part of a net that makes predictions, with no labels needed.
struct Prediction {
  enum class Kind { kValues, kProbabilities, kLogProbabilities, kEachLabel };

  struct Output {
    std::string name;
    Kind kind = Kind::kValues;
    std::string labels{};  // The input layer with whose labels a loss compares it, if there is one.
  };

  NetSpec net;
  std::vector<Output> outputs;
  std::vector<Link> results;  // One for each output.
  bool listed = false;        // The outputs are those of the job's `output` list.

  // One batch for each input layer, in the shapes that a model's job gives.
  std::vector<DataSpec> Batches(DType master) const;
};

// Of a model's job. It predicts `layer` if that is given, else the job's outputs, else the first
// loss, else the last layer.
Prediction PredictionOf(const Job& job, const std::string& layer);

// The first loss of each of a net's heads, or nothing if the job lists its outputs. A loss that
// only trains a layer on the way to another head, as in an ensemble, makes no head.
std::vector<std::string> HeadsOf(const Job& job);

}  // namespace lamina
