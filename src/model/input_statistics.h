#pragma once

#include "net/neural_net.h"

namespace lamina {

// Reads each input layer's mean_file and std_file into its params, where a model file keeps them.
// Params that have no memory yet are only checked.
void LoadInputStatistics(const NeuralNet& net, const ParamStore& params);

}  // namespace lamina
