#pragma once

#include "lamina/ops.h"
#include "ops/kernel.h"
#include "runtime/enum_dispatch.h"

namespace lamina {

using ops::Activation;

// kScaledTanh is kScaledTanhHeight * tanh(kScaledTanhSlope * x).
inline constexpr double kScaledTanhHeight = 1.7159047;
inline constexpr double kScaledTanhSlope = 0.66666667;

// Calls `work.operator()<kind>()`.
template <class Work>
void DispatchActivation(Activation::Kind kind, const Work& work) {
  using Kind = Activation::Kind;
  DispatchEnum<Kind::kIdentity, Kind::kRelu, Kind::kLeakyRelu, Kind::kSigmoid, Kind::kTanh,
               Kind::kScaledTanh, Kind::kSoftRelu, Kind::kSoftReluByOutput, Kind::kGelu>(kind,
                                                                                         work);
}

// y = f(x)
struct ActivationOp {
  static constexpr const char* kName = "activation";

  Activation f;
  const Blob& x;
  const Blob& y;

  const Blob& key() const { return y; }
};

struct ActivationGradientOp {
  static constexpr const char* kName = "activation_gradient";

  Activation f;
  const Blob& kept;  // The input or the output, as `f` says.
  const Blob& dy;
  const Blob& dx;

  const Blob& key() const { return dx; }
};

// Each row of y, which is as long as the bias, becomes f(y + bias).
struct BiasActivationOp {
  static constexpr const char* kName = "bias_activation";

  Activation f;
  const Blob& bias;
  const Blob& y;

  const Blob& key() const { return y; }
};

// dz = dy f'(y), and the bias's gradient is the sum of dz's rows. For the identity, y and dz are
// not touched.
struct BiasGradientOp {
  static constexpr const char* kName = "bias_gradient";

  Activation f;
  const Blob& y;
  const Blob& dy;
  const Blob& dz;
  const Blob& bias_grad;  // Of the master dtype.

  const Blob& key() const { return dy; }
};

}  // namespace lamina
