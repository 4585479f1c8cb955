// A net's copies for shorter rows; see data/length_buckets.h.
#pragma once

#include <cstdint>
#include <functional>

#include "net/neural_net.h"

namespace lamina {

// Has the input layer give only the first steps of each padded row.
void CutRowsTo(int64_t steps, NetSpec& spec);

// Calls `run(net, first, end)` on ranges of the steps [begin, end) in turn, each with its own net.
void ForEachBucketRun(const NeuralNet& net, int64_t begin, int64_t end,
                      const std::function<void(const NeuralNet&, int64_t, int64_t)>& run);

// The row of the net's data that is that row of a step's batch, outside training.
int64_t EvaluatedRow(const NeuralNet& net, int64_t step, int64_t batch_row);

}  // namespace lamina
