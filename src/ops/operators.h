// The kernels that every device has, behind one interface. A layer that needs no others is written
// once and registered for each device.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "lamina/blob.h"
#include "lamina/registry.h"
#include "ops/class_labels.h"
#include "ops/gemm.h"
#include "ops/trace.h"
#include "runtime/kernels.h"

namespace lamina {

// An element-wise function.
struct Activation {
  // The two soft-ReLUs differ only in their gradients.
  enum class Kind {
    kIdentity,
    kRelu,
    kLeakyRelu,
    kSigmoid,
    kTanh,
    kScaledTanh,
    kSoftRelu,
    kSoftReluByOutput,
    kGelu
  };

  Kind kind = Kind::kIdentity;
  double parameter = 0;  // The slope of kLeakyRelu, or the threshold of a soft-ReLU.

  // Whether its gradient is a function of the input. Otherwise it is one of the output.
  constexpr bool gradient_reads_input() const {
    return kind == Kind::kGelu || kind == Kind::kSoftRelu ||
           (kind == Kind::kLeakyRelu && parameter < 0);
  }
};

// Calls `work.operator()<kind>()`.
template <Activation::Kind kFirst = Activation::Kind::kIdentity, class Work>
void DispatchActivation(Activation::Kind kind, const Work& work) {
  if (kind == kFirst) return work.template operator()<kFirst>();
  if constexpr (kFirst != Activation::Kind::kGelu) {
    DispatchActivation<Activation::Kind(static_cast<int>(kFirst) + 1)>(kind, work);
  }
}

// kScaledTanh is kScaledTanhHeight * tanh(kScaledTanhSlope * x).
inline constexpr double kScaledTanhHeight = 1.7159047;
inline constexpr double kScaledTanhSlope = 0.66666667;

// A softmax or log-softmax along the middle axis of a tensor seen as [outer, length, inner].
struct SoftmaxTask {
  int64_t outer = 0;
  int64_t length = 0;
  int64_t inner = 1;
  bool log = false;
};

// The arguments have been checked: they lie on this device, and agree in size and element type.
// An output may be the same blob as an input.
class Operators : public Component {
 public:
  static constexpr std::string_view kFamily = "operators";

  // Between floating-point types.
  virtual void Convert(const Blob& from, const Blob& to) const = 0;
  virtual void Add(const Blob& a, const Blob& b, const Blob& sum) const = 0;
  virtual void Activate(const Activation& f, const Blob& x, const Blob& y) const = 0;
  // `kept` is the input or the output, as `f` says.
  virtual void ActivationGradient(const Activation& f, const Blob& kept, const Blob& dy,
                                  const Blob& dx) const = 0;
  virtual void Softmax(const SoftmaxTask& task, const Blob& x, const Blob& y) const = 0;
  virtual void SoftmaxGradient(const SoftmaxTask& task, const Blob& y, const Blob& dy,
                               const Blob& dx) const = 0;
  virtual void Trace(const TraceTask& task, const Blob& x, const Blob& y) const = 0;
  virtual void TraceGradient(const TraceTask& task, const Blob& dy, const Blob& dx) const = 0;

  // Each matrix starts where its blob does. C may be fp32 where A and B have a 16-bit type.
  virtual void Gemm(const GemmShape& gemm, const Blob& a, const Blob& b, const Blob& c,
                    GemmOptions options) const = 0;
  // Sees `from` as matrices of [rows, columns], and transposes each. `to` may be the real type.
  virtual void Transpose(const Blob& from, int64_t rows, int64_t columns, const Blob& to) const = 0;
  // These see the other blob as rows that are as long as `bias` or `sums`, which is of the real
  // type.
  virtual void AddBias(const Blob& bias, const Blob& y) const = 0;
  virtual void SumRows(const Blob& x, const Blob& sums) const = 0;

  virtual void ScoreClasses(const ClassScoresTask& task) const = 0;

  // What `enqueue` enqueues comes after all work so far, and may run beside later work, up to Join.
  virtual void OnSideStream(Device& /*device*/, const std::function<void()>& enqueue) const {
    enqueue();
  }
  virtual void Join(Device& /*device*/) const {}
};

inline const Operators& OperatorsOf(const Device& device) { return KernelsOf<Operators>(device); }

// `axis` as a count from the front. Throws Error unless it lies in [-rank, rank).
int ResolveAxis(const Shape& shape, int axis, std::string_view name);
// The same for a layer, which may not work across the batch.
int ResolveRowAxis(const Shape& shape, int axis, std::string_view name);

SoftmaxTask SoftmaxAlong(const Shape& shape, int resolved_axis, bool log);

}  // namespace lamina
