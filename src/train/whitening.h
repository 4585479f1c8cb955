// kWhiteningInit: first filters that decorrelate the patches of the training images.
#pragma once

#include <span>

#include "net/neural_net.h"

namespace lamina {

// Sets Param::from_data for each param that has this init. `data` has the rows of each of the net's
// inputs. Throws Error if such a param is not the weight of a convolution that reads an input.
void FindWhiteningFilters(const NeuralNet& net, std::span<const Dataset> data);

}  // namespace lamina
