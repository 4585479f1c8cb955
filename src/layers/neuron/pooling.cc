#include "layers/neuron/pooling.h"

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/neuron/windows.h"

namespace lamina {

void PoolingLayer::Setup(const LayerProto& conf, SetupContext& net) {
  const PoolingProto& own = conf.pooling_conf();
  dimensions_ = own.dimensions();
  Window window = ImageSource(net, dimensions_);
  ReadWindow(own, window);
  for (Slide* slide : {&window.y, &window.x}) {
    if (own.global()) *slide = {.in = slide->in, .kernel = slide->in};
    if (slide->pad >= slide->kernel)
      Fail("pad is {}, and must be less than the kernel, {}", slide->pad, slide->kernel);
  }
  FitWindow(window, own.ceil_mode());
  task_ = {window, own.pool() == PoolingProto::AVG,
           own.has_count_padding() ? own.count_padding() : conf.type() != kCudnnPool};
  const Shape y =
      InDimensions(dimensions_, {window.images, window.channels, window.y.out, window.x.out});
  net.AddOutput(y);
  Prepare(net, y);
}

void PoolingLayer::Prepare(SetupContext& net, const Shape& output) {
  const bool remembers = !task_.average && net.phase() == Phase::kTrain;
  const bool on_gpu = net.device().kind() == DeviceKind::kGpu;
  may_add_ = on_gpu;
  net.AddSaved({remembers ? output : Shape{0},
                on_gpu && task_.window.taps() <= UINT8_MAX + 1 ? DType::kUInt8 : DType::kInt32});
  net.GradientReads(Reads::kNothing);
}

void PoolingLayer::ComputeFeature(Phase, const Pass& pass) {
  RunOp(PoolingOp{task_, pass.source(0), pass.output(0), pass.buffer(0)});
}

void PoolingLayer::ComputeGradient(const Pass& pass) {
  RunOp(PoolingGradientOp{task_, pass.output_grad(0), pass.buffer(0), pass.source_grad(0),
                          adds_ ? EarlierGradient(pass) : NoBlob()});
}

// Runtimes disagree on ceil_mode, so a last window that reaches past the padding is exported with
// extra padding.
Exportable::Values PoolingLayer::Export(GraphBuilder& graph, const Context& layer) const {
  const bool average = task_.average;
  const Value images = ExportWithChannels(graph, layer, dimensions_);
  if (layer.conf.pooling_conf().global())
    return {graph.Op(average ? "GlobalAveragePool" : "GlobalMaxPool", {images})};
  const Slide& y = task_.window.y;
  const Slide& x = task_.window.x;
  const auto end_pad = [](const Slide& slide) {
    return std::max<int64_t>(slide.Pixel(slide.out - 1, slide.kernel) - slide.in, 0);
  };
  Value pooled = graph.Op(average ? "AveragePool" : "MaxPool", {images},
                          {{"kernel_shape", ForAxes(dimensions_, y.kernel, x.kernel)},
                           {"strides", ForAxes(dimensions_, y.stride, x.stride)},
                           {"pads", dimensions_ == 2 ? Ints{y.pad, x.pad, end_pad(y), end_pad(x)}
                                                     : Ints{x.pad, end_pad(x)}}});
  if (!average || !task_.count_padding || y.pad + x.pad == 0) return {pooled};
  std::vector<float> fractions;
  for (int64_t row = 0; row < y.out; ++row) {
    for (int64_t column = 0; column < x.out; ++column) {
      fractions.push_back(static_cast<float>(y.Counted(row, false) * x.Counted(column, false)) /
                          static_cast<float>(y.Counted(row, true) * x.Counted(column, true)));
    }
  }
  return {graph.Op("Mul", {pooled, graph.Constant(Blob::From({y.out, x.out}, fractions))})};
}

LAMINA_REGISTER(registry) {
  AddForEveryDevice<PoolingLayer>(
      registry, "kPooling",
      {.summary = "The maximum or the average of each window of an image",
       .settings = {"pooling_conf"}});
  AddCudnnType<PoolingLayer>(
      registry, "kCudnnPool",
      {.summary = "As kPooling, but an average leaves the padding out; on a GPU, by cuDNN",
       .settings = {"pooling_conf"}});
}

}  // namespace lamina
