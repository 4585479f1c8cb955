// On a CPU, a small convolution becomes one layer with the ReLU and the pooling that follow it, in
// either order. See backends/cpu/direct_convolution.h.
#include "backends/cpu/direct_convolution.h"

#include <algorithm>

#include "backends/cpu/gemm.h"
#include "base/align.h"
#include "lamina/job.pb.h"
#include "layers/fusion.h"
#include "layers/neuron/activation.h"
#include "layers/neuron/convolution.h"
#include "layers/neuron/pooling.h"
#include "layers/neuron/windows.h"
#include "ops/plain/loop.h"

namespace lamina {
namespace {

class DirectConvLayer : public NeuronLayer {
 public:
  explicit DirectConvLayer(const cpu::DirectConvolution& task) : task_(task) {}

  void Setup(const LayerProto& conf, SetupContext& net) override {
    const Window& in = task_.window;
    const Window& out = task_.pooling ? task_.pooling->window : in;
    const Shape y{in.images, task_.filters, out.y.out, out.x.out};
    const bool trains = net.phase() == Phase::kTrain;
    ImageSource(net);
    has_bias_ = conf.convolution_conf().bias_term();
    net.AddParam("weight", {task_.filters, in.channels, in.y.kernel, in.x.kernel}, {});
    if (has_bias_) net.AddParam("bias", {task_.filters}, {});
    net.AddOutput(y);
    net.AddScratch({{task_.ScratchFloats(trains)}, DType::kFloat32});
    net.AddSaved(
        {trains && task_.pooling && !task_.pooling->average ? y : Shape{0}, DType::kInt32});
    net.GradientReads(task_.rectifies ? Reads::kSourcesAndOutputs : Reads::kSources);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    cpu::DirectOperands operands = OperandsOf(pass);
    if (has_bias_) operands.bias = pass.param(1).data<float>();
    operands.y = pass.output(0).data<float>();
    cpu::Convolve(task_, operands);
  }

  void ComputeGradient(const Pass& pass) override {
    cpu::DirectOperands operands = OperandsOf(pass);
    if (task_.rectifies) operands.y = pass.output(0).data<float>();
    operands.dy = pass.output_grad(0).data<float>();
    if (pass.wants_source_grad(0)) operands.dx = pass.source_grad(0).data<float>();
    if (pass.wants_param_grad(0)) operands.weight_grad = pass.param_grad(0).data<float>();
    if (has_bias_ && pass.wants_param_grad(1))
      operands.bias_grad = pass.param_grad(1).data<float>();
    cpu::ConvolveGradient(task_, operands);
  }

 private:
  static cpu::DirectOperands OperandsOf(const Pass& pass) {
    return {.x = pass.source(0).data<float>(),
            .weight = pass.param(0).data<float>(),
            .argmax = DataOrNull<int32_t>(pass.buffer(1)),
            .scratch = pass.buffer(0).data<float>()};
  }

  cpu::DirectConvolution task_;
  bool has_bias_ = true;
};

// The filters, one input image and its output must fit in a core's cache. The work is split among
// threads by whole images, so a batch of a few large images is left to a library.
bool IsSmall(const cpu::DirectConvolution& task) {
  constexpr double kMostFloats = 1 << 17;
  constexpr double kMostWorkForOneThread = 1 << 22;
  const Window& w = task.window;
  const auto times = [](auto... factors) { return (static_cast<double>(factors) * ...); };
  const int64_t filters = RoundUp(task.filters, 16);
  const double frame = times(w.y.in + 2 * w.y.pad, w.x.in + 2 * w.x.pad, w.channels);
  return std::max(times(task.patch(), filters), frame + times(w.out_pixels(), filters)) <=
             kMostFloats &&
         (w.images >= Threads() ||
          times(w.out_pixels(), task.patch(), filters) <= kMostWorkForOneThread);
}

// With several workers for each thread, a fast thread can take work over from a slow one. But each
// worker has partial sums, which must be added up.
int64_t WorkersFor(int64_t images) {
  constexpr int64_t kLeastImages = 8;
  const int64_t threads = Threads();
  return std::min(images, threads * std::clamp<int64_t>(images / threads / kLeastImages, 1,
                                                        threads > 1 ? 4 : 1));
}

class DirectConvFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    const auto* head = chain.At<ConvolutionLayer>(0);
    if (head == nullptr || head->dimensions() != 2 || chain.dtype != DType::kFloat32 ||
        !cpu::HasMicrokernel())
      return {};
    const Window& w = head->window();
    cpu::DirectConvolution task{
        .window = w, .filters = head->filters(), .workers = WorkersFor(w.images)};
    if (head->groups() > 1 || w.y.dilation > 1 || w.x.dilation > 1 || !IsSmall(task)) return {};
    int count = 1;
    while (Absorb(chain, count, task)) ++count;
    return {count, std::make_unique<DirectConvLayer>(task)};
  }

 private:
  // Average pooling does not commute with a ReLU, so a task includes only one of the two.
  static bool Absorb(const Chain& chain, int position, cpu::DirectConvolution& task) {
    if (const auto* next = chain.At<ActivationLayer>(position)) {
      if (next->activation().kind != Activation::Kind::kRelu ||
          (task.pooling && task.pooling->average))
        return false;
      return task.rectifies = true;
    }
    const auto* next = chain.At<PoolingLayer>(position);
    if (next == nullptr || next->dimensions() != 2 || task.pooling ||
        (task.rectifies && next->task().average))
      return false;
    task.pooling = next->task();
    return true;
  }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<DirectConvFusion>("fuse_convolution"); }

}  // namespace lamina
