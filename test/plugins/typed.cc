// Layers that show the type in which their sources come.
#include "lamina/plugin.h"

namespace lamina {
namespace {

// Zeroes each row of its first source from the place on that its second, a length, gives.
class CutOffLayer : public NeuronLayer {
 public:
  void Setup(const LayerProto&, SetupContext& net) override {
    net.ExpectSources(2);
    net.ExpectIntegers(1);
    net.AddOutput(net.source(0).shape);
  }
  void ComputeFeature(Phase, const Pass& pass) override {
    Cut(pass.source(0), pass.source(1), pass.output(0));
  }
  void ComputeGradient(const Pass& pass) override {
    Cut(pass.output_grad(0), pass.source(1), pass.source_grad(0));
  }

 private:
  static void Cut(const Blob& from, const Blob& lengths, const Blob& to) {
    const int64_t width = from.shape().row_size();
    for (int64_t i = 0; i < from.size(); ++i)
      to.data<float>()[i] =
          i % width < lengths.data<int32_t>()[i / width] ? from.data<float>()[i] : 0;
  }
};

// Written as before there were integer sources: it takes floats, and writes every gradient.
class TimesWeightLayer : public NeuronLayer {
 public:
  void Setup(const LayerProto&, SetupContext& net) override {
    net.AddOutput(net.source(0).shape);
    net.AddParam("weight", {1});
  }
  void ComputeFeature(Phase, const Pass& pass) override {
    for (int64_t i = 0; i < pass.source(0).size(); ++i)
      pass.output(0).data<float>()[i] =
          pass.param(0).data<float>()[0] * pass.source(0).data<float>()[i];
  }
  void ComputeGradient(const Pass& pass) override {
    pass.param_grad(0).Zero();
    for (int64_t i = 0; i < pass.source(0).size(); ++i) {
      const float dy = pass.output_grad(0).data<float>()[i];
      pass.source_grad(0).data<float>()[i] = dy * pass.param(0).data<float>()[0];
      pass.param_grad(0).data<float>()[0] += dy * pass.source(0).data<float>()[i];
    }
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CutOffLayer>("cut_off");
  registry.Add<TimesWeightLayer>("times_weight");
}

}  // namespace lamina
