#pragma once

#include <string_view>

#include "lamina/shape.h"

namespace lamina {

// `axis` as a count from the front. Throws Error unless it lies in [-rank, rank).
int ResolveAxis(const Shape& shape, int axis, std::string_view name);
// The same for a layer, which may not work across the batch.
int ResolveRowAxis(const Shape& shape, int axis, std::string_view name);

}  // namespace lamina
