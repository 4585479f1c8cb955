// A net is planned for a fixed number of steps. Padded rows run in the shortest of a few such nets.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace lamina {

// The steps of the bucket for a row of that length: 8, 16, 24, 32, 48, 64, 96 and so on, or `most`.
inline int64_t BucketFor(int64_t length, int64_t most) {
  const auto power = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(length, 8)));
  const int64_t between = power / 4 * 3;
  return std::min(power > 16 && length <= between ? between : power, most);
}

}  // namespace lamina
