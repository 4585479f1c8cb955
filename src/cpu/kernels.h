// The CPU's kernels. Each is compiled for several instruction sets, of which Highway picks one when
// the program runs, and spreads its work over Threads().
#pragma once

#include <cstdint>
#include <optional>

#include "core/operators.h"
#include "core/product.h"
#include "lamina/blob.h"
#include "lamina/random.h"

namespace lamina::cpu {

// c = alpha * a b + beta * c
void Multiply(const Product& product, const Blob& a, const Blob& b, const Blob& c, double alpha = 1,
              double beta = 0);

// As in Operators.
void Add(const Blob& a, const Blob& b, const Blob& sum);
void Activate(const Activation& f, const Blob& x, const Blob& y);
void ActivationGradient(const Activation& f, const Blob& kept, const Blob& dy, const Blob& dx);
void Softmax(const SoftmaxTask& task, const Blob& x, const Blob& y);
void SoftmaxGradient(const SoftmaxTask& task, const Blob& y, const Blob& dy, const Blob& dx);
void Trace(const TraceTask& task, const Blob& x, const Blob& y);
void TraceGradient(const TraceTask& task, const Blob& dy, const Blob& dx);

// Each row of y becomes f(y + bias).
void AddBiasAndActivate(const Activation& f, const Blob& bias, const Blob& y);
// Adds up the rows of x.
void SumRows(const Blob& x, const Blob& sums);

// Zeroes element i where random.Uniform(i) < ratio, and divides the rest by 1 - ratio.
void Drop(Random random, double ratio, const Blob& x, const Blob& y);

// Row r of `batch` becomes (row rows[r] of `data` - mean) * scale.
void Gather(const Blob& data, const int64_t* rows, double mean, double scale, const Blob& batch);

struct MeanOfRows {
  int64_t rows;
  double scale;
};
// losses[r] becomes -ln p[r][labels[r]], where p is the softmax of each row of x. `out` becomes p,
// or if `gradient_of` is given, the gradient of that mean of the losses.
void SoftmaxCrossEntropy(const Blob& x, const int32_t* labels,
                         std::optional<MeanOfRows> gradient_of, const Blob& out, double* losses);

}  // namespace lamina::cpu
