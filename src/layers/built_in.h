// What the built-in layers share.
#pragma once

#include <string>

#include "lamina/export.h"
#include "lamina/layer.h"
#include "ops/axes.h"
#include "ops/gemm.h"
#include "runtime/dispatch.h"
#include "runtime/layer_traits.h"
#include "runtime/module.h"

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

// The kernels that a layer's GEMMs may use. `check` names the one that will run `main`.
GemmMath GemmMathFor(SetupContext& net, const GemmShape& main);

// A param that stays fp32 in a 16-bit job.
int AddFullPrecisionParam(SetupContext& net, const std::string& name, const Shape& shape,
                          DefaultInit init);

// For the export of a crop: the middle of the last two axes.
GraphBuilder::Value ExportCrop(GraphBuilder& graph, GraphBuilder::Value images, const Shape& from,
                               const Shape& to);

// Adds a kCudnn type for every device. Its variant on a GPU is the cuDNN module's.
template <class L>
void AddCudnnType(Registry& registry, const std::string& type, const About& about) {
  AddForEveryDevice<L>(registry, type, about);
  AddLibraryChoice(type, DeviceKind::kGpu, {"cudnn", type, true});
}

}  // namespace lamina
