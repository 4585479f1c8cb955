#pragma once

#include <algorithm>

#include "base/align.h"
#include "lamina/step.h"
#include "ops/kernel.h"
#include "runtime/dispatch.h"

namespace lamina {

// The activations that a batch norm can apply. With a residual, only the first two.
struct NormActivation {
  enum class Kind { kNone, kRelu, kLeakyRelu, kRelu6, kSilu, kGelu, kHardSwish };

  LAMINA_HOST_DEVICE bool is_relu() const { return kind == Kind::kRelu; }
  bool is_relu_or_none() const { return kind == Kind::kNone || is_relu(); }

  Kind kind = Kind::kNone;
  double negative_slope = 0;
};

// y = f((x - mean) / deviation * weight + bias + residual), on [rows, pixels, channels].
struct BatchNormTask {
  static constexpr int64_t kParts = 512;  // The largest number of partial sums.

  int64_t pixels = 1;
  double momentum = 0;
  double epsilon = 0;
  // Use the statistics of the batch's rows, without the padding, and update the running statistics
  // from them.
  bool from_batch = false;
  NormActivation f{};
  bool has_residual = false;
  // A library has already normalised the whole batch. Its result is kept unless some rows are
  // padding.
  bool amends = false;
  // Each direction has two halves: it sums over the rows, and then writes y or dx. Synchronised
  // batch norm runs an all-reduce between the two. Without `sums`, the forward pass reads
  // `statistics`.
  bool sums = true;
  bool writes = true;

  const StepInfo* step = nullptr;
  Blob x{}, residual{}, y{};
  // These and the next two have the master dtype.
  Blob weight{}, bias{}, running_mean{}, running_var{};
  Blob statistics{};  // Two rows, each aligned and with a number for each channel.
  Blob parts{};       // Scratch: [kParts, 2, channels].
  Blob dy{}, dx{}, residual_grad{}, weight_grad{}, bias_grad{};

  int64_t channels() const { return weight.size(); }
  Blob mean() const { return statistics.Rows(0, 1); }
  Blob inverse() const { return statistics.Rows(1, 1); }  // 1 / deviation
};

// The task's `statistics` and `parts`, for an x of [rows, channels, ...].
inline BlobSpec BatchNormStatistics(const BlobSpec& x) {
  return {{2, RoundUp(x.shape[1], 4)}, MasterType(x.dtype)};
}
inline BlobSpec BatchNormScratch(const BlobSpec& x) {
  return {{std::min(BatchNormTask::kParts, x.shape.size() / x.shape[1]), 2, x.shape[1]},
          MasterType(x.dtype)};
}

struct BatchNormOp {
  static constexpr const char* kName = "batch_norm";

  const BatchNormTask& task;

  const Blob& key() const { return task.x; }
};

// It never reads the residual, and reads y only if there is both a residual and a ReLU.
struct BatchNormGradientOp {
  static constexpr const char* kName = "batch_norm_gradient";

  const BatchNormTask& task;

  const Blob& key() const { return task.x; }
};

// For synchronised batch norm: this rank's terms of the means of x and of its square.
struct ToMomentsOp {
  static constexpr const char* kName = "to_moments";

  const BatchNormTask& task;
  const Blob& own;      // [2, channels]: the mean and the unbiased variance of this rank's rows.
  const Blob& moments;  // The same shape, in fp64.

  const Blob& key() const { return own; }
};

// Computes the mean and the variance of all ranks' rows from the all-reduced terms, and updates the
// running statistics.
struct FromMomentsOp {
  static constexpr const char* kName = "from_moments";

  const BatchNormTask& task;
  const Blob& moments;
  const Blob& all;

  const Blob& key() const { return all; }
};

// Moves the running statistics of one channel towards those of `count` values. A single value has
// no variance.
template <class T>
LAMINA_HOST_DEVICE void Track(double momentum, double count, double mean, double variance,
                              T& running_mean, T& running_var) {
  running_mean = static_cast<T>(running_mean + momentum * (mean - running_mean));
  if (count < 2) return;
  running_var =
      static_cast<T>(running_var + momentum * (variance * count / (count - 1) - running_var));
}

}  // namespace lamina
