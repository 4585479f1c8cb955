#include "layers/neuron/inner_product.h"

#include <cmath>
#include <limits>

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels.h"
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/neuron/activation.h"
#include "runtime/step_record.h"

namespace lamina {

void InnerProductLayer::Setup(const LayerProto& conf, SetupContext& net) {
  net.ExpectSources(1);
  const Shape& x = FeatureShape(net, 0);
  if (!conf.has_innerproduct_conf()) Fail("it needs innerproduct_conf {{ num_output: N }}");
  const int asked = conf.innerproduct_conf().axis();
  const int axis = asked == 1 ? 1 : ResolveRowAxis(x, asked, "axis");
  const int64_t rows = x.Count(0, axis);
  const int64_t in = x.Count(axis, x.rank());
  const int64_t out = conf.innerproduct_conf().num_output();
  if (out < 1) {
    Fail("num_output is {}, so the output would be [{}, {}]; it must be at least 1", out, rows,
         out);
  }
  if (std::max(in, rows) > std::numeric_limits<int32_t>::max())
    Fail("it takes at most 2^31 - 1 rows, of as many values");
  transpose_ = conf.innerproduct_conf().transpose();
  has_bias_ = conf.innerproduct_conf().bias_term();
  output_gemm_ = {rows, out, in, false, !transpose_};
  source_gemm_ = {rows, in, out, false, transpose_};
  weight_gemm_ = {transpose_ ? in : out, transpose_ ? out : in, rows, true, false};
  gemm_options_ = GemmOptionsFor(net, output_gemm_);

  const auto init = DefaultInit::Uniform(1 / std::sqrt(static_cast<double>(in)));
  net.AddParam("weight", {weight_gemm_.m, weight_gemm_.n}, init);
  if (has_bias_) net.AddParam("bias", {out}, init);
  std::vector<int64_t> dims(x.dims().begin(), x.dims().begin() + axis);
  dims.push_back(out);
  net.AddOutput(Shape(dims));
  if (activates() && net.phase() == Phase::kTrain) net.AddScratch({{rows, out}, net.dtype()});
  net.GradientReads(activates() ? Reads::kSourcesAndOutputs : Reads::kSources);
}

void InnerProductLayer::ComputeFeature(Phase, const Pass& pass) {
  const Blob& y = pass.output(0);
  const bool tiled = gemm_options_.microkernel && cpu::SuitsMicrokernel(output_gemm_, y.dtype());
  const bool rectifies = activation_.kind == Activation::Kind::kRelu;
  if (tiled) {
    cpu::MicrokernelGemm(
        output_gemm_, pass.source(0).data<float>(), pass.param(0).data<float>(), y.data<float>(),
        {.bias = has_bias_ ? pass.param(1).data<float>() : nullptr, .rectifies = rectifies});
    if (rectifies) return;
  } else {
    cpu::Gemm(output_gemm_, pass.source(0), pass.param(0), y, gemm_options_);
    if (has_bias_) return cpu::AddBiasAndActivate(activation_, pass.param(1), y);
  }
  if (activates()) cpu::Activate(activation_, y, y);
}

void InnerProductLayer::ComputeGradient(const Pass& pass) {
  if (activates())
    cpu::ActivationGradient(activation_, pass.output(0), pass.output_grad(0), dz(pass));
  if (has_bias_ && pass.wants_param_grad(1)) cpu::SumRows(dz(pass), pass.param_grad(1));
  if (pass.wants_source_grad(0)) {
    cpu::Gemm(source_gemm_, dz(pass), pass.param(0), pass.source_grad(0), gemm_options_);
  }
  if (pass.wants_param_grad(0)) {
    const double alpha = fuses_sgd_ ? RecordOf(*pass.step()).minus_rate : 1;
    cpu::Gemm(weight_gemm_, weight_left(pass), weight_right(pass), pass.param_grad(0),
              gemm_options_.Adding(fuses_sgd_), alpha);
  }
}

const Activation* AbsorbableActivation(const Chain& chain) {
  const auto* next = chain.At<ActivationLayer>(1);
  if (chain.At<InnerProductLayer>(0) == nullptr || next == nullptr) return nullptr;
  return next->activation().gradient_reads_input() ? nullptr : &next->activation();
}

LAMINA_REGISTER(registry) {
  registry.Add<InnerProductLayer>(
      "kInnerProduct", {.summary = "A fully connected layer: each row, flattened, times a weight, "
                                   "plus a bias",
                        .settings = {"innerproduct_conf"}});
  registry.Add<InnerProductActivationFusion<InnerProductLayer>>("fuse_activation");
}

}  // namespace lamina
