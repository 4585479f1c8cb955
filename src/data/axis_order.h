// Rows that have the axes that a net takes, in another order. Reshaping would scramble them.
#pragma once

#include <string>

#include "lamina/shape.h"

namespace lamina {

class LayerProto;

// Whether rows of [height, width, channels] are to be transposed for this input layer.
bool WantsChannelsFirst(const Shape& row, const LayerProto& input);

// Throws Error if `row` has the axes of the layer's shape in another order. Under the first
// release's rules, it warns. It also warns of images with their channels last, if the layer has no
// shape. `name` is the data's.
void CheckAxisOrder(const Shape& row, const LayerProto& input, const std::string& name);

}  // namespace lamina
