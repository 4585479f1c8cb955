#pragma once

#include "lamina/random.h"
#include "lamina/step.h"
#include "runtime/kernels.h"

namespace lamina {

// Kernels that draw random numbers or rank scores, on rows of a real type. Each forks `random` by
// the step.
class SamplingKernels : public Component {
 public:
  static constexpr std::string_view kFamily = "sampling kernels";

  // 1 with the chance p and else 0; or p plus standard normal noise.
  virtual void Sample(Random random, const StepInfo* step, bool gaussian, const Blob& p,
                      const Blob& drawn) const = 0;
  // `both` is [2, rows, width], and becomes -data and model, over the number of real rows; 0 in the
  // padding.
  virtual void Contrast(const Blob& data, const Blob& model, const StepInfo* step,
                        const Blob& both) const = 0;
  // Adds the real rows' sums of (a - b)^2.
  virtual void SumSquaredDistances(const Blob& a, const Blob& b, const StepInfo* step,
                                   Metric* metric) const = 0;

  // With u uniform in [0, 1), and 0 in the padding: adds the sum of x u as one step's loss; writes
  // u.
  virtual void RandomLoss(Random random, const StepInfo* step, const Blob& x,
                          Metric* loss) const = 0;
  virtual void RandomLossGradient(Random random, const StepInfo* step, const Blob& dx) const = 0;

  // Each row of `best` becomes the indices of that row's best scores, in order.
  virtual void Rank(const Blob& scores, const Blob& best) const = 0;
};

}  // namespace lamina
