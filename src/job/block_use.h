// What one use of a block changes in the block's layers, other than through arguments.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "job/layer_list.h"
#include "job/schema.h"

namespace lamina {

// Gives the layers the settings of `use` that they leave out. Returns the groups of settings, such
// as convolution_conf, that none of them reads.
std::vector<const pb::FieldDescriptor*> FillInSettings(const LayerProto& use,
                                                       std::span<PlacedLayer> layers);

// Each use of a block has params of its own, and ties them among themselves.
void PrefixParams(const std::string& prefix, std::span<PlacedLayer> layers);

}  // namespace lamina
