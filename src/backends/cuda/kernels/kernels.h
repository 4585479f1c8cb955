// Lamina's own GPU kernels. Each function enqueues on its blobs' device. Pointers are the device's.
#pragma once

#include <cstdint>

#include "ops/class_labels.h"
#include "ops/norm_kernels.h"
#include "ops/operators.h"
#include "ops/update.h"
#include "runtime/row_order.h"

namespace lamina::cuda {

// Copies a few bytes from the host, which may change them at once: they travel as a kernel's
// argument. cudaMemcpyAsync makes no such promise.
inline constexpr int64_t kMostPosted = 2048;
void Post(Device& device, void* to, const void* from, int64_t bytes);

// As in Operators.
void Convert(const Blob& from, const Blob& to);
void Add(const Blob& a, const Blob& b, const Blob& sum);
void Activate(const Activation& f, const Blob& x, const Blob& y);
void ActivationGradient(const Activation& f, const Blob& kept, const Blob& dy, const Blob& dx);
void Softmax(const SoftmaxTask& task, const Blob& x, const Blob& y);
void SoftmaxGradient(const SoftmaxTask& task, const Blob& y, const Blob& dy, const Blob& dx);
void Trace(const TraceTask& task, const Blob& x, const Blob& y);
void TraceGradient(const TraceTask& task, const Blob& dy, const Blob& dx);
void Transpose(const Blob& from, int64_t rows, int64_t columns, const Blob& to);
void SumRows(const Blob& x, const Blob& sums);
void ScoreClasses(const ClassScoresTask& task);

// As in NormKernels.
void BatchNorm(const BatchNormTask& task);
void BatchNormGradient(const BatchNormTask& task);
void LayerNorm(const LayerNormTask& task);
void LayerNormGradient(const LayerNormTask& task);

// Row i of `sums` becomes the sum of dy's rows whose id is i.
void SumById(const Blob& ids, const Blob& dy, const Blob& sums);

// Each row of y becomes f(y + bias).
void AddBiasAndActivate(const Activation& f, const Blob& bias, const Blob& y);
// dz = dy f'(y), and sums = the sum of dz's rows. For the identity, y and dz are not touched.
void ActivationAndBiasGradient(const Activation& f, const Blob& y, const Blob& dy, const Blob& dz,
                               const Blob& sums);

// As cpu::Drop, with `random` forked by the step.
void Drop(Random random, const StepInfo* step, double ratio, const Blob& x, const Blob& y);

struct GatherTask {
  RowOrder order;
  double mean;
  double scale;
  const Blob* features;
  const Blob* batch;
  const Blob* labels = nullptr;
  const Blob* batch_labels = nullptr;
};
void Gather(const GatherTask& task, const StepInfo* step);

// Adds the real rows' (x - t)^2 to `squares`, and `scale` times that to `loss`.
void SumSquaredError(const Blob& x, const Blob& t, double scale, const StepInfo* step, Metric* loss,
                     Metric* squares);
// As MseLossLayer::ScaledDifference.
void ScaledDifference(const Blob& x, const Blob& t, double factor, const StepInfo* step,
                      const Blob& into);

void Update(const UpdateTask& task, const StepRecord* step);

}  // namespace lamina::cuda
