// A restricted Boltzmann machine, trained by contrastive divergence. Its output is h0.
//   h(v) = sigmoid(v W' + b), without the sigmoid if it is gaussian      v(h) = sigmoid(h W + a)
//   v0 = x, h0 = h(v0); then cd_k times: v = v(a sample of h), h = h(v)
//   dW = (hk' vk - h0' v0) / rows     da = mean(vk - v0)     db = mean(hk - h0)
// Its "loss" is the mean of |v0 - v1|^2, which it does not descend. As in SINGA, where each side of
// the machine was a layer, W counts as shared by two, so the updater halves its gradient.
#include <cmath>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "ops/reduce.h"
#include "ops/sampling.h"

namespace lamina {
namespace {

class RbmLayer : public FullPrecision<NeuronLayer>, public Exportable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(1);
    if (!conf.has_rbm_conf()) Fail("it needs rbm_conf {{ hdim: N }}");
    const Shape& x = FeatureShape(net, 0);
    rows_ = x[0];
    visible_ = x.row_size();
    hidden_ = conf.rbm_conf().hdim();
    gaussian_ = conf.rbm_conf().gaussian();
    rounds_ = conf.rbm_conf().cd_k();
    random_ = net.random();
    math_ = GemmMathFor(net, {rows_, hidden_, visible_});
    net.AddParam("weight", {hidden_, visible_},
                 DefaultInit::Uniform(1 / std::sqrt(static_cast<double>(visible_))));
    net.Declare(kWeight, ParamTrait::kHalvedGradient);
    net.AddParam("visible_bias", {visible_}, DefaultInit::Constant(0));
    net.AddParam("bias", {hidden_}, DefaultInit::Constant(0));
    net.AddOutput({rows_, hidden_});
    net.AddSaved({{rows_, visible_}, net.dtype()});
    net.AddScratch({{rows_, hidden_}, net.dtype()});
    if (net.phase() == Phase::kTrain)
      net.AddScratch({{2, rows_, std::max(visible_, hidden_)}, net.dtype()});
    net.AddMetric("loss");
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    Up(pass, pass.source(0), pass.output(0));
    Down(pass, pass.output(0), 0);
    RunOp(SquaredDistanceOp{pass.source(0), pass.buffer(kVisible), pass.step(), pass.metric(0)});
  }

  void ComputeGradient(const Pass& pass) override {
    const Blob& v = pass.buffer(kVisible);
    const Blob& h = pass.buffer(kHidden);
    const auto contrast = [&](const Blob& data, const Blob& model) {
      Blob both = pass.buffer(kContrast).View({model.shape().Batched(2), model.dtype()}, 0);
      RunOp(ContrastOp{data, model, pass.step(), both});
      return both;
    };
    Up(pass, v, h);
    for (int round = 1; round < rounds_; ++round) {
      Down(pass, h, round);
      Up(pass, v, h);
    }
    RunOp(SumRowsOp{contrast(pass.source(0), v), pass.param_grad(kVisibleBias)});
    const Blob both = contrast(pass.output(0), h);
    RunOp(SumRowsOp{both, pass.param_grad(kBias)});
    const GemmShape gemm{hidden_, visible_, rows_, true};
    RunOp(GemmOp{gemm, both.Rows(0, 1), pass.source(0), pass.param_grad(kWeight), math_});
    RunOp(GemmOp{gemm, both.Rows(1, 1), v, pass.param_grad(kWeight), math_, /*beta=*/1});
    if (pass.wants_source_grad(0)) pass.source_grad(0).Zero();
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    const Value y =
        graph.Op("Gemm",
                 {graph.Reshape(layer.sources[0], {layer.in().row_size()}),
                  graph.Constant(layer.params[kWeight]), graph.Constant(layer.params[kBias])},
                 {{"transB", int64_t{1}}});
    return {gaussian_ ? y : graph.Op("Sigmoid", {y})};
  }

 private:
  enum Param { kWeight, kVisibleBias, kBias };
  enum Buffer { kVisible, kHidden, kContrast };

  void Up(const Pass& pass, const Blob& v, const Blob& h) const {
    RunOp(GemmOp{{.m = rows_, .n = hidden_, .k = visible_, .transpose_b = true},
                 v,
                 pass.param(kWeight),
                 h,
                 math_});
    RunOp(BiasActivationOp{{}, pass.param(kBias), h});
    if (!gaussian_) RunOp(ActivationOp{{Activation::Kind::kSigmoid}, h, h});
  }

  void Down(const Pass& pass, const Blob& h, int round) const {
    const Blob& v = pass.buffer(kVisible);
    RunOp(SampleOp{random_.Fork(round), pass.step(), gaussian_, h, pass.buffer(kHidden)});
    RunOp(GemmOp{{rows_, visible_, hidden_}, pass.buffer(kHidden), pass.param(kWeight), v, math_});
    RunOp(BiasActivationOp{{}, pass.param(kVisibleBias), v});
    RunOp(ActivationOp{{Activation::Kind::kSigmoid}, v, v});
  }

  int64_t rows_ = 0;
  int64_t visible_ = 0;
  int64_t hidden_ = 0;
  bool gaussian_ = false;
  int rounds_ = 1;
  Random random_{0};
  GemmMath math_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<RbmLayer>(
      registry, "kRBM",
      {.summary = "A restricted Boltzmann machine, which trains itself by contrastive divergence",
       .settings = {"rbm_conf"}});
}

}  // namespace lamina
