#pragma once

#include "lamina/step.h"
#include "runtime/kernels.h"

namespace lamina {

// `rows` runs of `width` elements, which lie a pitch apart on each side.
struct Runs {
  int64_t rows = 0;
  int64_t width = 0;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};

// The small kernels that belong to no larger family.
class ElementKernels : public Component {
 public:
  static constexpr std::string_view kFamily = "element kernels";

  virtual void CopyRuns(const Runs& runs, const Blob& from, const Blob& to) const = 0;
  virtual void ZeroRuns(const Runs& runs, const Blob& to) const = 0;
  // Multiplies or divides by a LossScale, between any floating-point types.
  virtual void Scale(const Blob& from, const Blob& loss_scale, bool divides,
                     const Blob& to) const = 0;
  virtual void Scaled(const Blob& from, double factor, const Blob& to) const = 0;

  // Row i of y becomes row ids[i] of `table`, or of the identity if that is empty. Ids are int32 or
  // real. One that is not a whole number below `vocabulary` gives NaN.
  virtual void LookUp(const Blob& ids, int64_t vocabulary, const Blob& table,
                      const Blob& y) const = 0;

  // The cross-entropy of sigmoid(x) over the real rows, and how often x > 0 agrees with t > 0.5.
  // The targets are int32 or like x.
  virtual void SigmoidLoss(const Blob& x, const Blob& t, double scale, const StepInfo* step,
                           Metric* loss, Metric* accuracy) const = 0;
  // dt may be empty.
  virtual void SigmoidLossGradient(const Blob& x, const Blob& t, double scale, const StepInfo* step,
                                   const Blob& dx, const Blob& dt) const = 0;
};

}  // namespace lamina
