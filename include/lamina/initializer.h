#pragma once

#include <span>
#include <string_view>

#include "lamina/random.h"
#include "lamina/registry.h"
#include "lamina/shape.h"

namespace lamina {

class InitProto;

// Gives a param its first values, on the host.
class Initializer : public Component {
 public:
  static constexpr std::string_view kFamily = "initialiser";

  // Throws Error if the settings are wrong, or do not suit a param of this shape.
  virtual void Setup(const InitProto& conf, const Shape& shape) = 0;
  // `random` is this param's own stream.
  virtual void Fill(Random random, std::span<float> values) const = 0;
};

}  // namespace lamina
