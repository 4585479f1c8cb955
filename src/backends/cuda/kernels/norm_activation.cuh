// A batch norm's activation and its gradient, for a pack of values. The kind is chosen once for the
// whole pack, so one kernel serves all kinds.
#pragma once

#include "backends/cuda/kernels/activation.cuh"
#include "ops/batch_norm.h"

namespace lamina::cuda {

template <class T>
class PackActivation {
 public:
  using W = Wide<T>;

  explicit PackActivation(const NormActivation& f)
      : kind_(f.kind), negative_slope_(static_cast<W>(f.negative_slope)) {}

  template <int kSize>
  __device__ void Apply(W (&z)[kSize]) const {
    const auto each = [&](const auto& function) {
#pragma unroll
      for (int e = 0; e < kSize; ++e) z[e] = function(z[e]);
    };
    if (kind_ == Kind::kRelu) return each([](W v) { return v < 0 ? 0 : v; });
    if (kind_ == Kind::kLeakyRelu)
      return each([&](W v) { return v < 0 ? v * negative_slope_ : v; });
    if (kind_ == Kind::kRelu6) return each([](W v) { return v < 0 ? 0 : v > 6 ? 6 : v; });
    if (kind_ == Kind::kSilu) return each([](W v) { return v * Gate(v); });
    if (kind_ == Kind::kGelu) return each([](W v) { return v * Normal<T>(v).cdf; });
    if (kind_ == Kind::kHardSwish)
      each([](W v) { return v <= -3 ? 0 : v >= 3 ? v : v * (v * kSixth + W{0.5}); });
  }

  // Turns the gradients of the outputs into those of the inputs z.
  template <int kSize>
  __device__ void Backward(const W (&z)[kSize], W (&gradients)[kSize]) const {
    const auto each = [&](const auto& function) {
#pragma unroll
      for (int e = 0; e < kSize; ++e) gradients[e] = function(z[e], gradients[e]);
    };
    if (kind_ == Kind::kRelu) return each([](W v, W dy) { return v > 0 ? dy : 0; });
    if (kind_ == Kind::kLeakyRelu)
      return each([&](W v, W dy) { return v > 0 ? dy : dy * negative_slope_; });
    if (kind_ == Kind::kRelu6) return each([](W v, W dy) { return v >= 0 && v <= 6 ? dy : 0; });
    if (kind_ == Kind::kSilu) {
      return each([](W v, W dy) {
        const W gate = Gate(v);
        return dy * gate * (1 + v * (1 - gate));
      });
    }
    if (kind_ == Kind::kGelu)
      return each([](W v, W dy) { return Function<Activation::Kind::kGelu, T>{}(0, v, dy); });
    if (kind_ == Kind::kHardSwish)
      each([](W v, W dy) { return v <= -3 ? 0 : v >= 3 ? dy : dy * (v * (2 * kSixth) + W{0.5}); });
  }

  __device__ bool is_relu() const { return kind_ == Kind::kRelu; }

 private:
  using Kind = NormActivation::Kind;
  static constexpr W kSixth = W{1} / 6;

  // The sigmoid. Where the exponential overflows, the quotient is 0.
  __device__ static W Gate(W v) { return Quotient<W>(1, 1 + ExpFor<T>(-v)); }

  Kind kind_;
  W negative_slope_;
};

}  // namespace lamina::cuda
