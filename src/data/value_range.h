// Targets and weights that a loss can compute with, and that make no sense for it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lamina/layer.h"

namespace lamina {

struct RangeCheck {
  SetupContext::ValueRange range;
  std::string layer;
  std::vector<int64_t> cells;  // The numbers of a row that the layer reads. Empty for all.
};

// Describes the first row that is out of range. `row` gives its number in the data.
std::optional<std::string> FirstOutOfRange(const Blob& values, const RangeCheck& check,
                                           const std::function<int64_t(int64_t)>& row);

}  // namespace lamina
