// y = a b, for the matrices in the last two axes of two sources, as PyTorch's bmm.
//   da = dy b'    db = a' dy
#include <numeric>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "lamina/ops.h"
#include "layers/built_in.h"

namespace lamina {
namespace {

class MatMulLayer : public Floating<ConnectionLayer>, public Exportable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(2);
    const Shape& a = FeatureShape(net, 0);
    const Shape& b = FeatureShape(net, 1);
    swaps_a_ = conf.matmul_conf().transpose_a();
    swaps_b_ = conf.matmul_conf().transpose_b();
    if (a.rank() < 3 || b.rank() != a.rank() ||
        !std::equal(a.dims().begin(), a.dims().end() - 2, b.dims().begin()))
      Fail("each row must hold matrices, and the sources may differ only in their last two axes");
    if (a[swaps_a_ ? -2 : -1] != b[swaps_b_ ? -1 : -2]) {
      Fail("the first matrix has {} columns, and the second has {} rows; see matmul_conf",
           a[swaps_a_ ? -2 : -1], b[swaps_b_ ? -1 : -2]);
    }
    std::vector<int64_t> dims = a.dims();
    dims.end()[-2] = a[swaps_a_ ? -1 : -2];
    dims.end()[-1] = b[swaps_b_ ? -2 : -1];
    net.AddOutput(Shape(dims));
    math_ = ops::MathOptionsOf(net);
    net.GradientReads(Reads::kSources);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    Gemm(pass.source(0), swaps_a_, pass.source(1), swaps_b_, pass.output(0));
  }

  void ComputeGradient(const Pass& pass) override {
    const Blob& a = pass.source(0);
    const Blob& b = pass.source(1);
    const Blob& dy = pass.output_grad(0);
    if (pass.wants_source_grad(0)) {
      swaps_a_ ? Gemm(b, swaps_b_, dy, true, pass.source_grad(0))
               : Gemm(dy, false, b, !swaps_b_, pass.source_grad(0));
    }
    if (pass.wants_source_grad(1)) {
      swaps_b_ ? Gemm(dy, true, a, swaps_a_, pass.source_grad(1))
               : Gemm(a, !swaps_a_, dy, false, pass.source_grad(1));
    }
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    Ints swapped(layer.in().rank());
    std::iota(swapped.begin(), swapped.end(), 0);
    std::swap(swapped.end()[-2], swapped.end()[-1]);
    const auto operand = [&](int i, bool swaps) {
      return swaps ? graph.Op("Transpose", {layer.sources[i]}, {{"perm", swapped}})
                   : layer.sources[i];
    };
    const Value a = operand(0, swaps_a_);
    return {graph.Op("MatMul", {a, operand(1, swaps_b_)})};
  }

 private:
  void Gemm(const Blob& left, bool swaps_left, const Blob& right, bool swaps_right,
            const Blob& result) const {
    using enum ops::Transpose;
    ops::MatMul(left, right, result,
                swaps_left ? (swaps_right ? kBoth : kA) : (swaps_right ? kB : kNone), {math_});
  }

  bool swaps_a_ = false, swaps_b_ = false;
  ops::MathOptions math_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<MatMulLayer>(
      registry, "kMatMul",
      {.summary = "Multiplies the matrices in the last two axes of two sources (batched GEMM)",
       .settings = {"matmul_conf"}});
}

}  // namespace lamina
