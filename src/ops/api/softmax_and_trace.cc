#include "ops/api/check.h"
#include "ops/axes.h"
#include "ops/softmax.h"
#include "ops/trace.h"

namespace lamina::ops {
namespace {

void Normalize(const Blob& x, int axis, bool log, const Blob& y) {
  ExpectFloating(x);
  const SoftmaxTask task = SoftmaxAlong(x.shape(), ResolveAxis(x.shape(), axis, "axis"), log);
  ExpectLike("y", y, x);
  if (!y.empty()) RunOp(SoftmaxOp{task, x, y});
}

void NormalizeGradient(const Blob& y, const Blob& dy, int axis, bool log, const Blob& dx) {
  ExpectFloating(y);
  const SoftmaxTask task = SoftmaxAlong(y.shape(), ResolveAxis(y.shape(), axis, "axis"), log);
  ExpectLike("dy", dy, y);
  ExpectLike("dx", dx, y);
  if (!dx.empty()) RunOp(SoftmaxGradientOp{task, y, dy, dx});
}

}  // namespace

void Softmax(const Blob& x, int axis, const Blob& y) {
  At(__func__, [&] { Normalize(x, axis, false, y); });
}

void SoftmaxGradient(const Blob& y, const Blob& dy, int axis, const Blob& dx) {
  At(__func__, [&] { NormalizeGradient(y, dy, axis, false, dx); });
}

void LogSoftmax(const Blob& x, int axis, const Blob& y) {
  At(__func__, [&] { Normalize(x, axis, true, y); });
}

void LogSoftmaxGradient(const Blob& y, const Blob& dy, int axis, const Blob& dx) {
  At(__func__, [&] { NormalizeGradient(y, dy, axis, true, dx); });
}

void Trace(const Blob& x, int64_t offset, int axis1, int axis2, const Blob& y) {
  At(__func__, [&] {
    ExpectFloating(x, true);
    const TraceGeometry trace = TraceOf(x.shape(), offset, axis1, axis2);
    ExpectShape("y", y, trace.result, x);
    if (!y.empty()) RunOp(TraceOp{trace.task, x, y});
  });
}

void TraceGradient(const Blob& dy, int64_t offset, int axis1, int axis2, const Blob& dx) {
  At(__func__, [&] {
    ExpectFloating(dy, true);
    const TraceGeometry trace = TraceOf(dx.shape(), offset, axis1, axis2);
    ExpectShape("dy", dy, trace.result, dx);
    if (!dx.empty()) RunOp(TraceGradientOp{trace.task, dy, dx});
  });
}

}  // namespace lamina::ops
