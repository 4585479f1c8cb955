#pragma once

#include <cmath>
#include <cstdint>

#include "lamina/step.h"

namespace lamina {

// Random numbers as a function of a key and an index (SplitMix64). With no state to save or share,
// a resumed run, a GPU and any number of threads all draw the same values.
class Random {
 public:
  LAMINA_HOST_DEVICE explicit Random(uint64_t key) : key_(key) {}

  // An independent stream: one for each step, say.
  LAMINA_HOST_DEVICE Random Fork(uint64_t stream) const { return Random(Mix(~Bits(stream))); }

  // The same stream, from that index on.
  LAMINA_HOST_DEVICE Random From(uint64_t index) const { return Random(key_ + index * kStride); }

  LAMINA_HOST_DEVICE uint64_t Bits(uint64_t index) const {
    return Mix(key_ + (index + 1) * kStride);
  }
  // In [0, 1).
  LAMINA_HOST_DEVICE float Uniform(uint64_t index) const {
    return static_cast<float>(static_cast<int32_t>(Bits(index) >> 40)) * 0x1p-24F;
  }
  // Mean 0, variance 1 (Box-Muller).
  LAMINA_HOST_DEVICE double Normal(uint64_t index) const {
    const uint64_t bits = Bits(index);
    const double radius = (static_cast<double>(bits >> 32) + 0.5) * 0x1p-32;
    const double turn = static_cast<double>(bits & 0xFFFFFFFFU) * 0x1p-32;
    return sqrt(-2 * log(radius)) * cos(6.283185307179586 * turn);
  }

 private:
  static constexpr uint64_t kStride = 0x9E3779B97F4A7C15ULL;

  LAMINA_HOST_DEVICE static uint64_t Mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
    return x ^ (x >> 31);
  }

  uint64_t key_;
};

}  // namespace lamina
