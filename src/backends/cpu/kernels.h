// The CPU's kernels. Each is compiled for several instruction sets, of which Highway picks one when
// the program runs, and spreads its work over Threads().
#pragma once

#include <cstdint>
#include <optional>

#include <utility>
#include "lamina/blob.h"
#include "lamina/random.h"
#include "ops/gemm.h"
#include "ops/operators.h"

namespace lamina::cpu {

// c = alpha * a b, or c += that.
void Gemm(const GemmShape& gemm, const Blob& a, const Blob& b, const Blob& c, GemmOptions options,
          double alpha = 1);

// As in Operators.
void Add(const Blob& a, const Blob& b, const Blob& sum);
void Activate(const Activation& f, const Blob& x, const Blob& y);
void ActivationGradient(const Activation& f, const Blob& kept, const Blob& dy, const Blob& dx);
void Softmax(const SoftmaxTask& task, const Blob& x, const Blob& y);
void SoftmaxGradient(const SoftmaxTask& task, const Blob& y, const Blob& dy, const Blob& dx);
void Trace(const TraceTask& task, const Blob& x, const Blob& y);
void TraceGradient(const TraceTask& task, const Blob& dy, const Blob& dx);
void Transpose(const Blob& from, int64_t rows, int64_t columns, const Blob& to);
void ScoreClasses(const ClassScoresTask& task);

// Each row of y becomes f(y + bias).
void AddBiasAndActivate(const Activation& f, const Blob& bias, const Blob& y);
// Adds up the rows of x.
void SumRows(const Blob& x, const Blob& sums);

// Zeroes element i where random.Uniform(i) < ratio, and divides the rest by 1 - ratio.
void Drop(Random random, double ratio, const Blob& x, const Blob& y);

// Row r of `batch` becomes (row rows[r] of `data` - mean) * scale.
void Gather(const Blob& data, const int64_t* rows, double mean, double scale, const Blob& batch);

// y = weight * softmax(x) for one row of `length`. Returns the largest x, and the sum of exp(x -
// that).
std::pair<double, double> SoftmaxLine(DType dtype, const void* x, void* y, int64_t length,
                                      double weight);

}  // namespace lamina::cpu
