// y = scale * a square crop of each image. In training the crop is at a random position, and may be
// mirrored.
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "layers/device_constant.h"
#include "ops/gather.h"

namespace lamina {
namespace {

class ImagePreprocessLayer : public FullPrecision<NeuronLayer>, public Exportable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(1);
    const Shape& x = FeatureShape(net, 0);
    if (x.rank() != 3 && x.rank() != 4)
      Fail("it needs images, as [batch, channels, height, width]");
    const RGBImageProto& own = conf.rgbimage_conf();
    if (own.cropsize() > std::min(x[-2], x[-1]))
      Fail("cropsize is {}, and the images are only {}x{}", own.cropsize(), x[-2], x[-1]);
    std::vector<int64_t> dims = x.dims();
    if (own.cropsize() > 0) std::fill(dims.end() - 2, dims.end(), own.cropsize());
    const Shape y(dims);
    task_ = {{.random = net.random()},
             x.rank() == 4 ? x[1] : 1,
             x[-2],
             x[-1],
             y[-2],
             y[-1],
             net.phase() == Phase::kTrain,
             0,
             own.mirror()};
    std::vector<double> scaling;
    for (int64_t c = 0; c < task_.channels; ++c) scaling.insert(scaling.end(), {0, own.scale()});
    scaling_ = DeviceConstant(scaling);
    net.AddOutput(y);
    net.AddSaved({{x[0], sizeof(ImageGatherTask::Draw)}, DType::kUInt8});
    net.GradientReads(Reads::kNothing);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    task_.scaling = scaling_.On(pass.device());
    RunOp(CutImagesOp{task_, pass.step(), pass.source(0), pass.buffer(0), pass.output(0)});
  }

  void ComputeGradient(const Pass& pass) override {
    RunOp(CutImagesGradientOp{task_, pass.output_grad(0), pass.buffer(0), pass.source_grad(0)});
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    return {graph.Op("Mul", {ExportCrop(graph, layer.sources[0], layer.in(), layer.out()),
                             graph.Float(layer.conf.rgbimage_conf().scale())})};
  }

 private:
  ImageGatherTask task_;
  DeviceConstant scaling_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<ImagePreprocessLayer>(
      registry, "kImagePreprocess",
      {.summary = "Crops, mirrors and scales images", .settings = {"rgbimage_conf"}});
}

}  // namespace lamina
