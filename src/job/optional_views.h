// A layer that `when` leaves out, and a block's named input, are views that only pass a source on.
// Blocks are expanded with them in place, and they are removed at the end.
#pragma once

#include <string>
#include <vector>

#include "job/layer_list.h"

namespace lamina {

// A view of the first source of `layer`, with its name and in its nets.
PlacedLayer OptionalView(const PlacedLayer& layer);

// Removes each optional view whose name another layer has, as when `when` picks one of two layers.
void RemoveUnchosen(std::vector<PlacedLayer>& layers);

// Has the readers of each optional view read its source instead. A view stays if that would not
// mean the same in every net, or if it is among the `output` of `net`.
void RemoveOptionalViews(std::vector<PlacedLayer>& layers, const NetProto& net);

}  // namespace lamina
