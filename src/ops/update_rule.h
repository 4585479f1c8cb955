// The arithmetic of the updaters (optimizers), for one element. The CPU and GPU kernels both
// compile it.
#pragma once

#include <cmath>
#include <cstdint>

#include "runtime/enum_dispatch.h"
#include "runtime/step_record.h"

namespace lamina {

struct UpdateRule {
  // kSgd is SGD without momentum.
  enum Kind { kSgd, kMomentum, kNesterov, kAdaGrad, kRmsProp, kAdaDelta, kAdam, kAdamW, kAdaMax };

  Kind kind = kSgd;
  double first_decay = 0;   // momentum, rho or beta1
  double second_decay = 0;  // beta2
  double epsilon = 0;
  double clip_low = -HUGE_VAL;
  double clip_high = HUGE_VAL;
  double clip_norm = 0;  // 0 for none.

  // Completes the record of a step that is update number `count` of this run, from 1.
  LAMINA_HOST_DEVICE StepRecord Describe(StepRecord step, int64_t count, double rate) const {
    const auto t = static_cast<double>(count);
    step.update = count;
    step.learning_rate = rate;
    step.first_correction = 1 / (1 - std::pow(first_decay, t));
    step.second_correction = 1 / std::sqrt(1 - std::pow(second_decay, t));
    step.minus_rate = static_cast<float>(-rate);
    return step;
  }

  // How many numbers of optimizer state the rule keeps for each weight.
  LAMINA_HOST_DEVICE static constexpr int StateCount(Kind kind) {
    switch (kind) {
      case kSgd:
        return 0;
      case kMomentum:
      case kNesterov:
      case kAdaGrad:
      case kRmsProp:
        return 1;
      case kAdaDelta:
      case kAdam:
      case kAdamW:
      case kAdaMax:
        break;
    }
    return 2;
  }
};

// Calls `work.operator()<kind>()`.
template <class Work>
void DispatchRule(UpdateRule::Kind kind, const Work& work) {
  using R = UpdateRule;
  DispatchEnum<R::kSgd, R::kMomentum, R::kNesterov, R::kAdaGrad, R::kRmsProp, R::kAdaDelta,
               R::kAdam, R::kAdamW, R::kAdaMax>(kind, work);
}

// A run of one param's elements in the flat buffers: the work of one GPU block.
struct UpdateChunk {
  static constexpr int kLength = 1024;

  int64_t offset;
  int64_t count;
  double lr_scale;
  double weight_decay;
  double grad_scale;  // 1 / the number of layers that share the param.
};

// PyTorch's factor for clipping by norm.
LAMINA_HOST_DEVICE inline double ClipFactor(double clip_norm, double sum_of_squares) {
  const double factor = clip_norm / (sqrt(sum_of_squares) + 1e-6);
  return factor > 1 ? 1 : factor;
}

// The rule with all that is fixed for one chunk in one step.
template <class T>
class alignas(16) ElementUpdate {
 public:
  LAMINA_HOST_DEVICE ElementUpdate(const UpdateRule& rule, const UpdateChunk& chunk,
                                   const StepRecord& step, double clip_factor,
                                   double loss_scale = 1)
      : rate_(static_cast<T>(step.learning_rate * chunk.lr_scale)),
        corrected_rate_(
            static_cast<T>(step.learning_rate * chunk.lr_scale * step.first_correction)),
        second_correction_(static_cast<T>(step.second_correction)),
        keep1_(static_cast<T>(rule.first_decay)),
        take1_(static_cast<T>(1 - rule.first_decay)),
        keep2_(static_cast<T>(rule.second_decay)),
        take2_(static_cast<T>(1 - rule.second_decay)),
        epsilon_(static_cast<T>(rule.epsilon)),
        low_(static_cast<T>(rule.clip_low * loss_scale)),
        high_(static_cast<T>(rule.clip_high * loss_scale)),
        scale_(static_cast<T>(chunk.grad_scale * clip_factor / loss_scale)),
        decay_(static_cast<T>(chunk.weight_decay)) {}

  // For a clip factor that was not known when it was made.
  LAMINA_HOST_DEVICE void Scale(T clip_factor) { scale_ *= clip_factor; }

  // The gradient, clamped and scaled.
  LAMINA_HOST_DEVICE T Prepare(T g) const {
    g = g < low_ ? low_ : g;
    return (g > high_ ? high_ : g) * scale_;
  }

  // Updates the weight w and its optimizer state h and u. Returns 0, or NaN if any is no longer
  // finite.
  template <UpdateRule::Kind kKind>
  LAMINA_HOST_DEVICE T Apply(T g, T& w, T& h, T& u) const {
    using R = UpdateRule;
    g = Prepare(g);
    if constexpr (kKind == R::kAdamW) {
      w -= rate_ * decay_ * w;
    } else {
      g += decay_ * w;
    }
    if constexpr (kKind == R::kSgd) {
      w -= rate_ * g;
    } else if constexpr (kKind == R::kMomentum) {
      h = keep1_ * h - rate_ * g;
      w += h;
    } else if constexpr (kKind == R::kNesterov) {
      h = keep1_ * h + rate_ * g;
      w -= keep1_ * h + rate_ * g;
    } else if constexpr (kKind == R::kAdaGrad || kKind == R::kRmsProp) {
      h = kKind == R::kAdaGrad ? h + g * g : keep1_ * h + take1_ * g * g;
      w -= rate_ * g / std::sqrt(h + epsilon_);
    } else if constexpr (kKind == R::kAdaDelta) {
      h = keep1_ * h + take1_ * g * g;
      const T change = g * std::sqrt((u + epsilon_) / (h + epsilon_));
      u = keep1_ * u + take1_ * change * change;
      w -= rate_ * change;
    } else if constexpr (kKind == R::kAdaMax) {
      h = keep1_ * h + take1_ * g;
      const T size = std::abs(g) + epsilon_;
      u = keep2_ * u > size ? keep2_ * u : size;
      w -= corrected_rate_ * h / u;
    } else {
      h = keep1_ * h + take1_ * g;
      u = keep2_ * u + take2_ * g * g;
      w -= corrected_rate_ * h / (std::sqrt(u) * second_correction_ + epsilon_);
    }
    return w * 0 + h * 0 + u * 0;
  }

 private:
  T rate_, corrected_rate_, second_correction_;
  T keep1_, take1_, keep2_, take2_, epsilon_;
  T low_, high_, scale_, decay_;
};

}  // namespace lamina
