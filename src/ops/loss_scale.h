#pragma once

#include <cstdint>

#include "lamina/step.h"
#include "ops/kernel.h"

namespace lamina {

// Dynamic loss scaling. In an fp16 job, the losses' gradients are multiplied by this scale, so that
// small ones do not underflow. A step whose gradients overflow changes no param and halves the
// scale. A long run of steps without overflow doubles it.
struct LossScale {
  static constexpr float kLeast = 0x1p-14F;
  static constexpr float kMost = 0x1p24F;
  static constexpr int32_t kStepsToGrow = 2000;

  float scale = 0x1p16F;
  int32_t good_steps = 0;

  // Returns false if the gradients overflow at even the least scale, which is a divergence.
  LAMINA_HOST_DEVICE bool Advance(bool overflowed) {
    good_steps = overflowed ? 0 : (good_steps + 1) % kStepsToGrow;
    if (overflowed && scale <= kLeast) return false;
    if (good_steps == 0 && (overflowed || scale < kMost)) scale *= overflowed ? 0.5F : 2;
    return true;
  }
};

// Multiplies or divides by the loss scale, between any floating-point types.
struct LossScaleOp {
  static constexpr const char* kName = "loss_scale";

  const Blob& from;
  const Blob& loss_scale;  // A LossScale, as bytes.
  bool divides;
  const Blob& to;

  const Blob& key() const { return from; }
};

}  // namespace lamina
