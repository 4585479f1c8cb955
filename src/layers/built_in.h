// What the built-in layers share.
#pragma once

#include <string>

#include "lamina/layer.h"
#include "ops/gemm.h"
#include "runtime/declaration.h"
#include "runtime/dispatch.h"

namespace lamina {

// A layer that computes in fp32 and in fp64.
template <class Base>
class FullPrecision : public Base {
 public:
  bool Supports(DType dtype) const override { return IsFullPrecision(dtype); }
};

// One that also computes in the 16-bit types.
template <class Base>
class Floating : public Base {
 public:
  bool Supports(DType dtype) const override { return IsFloating(dtype); }
};

// The shape of a source. Throws Error unless it holds features, as opposed to class labels.
const Shape& FeatureShape(const SetupContext& net, int source);

// The layer reads and writes blobs whose channels are stored last.
void UseChannelsLast(SetupContext& net);
// The layer works in whichever layout its first source has, which this returns.
Layout KeepLayout(SetupContext& net);

// For a layer's matrix products. If `main` will be tiled, `check` says so.
GemmOptions GemmOptionsFor(SetupContext& net, const GemmShape& main);

// A param that stays fp32 in a 16-bit job.
int AddFullPrecisionParam(SetupContext& net, const std::string& name, const Shape& shape,
                          DefaultInit init);

// For a layer that only calls families of kernels or declares views, and so is its own GPU variant.
template <class L>
void AddForEveryDevice(Registry& registry, const std::string& type, About about) {
  registry.Add<L>(type, about);
  about.device = DeviceKind::kGpu;
  registry.Add<L>(type, about);
}

}  // namespace lamina
