#include "layers/neuron/pooling.h"

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/neuron/windows.h"

namespace lamina {

void PoolingLayer::Setup(const LayerProto& conf, SetupContext& net) {
  const PoolingProto& own = conf.pooling_conf();
  Window window = ImageSource(net);
  ReadWindow(own, window);
  for (Slide* slide : {&window.y, &window.x}) {
    if (own.global()) *slide = {.in = slide->in, .kernel = slide->in};
    if (slide->pad >= slide->kernel)
      Fail("pad is {}, and must be less than the kernel, {}", slide->pad, slide->kernel);
  }
  FitWindow(window, own.ceil_mode());
  task_ = {window, own.pool() == PoolingProto::AVG,
           own.has_count_padding() ? own.count_padding() : conf.type() != kCudnnPool};
  const Shape y{window.images, window.channels, window.y.out, window.x.out};
  net.AddOutput(y);
  Prepare(net, y);
}

void PoolingLayer::Prepare(SetupContext& net, const Shape& output) {
  const bool remembers = !task_.average && net.phase() == Phase::kTrain;
  net.AddSaved({remembers ? output : Shape{0}, DType::kInt32});
  net.GradientReads(Reads::kNothing);
}

void PoolingLayer::ComputeFeature(Phase, const Pass& pass) {
  KernelsOf<ImageKernels>(pass.device())
      .Pool(task_, pass.source(0), pass.output(0), pass.buffer(0));
}

void PoolingLayer::ComputeGradient(const Pass& pass) {
  KernelsOf<ImageKernels>(pass.device())
      .PoolGradient(task_, pass.output_grad(0), pass.buffer(0), pass.source_grad(0));
}

LAMINA_REGISTER(registry) {
  const auto add = AddForEveryDevice<PoolingLayer>;
  add(registry, "kPooling",
      {.summary = "The maximum or the average of each window of an image",
       .settings = {"pooling_conf"}});
  add(registry, "kCudnnPool",
      {.summary = "As kPooling, but an average leaves the padding out; on a GPU, by cuDNN",
       .settings = {"pooling_conf"}});
}

}  // namespace lamina
