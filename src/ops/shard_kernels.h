#pragma once

#include "ops/norm_kernels.h"
#include "runtime/kernels.h"

namespace lamina {

// For a net that sees a part of the batch at a time; see BatchSplit.
class ShardKernels : public Component {
 public:
  static constexpr std::string_view kFamily = "share kernels";

  // Multiplies or divides in place by a number on the device. If that is 0, so is the result.
  virtual void Weigh(const double* share, bool divides, const Blob& blob) const = 0;

  // `own` is [2, channels], real: the mean and the unbiased variance of this rank's rows.
  // `moments`, in fp64, becomes this rank's term of the mean of x and of its square.
  virtual void ToMoments(const BatchNormTask& task, const Blob& own, const Blob& moments) const = 0;
  // From the sum of those terms to the mean and variance of all rows, which the stored ones follow.
  virtual void FromMoments(const BatchNormTask& task, const Blob& moments,
                           const Blob& all) const = 0;
};

}  // namespace lamina
