// A language model's last inner product and its kSoftmaxLoss as one layer. The logits, which are
// often a step's largest tensor, are scratch, and their gradient overwrites them. Their lines are
// padded to 16 bytes, without which a GPU's GEMMs are several times slower.
#include "base/align.h"
#include "lamina/job.pb.h"
#include "layers/fusion.h"
#include "layers/loss/softmax_loss.h"
#include "layers/neuron/inner_product.h"
#include "ops/reduce.h"

namespace lamina {
namespace {

class HeadAndLossLayer : public Floating<LossLayer> {
 public:
  // If `deferred`, all the work is left to ComputeGradient.
  HeadAndLossLayer(const SoftmaxLossProto& loss, int64_t ld, bool deferred)
      : loss_(&loss), ld_(ld), deferred_(deferred) {}

  void Setup(const LayerProto& conf, SetupContext& net) override {
    const Shape& x = net.source(0).shape;
    lines_ = x[0] * x[1];
    in_ = x.Count(2, x.rank());
    out_ = conf.innerproduct_conf().num_output();
    has_bias_ = conf.innerproduct_conf().bias_term();
    math_ = GemmMathFor(net, LogitsGemm());
    net.AddParam("weight", {out_, in_});
    if (has_bias_) net.AddParam("bias", {out_});
    classes_.Setup(*loss_, net, {x[0], x[1], out_});
    net.AddScratch({{lines_, ld_}, net.dtype()});
    net.AddMetric("loss");
    net.AddMetric("accuracy");
    net.GradientReads(Reads::kSources);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    if (!deferred_) Score(pass, true, nullptr);
  }

  void ComputeGradient(const Pass& pass) override {
    const Blob& dz = pass.buffer(0);
    Score(pass, deferred_, &dz);
    if (pass.wants_source_grad(0)) {
      RunOp(GemmOp{{.m = lines_, .n = in_, .k = out_, .lda = ld_},
                   dz,
                   pass.param(0),
                   pass.source_grad(0),
                   math_});
    }
    if (pass.wants_param_grad(0)) {
      RunOp(GemmOp{{.m = out_, .n = in_, .k = lines_, .transpose_a = true, .lda = ld_},
                   dz,
                   pass.source(0),
                   pass.param_grad(0),
                   math_});
    }
    if (has_bias_ && pass.wants_param_grad(1)) RunOp(SumRowsOp{dz, pass.param_grad(1)});
  }

  Scores scores() const override { return Scores::kLogits; }

 private:
  GemmShape LogitsGemm() const {
    return {.m = lines_, .n = out_, .k = in_, .transpose_b = true, .ldc = ld_};
  }

  void Score(const Pass& pass, bool metrics, const Blob* gradient) {
    const Blob& logits = pass.buffer(0);
    RunOp(GemmOp{.shape = LogitsGemm(),
                 .a = pass.source(0),
                 .b = pass.param(0),
                 .c = logits,
                 .math = math_,
                 .bias = has_bias_ ? pass.param(1) : NoBlob()});
    CrossEntropyOp task = classes_.TaskOf(pass);
    task.scores = &logits;
    task.softmax = true;
    task.loss = metrics ? pass.metric(0) : nullptr;
    task.accuracy = metrics ? pass.metric(1) : nullptr;
    task.gradient = gradient;
    RunOp(task);
  }

  const SoftmaxLossProto* loss_;
  int64_t ld_;
  bool deferred_;
  int64_t lines_ = 0, in_ = 0, out_ = 0;
  bool has_bias_ = false;
  GemmMath math_;
  ClassScores classes_;
};

class HeadAndLossFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    constexpr int64_t kLargeVocabulary = 2048;
    const auto* loss = chain.At<SoftmaxLossLayer>(1);
    if (chain.At<InnerProductLayer>(0) == nullptr || loss == nullptr || loss->is_general() ||
        chain.entries[1].output_is_read)
      return {};
    const Chain::Entry& head = chain.entries[0];
    const InnerProductProto& conf = head.conf->innerproduct_conf();
    if (head.output.rank() != 3 || loss->classes().labels().axis != 2 || conf.transpose())
      return {};
    // The sum that gives a bias's gradient needs dense lines.
    const bool pads = chain.device->kind() == DeviceKind::kGpu && !conf.bias_term();
    const int64_t ld = RoundUp(conf.num_output(), pads ? 16 / SizeOf(chain.dtype) : 1);
    if (ld == conf.num_output() && ld <= kLargeVocabulary) return {};
    return {2, std::make_unique<HeadAndLossLayer>(chain.entries[1].conf->softmaxloss_conf(), ld,
                                                  chain.source_is_trainable || head.learns)};
  }
};

}  // namespace

LAMINA_REGISTER(registry) { AddForEveryDevice<HeadAndLossFusion>(registry, "fuse_head", {}); }

}  // namespace lamina
