// The op's CPU kernels, a layer that runs it, and a rule that fuses that layer into the one before.
#include "cube.h"

#include <stdexcept>

#include "count_call.h"
#include "lamina/fusion.h"
#include "lamina/job.pb.h"
#include "lamina/ops.h"
#include "lamina/plugin.h"

namespace lamina {
namespace {

void PlainCube(const CubeOp& op) {
  for (int64_t i = 0; i < op.x.size(); ++i) {
    const float x = op.x.data<float>()[i];
    op.result.data<float>()[i] =
        op.factor * x * x * (op.dy != nullptr ? 3 * op.dy->data<float>()[i] : x);
  }
}

bool HasSixFeatures(const CubeOp& op) { return op.x.shape()[-1] == 6; }

void CountedCube(const CubeOp& op) {
  CountCall("six_features");
  PlainCube(op);
}

class CubeLayer : public NeuronLayer {
 public:
  void Setup(const LayerProto&, SetupContext& net) override {
    net.AddOutput(net.source(0).shape);
    const Blob unallocated(net.source(0), net.device(), nullptr);
    net.AddNote(KernelFor(CubeOp{kCubeFactor, unallocated, nullptr, unallocated}).source.name);
  }
  void ComputeFeature(Phase, const Pass& pass) override {
    RunOp(CubeOp{kCubeFactor, pass.source(0), nullptr, pass.output(0)});
  }
  void ComputeGradient(const Pass& pass) override {
    RunOp(CubeOp{kCubeFactor, pass.source(0), &pass.output_grad(0), pass.source_grad(0)});
  }
};

// An inner product and a cube. The first one's name says how it misbehaves.
class ProductCubeLayer : public NeuronLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    const int64_t rows = net.source(0).shape[0];
    const int64_t out = conf.innerproduct_conf().num_output();
    net.AddParam("weight", {out, net.source(0).shape[1] + (conf.name() == "wide_param" ? 1 : 0)});
    if (conf.name() != "no_bias") net.AddParam("bias", {out});
    net.AddOutput({rows, out + (conf.name() == "wide_output" ? 1 : 0)});
    net.AddSaved({{rows, out}});
    math_ = ops::MathOptionsOf(net);
  }
  void ComputeFeature(Phase, const Pass& pass) override {
    ops::MatMul(pass.source(0), pass.param(0), pass.buffer(0), ops::Transpose::kB,
                {.math = math_, .bias = pass.param(1)});
    RunOp(CubeOp{kCubeFactor, pass.buffer(0), nullptr, pass.output(0)});
  }
  void ComputeGradient(const Pass& pass) override {
    const Blob& dz = pass.buffer(0);
    RunOp(CubeOp{kCubeFactor, pass.buffer(0), &pass.output_grad(0), dz});
    ops::MatMul(dz, pass.source(0), pass.param_grad(0), ops::Transpose::kA, {math_});
    ops::Reduce(ops::Reduction::kSum, dz, pass.param_grad(1));
    ops::MatMul(dz, pass.param(0), pass.source_grad(0), ops::Transpose::kNone, {math_});
  }

 private:
  ops::MathOptions math_;
};

class ProductCubeFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    if (!chain.Is(0, "kInnerProduct") || chain.At<CubeLayer>(1) == nullptr) return {};
    const std::string& name = chain.entries[0].conf->name();
    if (name == "throws") throw std::logic_error("no such luck");
    if (name == "no_layer") return {2};
    return {name == "too_many" ? 9 : 2, std::make_unique<ProductCubeLayer>()};
  }
};

// It puts a planar layer in the place of any other.
class WrongLayoutFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    if (chain.entries[0].conf->name() != "wrong_layout") return {};
    return {1, std::make_unique<CubeLayer>()};
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddKernel({"plain", DeviceKind::kCpu, 0}, PlainCube);
  AddKernel({"six features", DeviceKind::kCpu, 1}, CountedCube, HasSixFeatures);
  AddForEveryDevice<CubeLayer>(registry, "cube");
  AddForEveryDevice<ProductCubeFusion>(registry, "fuse_cube");
  AddForEveryDevice<WrongLayoutFusion>(registry, "fuse_wrongly");
  registry.Add<WrongLayoutFusion>("fuse_on_a_gpu", {.device = DeviceKind::kGpu});
}

}  // namespace lamina
