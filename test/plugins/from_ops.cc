// A layer that is built from the public ops alone, and so runs on every device, and exports.
//   y = x * sigmoid(x W' + b)
#include "lamina/export.h"
#include "lamina/ops.h"
#include "lamina/plugin.h"

namespace lamina {
namespace {

class GatedLayer : public NeuronLayer, public Exportable {
 public:
  bool Supports(DType dtype) const override { return IsFloating(dtype); }

  void Setup(const LayerProto&, SetupContext& net) override {
    net.ExpectSources(1);
    const BlobSpec& x = net.source(0);
    if (x.shape.rank() != 2) throw Error("its source must be [batch, features]");
    math_ = ops::MathOptionsOf(net);
    net.AddParam("weight", {x.shape[1], x.shape[1]}, DefaultInit::Uniform(0.5));
    net.AddParam("bias", {x.shape[1]}, DefaultInit::Uniform(0.5));
    net.AddOutput(x.shape);
    net.AddSaved(x);
    net.AddScratch(x);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    const Blob& gate = pass.buffer(0);
    ops::MatMul(pass.source(0), pass.param(0), gate, ops::Transpose::kB,
                {.math = math_, .bias = pass.param(1), .activation = kSigmoid});
    ops::Apply(ops::Binary::kMultiply, pass.source(0), gate, pass.output(0));
  }

  void ComputeGradient(const Pass& pass) override {
    const Blob& gate = pass.buffer(0);
    const Blob& dz = pass.buffer(1);
    ops::Apply(ops::Binary::kMultiply, pass.output_grad(0), pass.source(0), dz);
    ops::ActivationGradient(kSigmoid, gate, dz, dz);
    ops::MatMul(dz, pass.source(0), pass.param_grad(0), ops::Transpose::kA, {math_});
    ops::Reduce(ops::Reduction::kSum, dz, pass.param_grad(1));
    ops::Apply(ops::Binary::kMultiply, pass.output_grad(0), gate, pass.source_grad(0));
    ops::MatMul(dz, pass.param(0), pass.source_grad(0), ops::Transpose::kNone,
                {.math = math_, .beta = 1});
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    const Value z =
        graph.Op("Gemm", layer.WithParams(graph, layer.sources[0]), {{"transB", int64_t{1}}});
    return {graph.Op("Mul", {layer.sources[0], graph.Op("Sigmoid", {z})})};
  }

 private:
  static constexpr ops::Activation kSigmoid{ops::Activation::Kind::kSigmoid};

  ops::MathOptions math_;
};

}  // namespace

LAMINA_REGISTER(registry) { AddForEveryDevice<GatedLayer>(registry, "gated"); }

}  // namespace lamina
