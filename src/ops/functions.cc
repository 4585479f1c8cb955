// The functions of lamina/operators.h: they check their arguments, and call a device's Operators.
#include "base/fail.h"
#include "lamina/operators.h"
#include "ops/operators.h"

namespace lamina {
namespace {

// One call of a function, whose arguments must be like the first.
class Arguments {
 public:
  Arguments(const Blob& first, bool takes_integers) : first_(first) {
    const DType dtype = first.dtype();
    if (IsFloating(dtype) || (takes_integers && dtype != DType::kUInt8)) return;
    Fail(
        "there is no kernel for {} on {}; there are for fp32, fp64, fp16, bf16{} on cpu and on gpu",
        NameOf(dtype), first.device().name(), takes_integers ? ", int32, int64" : "");
  }

  const Operators& kernels() const { return OperatorsOf(first_.device()); }

  Blob Expect(std::string_view name, const Blob& blob, const Shape& shape) const {
    if (blob.shape() != shape || blob.dtype() != first_.dtype() ||
        &blob.device() != &first_.device()) {
      Fail("{} is {} {} on {}, and must be {} {} on {}", name, NameOf(blob.dtype()),
           blob.shape().ToString(), blob.device().name(), NameOf(first_.dtype()), shape.ToString(),
           first_.device().name());
    }
    return blob;
  }

  Blob Result(const Blob& out, const Shape& shape) const {
    return out.raw() == nullptr ? Blob(shape, first_.dtype(), first_.device())
                                : Expect("out", out, shape);
  }

 private:
  const Blob& first_;
};

SoftmaxTask TaskOf(const Shape& shape, std::optional<int> axis, bool log) {
  if (axis) return SoftmaxAlong(shape, ResolveAxis(shape, *axis, "axis"), log);
  return shape.rank() < 2 ? SoftmaxTask{1, shape.size(), 1, log}
                          : SoftmaxTask{shape[0], shape.row_size(), 1, log};
}

Blob Normalize(const Blob& x, std::optional<int> axis, bool log, const Blob& out) {
  const Arguments call(x, false);
  const SoftmaxTask task = TaskOf(x.shape(), axis, log);
  Blob y = call.Result(out, x.shape());
  if (!y.empty()) call.kernels().Softmax(task, x, y);
  return y;
}

Blob NormalizeGradient(const Blob& y, const Blob& dy, std::optional<int> axis, bool log,
                       const Blob& out) {
  const Arguments call(y, false);
  const SoftmaxTask task = TaskOf(y.shape(), axis, log);
  call.Expect("dy", dy, y.shape());
  Blob dx = call.Result(out, y.shape());
  if (!dx.empty()) call.kernels().SoftmaxGradient(task, y, dy, dx);
  return dx;
}

Activation SoftReluOf(Activation::Kind kind, double threshold) {
  if (!(threshold > 0)) Fail("threshold is {}, and must be in (0, inf)", threshold);
  return {kind, threshold};
}

Blob ActivationGradient(const Activation& f, const Blob& kept, const Blob& dy, const Blob& out) {
  const Arguments call(kept, false);
  call.Expect("dy", dy, kept.shape());
  Blob dx = call.Result(out, kept.shape());
  call.kernels().ActivationGradient(f, kept, dy, dx);
  return dx;
}

}  // namespace

Blob Softmax(const Blob& x, std::optional<int> axis, const Blob& out) {
  return At(__func__, [&] { return Normalize(x, axis, false, out); });
}

Blob SoftmaxGradient(const Blob& y, const Blob& dy, std::optional<int> axis, const Blob& out) {
  return At(__func__, [&] { return NormalizeGradient(y, dy, axis, false, out); });
}

Blob LogSoftmax(const Blob& x, int axis, const Blob& out) {
  return At(__func__, [&] { return Normalize(x, axis, true, out); });
}

Blob LogSoftmaxGradient(const Blob& y, const Blob& dy, int axis, const Blob& out) {
  return At(__func__, [&] { return NormalizeGradient(y, dy, axis, true, out); });
}

Blob Trace(const Blob& x, int64_t offset, int axis1, int axis2, const Blob& out) {
  return At(__func__, [&] {
    const Arguments call(x, true);
    const TraceGeometry trace = TraceOf(x.shape(), offset, axis1, axis2);
    Blob y = call.Result(out, trace.result);
    if (!y.empty()) call.kernels().Trace(trace.task, x, y);
    return y;
  });
}

Blob TraceGradient(const Shape& x_shape, const Blob& dy, int64_t offset, int axis1, int axis2,
                   const Blob& out) {
  return At(__func__, [&] {
    const Arguments call(dy, true);
    const TraceGeometry trace = TraceOf(x_shape, offset, axis1, axis2);
    call.Expect("dy", dy, trace.result);
    Blob dx = call.Result(out, x_shape);
    if (!dx.empty()) call.kernels().TraceGradient(trace.task, dy, dx);
    return dx;
  });
}

Blob SoftRelu(const Blob& x, double threshold, const Blob& out) {
  return At(__func__, [&] {
    const Arguments call(x, false);
    const Activation f = SoftReluOf(Activation::Kind::kSoftRelu, threshold);
    Blob y = call.Result(out, x.shape());
    call.kernels().Activate(f, x, y);
    return y;
  });
}

Blob SoftReluGradient(const Blob& x, const Blob& dy, double threshold, const Blob& out) {
  return At(__func__, [&] {
    return ActivationGradient(SoftReluOf(Activation::Kind::kSoftRelu, threshold), x, dy, out);
  });
}

Blob SoftReluGradientFromOutput(const Blob& y, const Blob& dy, double threshold, const Blob& out) {
  return At(__func__, [&] {
    return ActivationGradient(SoftReluOf(Activation::Kind::kSoftReluByOutput, threshold), y, dy,
                              out);
  });
}

}  // namespace lamina
