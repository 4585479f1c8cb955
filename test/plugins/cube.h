// An op of a plugin's own.
#pragma once

#include "lamina/kernel.h"

// y = factor x^3, or, given dy, its gradient 3 factor x^2 dy.
struct CubeOp {
  static constexpr const char* kName = "test.cube";

  float factor;
  const lamina::Blob& x;
  const lamina::Blob* dy;
  const lamina::Blob& result;

  const lamina::Blob& key() const { return x; }
};

inline constexpr float kCubeFactor = 0.1F;
