#pragma once

#include "lamina/step.h"
#include "runtime/kernels.h"

namespace lamina {

// y = f((x - mean) / deviation * weight + bias + residual), on [rows, pixels, channels].
struct BatchNormTask {
  static constexpr int64_t kParts = 512;  // The most into which the sums are split.

  int64_t pixels = 1;
  double momentum = 0;
  double epsilon = 0;
  bool from_batch = false;  // The statistics are the real rows', and the stored ones follow them.
  bool relu = false;
  bool has_residual = false;
  // A library has done the work for the whole batch, which stands unless some rows are padding.
  bool amends = false;
  // Each way first adds up over the rows, and then writes y or dx. Ranks meet between the two.
  bool sums = true;
  bool writes = true;

  const StepInfo* step = nullptr;
  Blob x{}, residual{}, y{};
  Blob weight{}, bias{}, running_mean{}, running_var{};  // These and the next two are real.
  Blob statistics{};  // Two rows, each aligned and with a number for each channel.
  Blob parts{};       // Scratch: [kParts, 2, channels].
  Blob dy{}, dx{}, residual_grad{}, weight_grad{}, bias_grad{};

  int64_t channels() const { return weight.size(); }
  Blob mean() const { return statistics.Rows(0, 1); }
  Blob inverse() const { return statistics.Rows(1, 1); }  // 1 / deviation
};

// The same over each row of [rows, width], with no f and no residual.
struct LayerNormTask {
  double epsilon = 0;
  Blob x, weight;
  Blob statistics;  // [rows, 2]
  Blob bias{}, y{};
  Blob dy{}, dx{};
  Blob products{};  // Real: becomes dy times the normalised x, whose rows add up to weight's
                    // gradient.
};

class NormKernels : public Component {
 public:
  static constexpr std::string_view kFamily = "norm kernels";

  virtual void BatchNorm(const BatchNormTask& task) const = 0;
  // It reads y only if there is both a residual and a ReLU.
  virtual void BatchNormGradient(const BatchNormTask& task) const = 0;
  virtual void LayerNorm(const LayerNormTask& task) const = 0;
  virtual void LayerNormGradient(const LayerNormTask& task) const = 0;
};

// Moves the stored statistics of one channel towards those of `count` values. One value has no
// variance.
template <class T>
LAMINA_HOST_DEVICE void Track(double momentum, double count, double mean, double variance,
                              T& running_mean, T& running_var) {
  running_mean = static_cast<T>(running_mean + momentum * (mean - running_mean));
  if (count < 2) return;
  running_var =
      static_cast<T>(running_var + momentum * (variance * count / (count - 1) - running_var));
}

}  // namespace lamina
