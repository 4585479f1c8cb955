#include <cmath>
#include <numbers>

#include "backends/cpu/kernels.h"
#include "base/parallel.h"
#include "ops/activation.h"
#include "ops/gelu_tanh.h"
#include "ops/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/activation.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

using Kind = Activation::Kind;

// The cumulative distribution function of the standard normal.
template <class V>
HWY_INLINE V NormalCdf(V x) {
  const V z = x * Splat<V>(-1 / std::numbers::sqrt2);
  if constexpr (sizeof(hn::TFromV<V>) == 8) {
    return Lanewise(z, [](double lane) { return 0.5 * std::erfc(lane); });
  } else {
    const V tail = Splat<V>(0.5) * ErfcOfSize(z, Splat<V>(0.5) * x * x);
    return hn::IfThenElse(x < Splat<V>(0), tail, Splat<V>(1) - tail);
  }
}

template <Kind kKind, class V>
HWY_INLINE V Value(V x, V parameter) {
  const V zero = Splat<V>(0);
  if constexpr (kKind == Kind::kRelu) return hn::IfThenZeroElse(x <= zero, x);
  if constexpr (kKind == Kind::kLeakyRelu) return hn::IfThenElse(x < zero, x * parameter, x);
  if constexpr (kKind == Kind::kSigmoid) return Sigmoid(x);
  if constexpr (kKind == Kind::kTanh) return Tanh(x);
  if constexpr (kKind == Kind::kScaledTanh) {
    return Splat<V>(kScaledTanhHeight) * Tanh(Splat<V>(kScaledTanhSlope) * x);
  }
  if constexpr (kKind == Kind::kSoftRelu || kKind == Kind::kSoftReluByOutput) {
    // max(c, 0) + ln(1 + exp(-|c|)), in which nothing overflows.
    const V size = hn::Min(hn::Abs(x), parameter);
    const V rest = hn::Log1p(hn::DFromV<V>(), Exp(hn::Neg(size)));
    return KeepNaN(x, hn::IfThenElseZero(x > zero, size) + rest);
  }
  if constexpr (kKind == Kind::kGelu) return x * NormalCdf(x);
  return x;
}

// `v` is the input or the output, as Activation::gradient_reads_input says.
template <Kind kKind, class V>
HWY_INLINE V Gradient(V v, V dy, V parameter) {
  const V zero = Splat<V>(0);
  const V one = Splat<V>(1);
  if constexpr (kKind == Kind::kRelu) return hn::IfThenZeroElse(v <= zero, dy);
  if constexpr (kKind == Kind::kLeakyRelu) return hn::IfThenElse(v > zero, dy, dy * parameter);
  if constexpr (kKind == Kind::kSigmoid) return dy * v * (one - v);
  if constexpr (kKind == Kind::kTanh) return dy * hn::NegMulAdd(v, v, one);
  if constexpr (kKind == Kind::kScaledTanh) {
    return dy * hn::NegMulAdd(v * v, Splat<V>(kScaledTanhSlope / kScaledTanhHeight),
                              Splat<V>(kScaledTanhSlope * kScaledTanhHeight));
  }
  if constexpr (kKind == Kind::kSoftRelu)
    return hn::IfThenZeroElse(hn::Abs(v) > parameter, dy * Sigmoid(v));
  if constexpr (kKind == Kind::kSoftReluByOutput) {
    const V derivative = hn::Neg(hn::Expm1(hn::DFromV<V>(), hn::Neg(v)));
    return hn::IfThenElseZero(hn::Abs(v) < parameter, dy * derivative);
  }
  if constexpr (kKind == Kind::kGelu) {
    const V density =
        Splat<V>(std::numbers::inv_sqrtpi / std::numbers::sqrt2) * Exp(Splat<V>(-0.5) * v * v);
    return dy * hn::MulAdd(v, density, NormalCdf(v));
  }
  return dy;
}

void Activate(const ActivationOp& op) {
  DispatchFloating(op.x.dtype(), [&]<class T>() {
    DispatchActivation(op.f.kind, [&]<Kind kKind>() {
      ParallelSpans(op.x.size(), 1, [&](int64_t begin, int64_t end) {
        const T* in = op.x.data<T>();
        T* out = op.y.data<T>();
        const auto parameter = Splat<Vector<T>>(op.f.parameter);
        ForVectors<T>(begin, end, [&](int64_t i, int64_t n) {
          Store(Value<kKind>(Load(in + i, n), parameter), out + i, n);
        });
      });
    });
  });
}

void ActivationGradient(const ActivationGradientOp& op) {
  DispatchFloating(op.dy.dtype(), [&]<class T>() {
    DispatchActivation(op.f.kind, [&]<Kind kKind>() {
      ParallelSpans(op.dy.size(), 1, [&](int64_t begin, int64_t end) {
        const T* v = op.kept.data<T>();
        const T* in = op.dy.data<T>();
        T* out = op.dx.data<T>();
        const auto parameter = Splat<Vector<T>>(op.f.parameter);
        ForVectors<T>(begin, end, [&](int64_t i, int64_t n) {
          Store(Gradient<kKind>(Load(v + i, n), Load(in + i, n), parameter), out + i, n);
        });
      });
    });
  });
}

void GeluTanh(const GeluTanhOp& op) {
  DispatchFullPrecision(op.x.dtype(), [&]<class T>() {
    ParallelSpans(op.x.size(), 1, [&](int64_t begin, int64_t end) {
      using V = Vector<T>;
      const T* in = op.x.data<T>();
      const T* dy = DataOrNull<T>(op.dy);
      T* out = op.result.data<T>();
      const V linear = Splat<V>(GeluTanhOp::kLinear);
      ForVectors<T>(begin, end, [&](int64_t i, int64_t n) {
        const V x = Load(in + i, n);
        const V s = Sigmoid(x * hn::MulAdd(x * x, Splat<V>(GeluTanhOp::kCubic), linear));
        if (dy == nullptr) return Store(x * s, out + i, n);
        const V slope = hn::MulAdd(x * x, Splat<V>(3 * GeluTanhOp::kCubic), linear);
        Store(Load(dy + i, n) * hn::MulAdd(x * hn::NegMulAdd(s, s, s), slope, s), out + i, n);
      });
    });
  });
}

void AddBiasAndActivate(const BiasActivationOp& op) {
  const int64_t width = op.bias.size();
  DispatchFullPrecision(op.y.dtype(), [&]<class T>() {
    DispatchActivation(op.f.kind, [&]<Kind kKind>() {
      ParallelFor(op.y.size() / width, width, [&](int64_t begin, int64_t end) {
        const T* b = op.bias.data<T>();
        const auto parameter = Splat<Vector<T>>(op.f.parameter);
        for (T* row = op.y.data<T>() + begin * width; begin < end; ++begin, row += width) {
          ForVectors<T>(0, width, [&](int64_t i, int64_t n) {
            Store(Value<kKind>(Load(row + i, n) + Load(b + i, n), parameter), row + i, n);
          });
        }
      });
    });
  });
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(Activate);
HWY_EXPORT(ActivationGradient);
HWY_EXPORT(AddBiasAndActivate);
HWY_EXPORT(GeluTanh);

LAMINA_REGISTER_KERNELS() {
  AddKernel<GeluTanhOp>(kVectorKernel, [](const auto& op) { HWY_DYNAMIC_DISPATCH(GeluTanh)(op); });
  AddKernel<ActivationOp>(kVectorKernel, [](const auto& op) {
    HWY_DYNAMIC_DISPATCH(Activate)(op);
  });
  AddKernel<ActivationGradientOp>(kVectorKernel, [](const auto& op) {
    HWY_DYNAMIC_DISPATCH(ActivationGradient)(op);
  });
  AddKernel<BiasActivationOp>(kVectorKernel, [](const auto& op) {
    HWY_DYNAMIC_DISPATCH(AddBiasAndActivate)(op);
  });
  AddKernel<BiasGradientOp>(kVectorKernel, [](const BiasGradientOp& op) {
    const bool activates = op.f.kind != Activation::Kind::kIdentity;
    if (activates) RunOp(ActivationGradientOp{op.f, op.y, op.dy, op.dz});
    RunOp(SumRowsOp{activates ? op.dz : op.dy, op.bias_grad});
  });
}

}  // namespace lamina::cpu
#endif
