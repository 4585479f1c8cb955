// y[o] = a' W[o] b + bias[o], for each row a of one source and b of another: PyTorch's nn.Bilinear.
//
// With the outer product z = a b' flattened, that is one GEMM, y = z W' + bias. So
//   dW = dy' z    dbias = the sum of dy's rows    dz = dy W    da = dz b    db = a' dz
#include <cmath>

#include "bilinear.pb.h"
#include "lamina/export.h"
#include "lamina/ops.h"
#include "lamina/plugin.h"

namespace {

namespace ops = lamina::ops;
using lamina::Blob;

class BilinearLayer : public lamina::NeuronLayer, public lamina::Exportable {
 public:
  bool Supports(lamina::DType dtype) const override { return IsFloating(dtype); }

  void Setup(const lamina::LayerProto& conf, lamina::SetupContext& net) override {
    net.ExpectSources(2);
    const lamina::Shape& a = net.source(0).shape;
    const lamina::Shape& b = net.source(1).shape;
    if (a.rank() != 2 || b.rank() != 2 || a[0] != b[0])
      throw lamina::Error("its two sources must both be [rows, features]");
    if (!conf.HasExtension(bilinear::conf))
      throw lamina::Error("it needs [bilinear.conf] { num_output: N }");
    rows_ = a[0];
    m_ = a[1];
    n_ = b[1];
    out_ = conf.GetExtension(bilinear::conf).num_output();
    math_ = ops::MathOptionsOf(net);

    const auto init = lamina::DefaultInit::Uniform(1 / std::sqrt(static_cast<double>(m_)));
    net.AddParam("weight", {out_, m_, n_}, init);
    net.AddParam("bias", {out_}, init);
    net.AddOutput({rows_, out_});
    net.AddSaved({{rows_, m_ * n_}, net.dtype()});  // z, and in the backward pass then dz.
    net.GradientReads(lamina::Reads::kSources);
  }

  void ComputeFeature(lamina::Phase, const lamina::Pass& pass) override {
    const Blob& z = pass.buffer(0);
    ops::Apply(ops::Binary::kMultiply, Columns(pass.source(0)), Rows(pass.source(1)), Matrices(z));
    ops::MatMul(z, Flat(pass.param(0)), pass.output(0), ops::Transpose::kB,
                {.math = math_, .bias = pass.param(1)});
  }

  void ComputeGradient(const lamina::Pass& pass) override {
    const Blob& dy = pass.output_grad(0);
    const Blob& z = pass.buffer(0);
    ops::MatMul(dy, z, Flat(pass.param_grad(0)), ops::Transpose::kA, {.math = math_});
    ops::Reduce(ops::Reduction::kSum, dy, pass.param_grad(1));

    const Blob& dz = z;
    ops::MatMul(dy, Flat(pass.param(0)), dz, ops::Transpose::kNone, {.math = math_});
    ops::MatMul(Matrices(dz), Columns(pass.source(1)), Columns(pass.source_grad(0)),
                ops::Transpose::kNone, {.math = math_});
    ops::MatMul(Rows(pass.source(0)), Matrices(dz), Rows(pass.source_grad(1)),
                ops::Transpose::kNone, {.math = math_});
  }

  Values Export(lamina::GraphBuilder& graph, const Context& layer) const override {
    const Value z = graph.Op("Mul", {graph.Reshape(layer.sources[0], {m_, 1}),
                                     graph.Reshape(layer.sources[1], {1, n_})});
    return {graph.Op("Gemm",
                     {graph.Reshape(z, {m_ * n_}), graph.Constant(Flat(layer.params[0])),
                      graph.Constant(layer.params[1])},
                     {{"transB", int64_t{1}}})};
  }

 private:
  // Views that copy nothing: the weight as a matrix, and each row of a batch as a matrix.
  Blob Flat(const Blob& weight) const { return weight.Reshaped({out_, m_ * n_}); }
  Blob Matrices(const Blob& z) const { return z.Reshaped({rows_, m_, n_}); }
  Blob Columns(const Blob& x) const { return x.Reshaped({rows_, x.shape()[1], 1}); }
  Blob Rows(const Blob& x) const { return x.Reshaped({rows_, 1, x.shape()[1]}); }

  int64_t rows_ = 0, m_ = 0, n_ = 0, out_ = 0;
  ops::MathOptions math_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  lamina::AddForEveryDevice<BilinearLayer>(
      registry, "bilinear",
      {.summary = "a' W b + bias, for two sources a and b", .settings = {"[bilinear.conf]"}});
}
