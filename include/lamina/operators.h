// Softmax, log-softmax, trace and soft-ReLU on Blobs, with their gradients. docs/operators.md has
// the formulas.
//
// Each picks its kernel by its arguments' device and element type, and returns a blob of that type
// on that device. Pass `out` to have the result written there, with no allocation. It may be one
// of the arguments, except in a trace. A negative axis counts from the end. Anything wrong
// throws Error.
#pragma once

#include <cstdint>
#include <optional>

#include "lamina/blob.h"

namespace lamina {

// With no axis: over all of a row, which is every axis but the first (or the only one).
Blob Softmax(const Blob& x, std::optional<int> axis = {}, const Blob& out = {});
Blob SoftmaxGradient(const Blob& y, const Blob& dy, std::optional<int> axis = {},
                     const Blob& out = {});

Blob LogSoftmax(const Blob& x, int axis = -1, const Blob& out = {});
Blob LogSoftmaxGradient(const Blob& y, const Blob& dy, int axis = -1, const Blob& out = {});

// Sums the elements at [i, i + offset] of the two axes, which the result lacks. It also takes int32
// and int64.
Blob Trace(const Blob& x, int64_t offset = 0, int axis1 = 0, int axis2 = 1, const Blob& out = {});
Blob TraceGradient(const Shape& x_shape, const Blob& dy, int64_t offset = 0, int axis1 = 0,
                   int axis2 = 1, const Blob& out = {});

// ln(1 + exp(clip(x, -threshold, threshold)))
Blob SoftRelu(const Blob& x, double threshold = 40, const Blob& out = {});
// The true derivative.
Blob SoftReluGradient(const Blob& x, const Blob& dy, double threshold = 40, const Blob& out = {});
// PaddlePaddle's rule, which needs only the output, and differs near and past the threshold.
Blob SoftReluGradientFromOutput(const Blob& y, const Blob& dy, double threshold = 40,
                                const Blob& out = {});

}  // namespace lamina
