#pragma once

#include <cstdint>

#include "lamina/random.h"

namespace lamina {

// A random permutation of [0, size) that is computed, not stored: any thread on any device can ask
// for any position, and an epoch's order needs no work on the host.
//
// It is a Feistel network over the next power of two, applied again until the result is in range.
class Permutation {
 public:
  LAMINA_HOST_DEVICE Permutation(Random random, int64_t size) : random_(random), size_(size) {
    while (int64_t{1} << bits_ < size) ++bits_;
  }

  LAMINA_HOST_DEVICE int64_t operator[](int64_t position) const {
    const int low_bits = bits_ / 2;
    const uint64_t low_mask = (uint64_t{1} << low_bits) - 1;
    const uint64_t high_mask = (uint64_t{1} << (bits_ - low_bits)) - 1;
    do {
      uint64_t low = position & low_mask;
      uint64_t high = position >> low_bits;
      for (uint64_t round = 0; round < kRounds; round += 2) {
        high = (high + random_.Bits(low * kRounds + round)) & high_mask;
        low = (low + random_.Bits(high * kRounds + round + 1)) & low_mask;
      }
      position = static_cast<int64_t>(high << low_bits | low);
    } while (position >= size_);
    return position;
  }

 private:
  static constexpr uint64_t kRounds = 6;

  Random random_;
  int64_t size_;
  int bits_ = 6;  // Narrower networks are not uniform enough.
};

}  // namespace lamina
