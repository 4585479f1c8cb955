// The functions of lamina/operators.h, which allocate their results and call those of lamina/ops.h.
#include "lamina/operators.h"

#include "ops/api/check.h"
#include "ops/trace.h"

namespace lamina {
namespace {

// Runs `compute` on `out`, or on a new blob of that shape.
template <class Compute>
Blob IntoResult(const char* function, const Blob& like, const Shape& shape, const Blob& out,
                const Compute& compute) {
  if (out.raw() != nullptr) At(function, [&] { ops::ExpectShape("out", out, shape, like); });
  Blob result = out.raw() != nullptr ? out : Blob(shape, like.dtype(), like.device());
  compute(result);
  return result;
}

// With no axis, a softmax is along the last one of this view.
Blob AsRowsUnless(std::optional<int> axis, const Blob& blob) {
  const Shape& shape = blob.shape();
  if (axis) return blob;
  return blob.Reshaped(shape.rank() < 2 ? Shape{shape.size()} : Shape{shape[0], shape.row_size()});
}

// It checks its arguments itself, so that an error names the function that was called.
Blob SoftReluOf(const char* function, ops::Activation f, const Blob& x, const Blob* dy,
                const Blob& out) {
  At(function, [&] {
    ops::ExpectFloating(x);
    if (!(f.parameter > 0)) Fail("threshold is {}, and must be in (0, inf)", f.parameter);
    if (dy != nullptr) ops::ExpectLike("dy", *dy, x);
  });
  return IntoResult(function, x, x.shape(), out, [&](const Blob& result) {
    dy != nullptr ? ops::ActivationGradient(f, x, *dy, result) : ops::Activate(f, x, result);
  });
}

}  // namespace

Blob Softmax(const Blob& x, std::optional<int> axis, const Blob& out) {
  return IntoResult(__func__, x, x.shape(), out, [&](const Blob& y) {
    ops::Softmax(AsRowsUnless(axis, x), axis.value_or(-1), AsRowsUnless(axis, y));
  });
}

Blob SoftmaxGradient(const Blob& y, const Blob& dy, std::optional<int> axis, const Blob& out) {
  At(__func__, [&] { ops::ExpectLike("dy", dy, y); });
  return IntoResult(__func__, y, y.shape(), out, [&](const Blob& dx) {
    ops::SoftmaxGradient(AsRowsUnless(axis, y), AsRowsUnless(axis, dy), axis.value_or(-1),
                         AsRowsUnless(axis, dx));
  });
}

Blob LogSoftmax(const Blob& x, int axis, const Blob& out) {
  return IntoResult(__func__, x, x.shape(), out,
                    [&](const Blob& y) { ops::LogSoftmax(x, axis, y); });
}

Blob LogSoftmaxGradient(const Blob& y, const Blob& dy, int axis, const Blob& out) {
  return IntoResult(__func__, y, y.shape(), out,
                    [&](const Blob& dx) { ops::LogSoftmaxGradient(y, dy, axis, dx); });
}

Blob Trace(const Blob& x, int64_t offset, int axis1, int axis2, const Blob& out) {
  const Shape shape = At(__func__, [&] { return TraceOf(x.shape(), offset, axis1, axis2).result; });
  return IntoResult(__func__, x, shape, out,
                    [&](const Blob& y) { ops::Trace(x, offset, axis1, axis2, y); });
}

Blob TraceGradient(const Shape& x_shape, const Blob& dy, int64_t offset, int axis1, int axis2,
                   const Blob& out) {
  return IntoResult(__func__, dy, x_shape, out,
                    [&](const Blob& dx) { ops::TraceGradient(dy, offset, axis1, axis2, dx); });
}

Blob SoftRelu(const Blob& x, double threshold, const Blob& out) {
  return SoftReluOf(__func__, {ops::Activation::Kind::kSoftRelu, threshold}, x, nullptr, out);
}

Blob SoftReluGradient(const Blob& x, const Blob& dy, double threshold, const Blob& out) {
  return SoftReluOf(__func__, {ops::Activation::Kind::kSoftRelu, threshold}, x, &dy, out);
}

Blob SoftReluGradientFromOutput(const Blob& y, const Blob& dy, double threshold, const Blob& out) {
  return SoftReluOf(__func__, {ops::Activation::Kind::kSoftReluByOutput, threshold}, y, &dy, out);
}

}  // namespace lamina
