#pragma once

#include <cstdint>
#include <optional>

#include "lamina/blob.h"

namespace lamina {

// The index of the first element that is NaN or infinite, in a blob on any device.
std::optional<int64_t> FirstNonFinite(const Blob& blob);

}  // namespace lamina
