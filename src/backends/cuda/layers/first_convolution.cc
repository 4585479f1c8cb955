// On a GPU, a net's first convolution becomes one layer with the ReLU and the max pooling that
// follow it, in either order. See kernels/first_convolution.h.
#include "backends/cuda/kernels/first_convolution.h"

#include "lamina/job.pb.h"
#include "layers/fusion.h"
#include "layers/neuron/activation.h"
#include "layers/neuron/convolution.h"
#include "layers/neuron/pooling.h"
#include "layers/neuron/windows.h"

namespace lamina::cuda {
namespace {

class FirstConvLayer : public NeuronLayer {
 public:
  explicit FirstConvLayer(const FirstConvolution& task) : task_(task) {}

  bool Supports(DType dtype) const override { return dtype != DType::kFloat64; }

  void Setup(const LayerProto& conf, SetupContext& net) override {
    const Shape y{task_.window.images, task_.filters, task_.out_height(), task_.out_width()};
    const bool trains = net.phase() == Phase::kTrain;
    ImageSource(net);
    has_bias_ = conf.convolution_conf().bias_term();
    net.AddParam("weight", ConvolutionGeometry{task_.window, task_.filters}.weight_shape());
    if (has_bias_) net.AddParam("bias", {task_.filters});
    net.AddOutput(y);
    net.AddSaved({trains && task_.selects() ? y : Shape{0}, DType::kUInt8});
    net.AddScratch({{trains ? task_.GradientScratchFloats(net.device()) : 0}, DType::kFloat32});
    net.GradientReads(Reads::kSources);
    task_.tf32x3 = IsFullPrecision(net.dtype()) && !net.allows_tf32();
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    task_.Run(pass.source(0), pass.param(0), has_bias_ ? pass.param(1) : Blob(), pass.output(0),
              pass.buffer(kArgmax));
  }

  void ComputeGradient(const Pass& pass) override {
    task_.RunGradient(pass.source(0), pass.output_grad(0), pass.buffer(kArgmax),
                      pass.buffer(kScratch), pass.param_grad(0),
                      has_bias_ ? pass.param_grad(1) : Blob());
  }

 private:
  enum Buffer { kArgmax, kScratch };

  FirstConvolution task_;
  bool has_bias_ = true;
};

class FirstConvFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    const auto* head = chain.At<ConvolutionLayer>(0);
    if (head == nullptr || head->dimensions() != 2 || head->groups() > 1 ||
        chain.source_is_trainable)
      return {};
    FirstConvolution task{head->window(), head->filters()};
    if (!task.Fits(*chain.device)) return {};
    int count = 1;
    for (FirstConvolution more = task; Absorb(chain, count, more) && more.Fits(*chain.device);
         ++count)
      task = more;
    return {count, std::make_unique<FirstConvLayer>(task)};
  }

 private:
  static bool Absorb(const Chain& chain, int position, FirstConvolution& task) {
    if (const auto* next = chain.At<ActivationLayer>(position)) {
      task.rectifies = true;
      return next->activation().kind == Activation::Kind::kRelu;
    }
    const auto* next = chain.At<PoolingLayer>(position);
    if (next == nullptr || next->dimensions() != 2 || next->task().average ||
        task.pool_height * task.pool_width > 1)
      return false;
    const auto tiles = [](const Slide& s) {
      return s.stride == s.kernel && s.pad == 0 && s.out == s.in / s.kernel;
    };
    const Window& pool = next->task().window;
    task.pool_height = pool.y.kernel;
    task.pool_width = pool.x.kernel;
    return tiles(pool.y) && tiles(pool.x);
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<FirstConvFusion>("fuse_convolution", {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda
