// One of each thing that the examples do not have.
#include <numeric>
#include <stdexcept>

#include "lamina/job.pb.h"
#include "lamina/plugin.h"

namespace lamina {
namespace {

// Two sources and two outputs: w a b, and a - b. It saves a b. Its name says how it misbehaves.
class PairLayer : public NeuronLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    name_ = conf.name();
    if (name_ == "throws_early") throw std::out_of_range("no such luck");
    net.ExpectSources(2);
    net.AddOutput(net.source(0).shape);
    net.AddOutput(net.source(0).shape);
    net.AddParam("weight", {1});
    net.AddSaved(net.source(0));
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    if (name_ == "throws_late" && pass.step()->step == 3) throw std::runtime_error("out of cheese");
    for (int64_t i = 0; i < pass.source(0).size(); ++i) {
      At(pass.buffer(0), i) = At(pass.source(0), i) * At(pass.source(1), i);
      At(pass.output(0), i) = At(pass.param(0), 0) * At(pass.buffer(0), i);
      At(pass.output(1), i) = At(pass.source(0), i) - At(pass.source(1), i);
    }
  }

  void ComputeGradient(const Pass& pass) override {
    pass.param_grad(0).Zero();
    for (int64_t i = 0; i < pass.source(0).size(); ++i) {
      const float product = At(pass.output_grad(0), i) * At(pass.param(0), 0);
      const float difference = At(pass.output_grad(1), i);
      At(pass.source_grad(0), i) = product * At(pass.source(1), i) + difference;
      At(pass.source_grad(1), i) =
          product * At(pass.source(0), i) + (name_ == "wrong_sign" ? difference : -difference);
      At(pass.param_grad(0), 0) += At(pass.output_grad(0), i) * At(pass.buffer(0), i);
    }
  }

 private:
  static float& At(const Blob& blob, int64_t i) { return blob.data<float>()[i]; }

  std::string name_;
};

class Countdown : public Schedule {
 public:
  void Setup(const LearningRateProto&, int64_t total_steps) override { total_ = total_steps; }
  double Rate(int64_t step) const override { return static_cast<double>(total_ - step) / 1024; }

 private:
  int64_t total_ = 0;
};

class Counting : public Initializer {
 public:
  void Setup(const InitProto&, const Shape&) override {}
  void Fill(Random, std::span<float> values) const override {
    std::iota(values.begin(), values.end(), 0.0F);
  }
};

// SINGA's SGD with momentum again, to compare with the built-in one.
class Momentum : public Updater {
 public:
  int Setup(const UpdaterProto& conf) override {
    momentum_ = conf.momentum();
    return 3;
  }
  void Update(const ParamUpdate& param) override {
    float* w = param.value.data<float>();
    float* h = param.histories[2].data<float>();
    for (int64_t i = 0; i < param.value.size(); ++i) {
      const double g = param.grad.data<float>()[i] + param.weight_decay * w[i];
      w[i] += h[i] = static_cast<float>(momentum_ * h[i] - param.learning_rate * g);
    }
  }

 private:
  double momentum_ = 0;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<PairLayer>("pair");
  registry.Add<Countdown>("countdown");
  registry.Add<Counting>("counting");
  registry.Add<Momentum>("momentum");
}

}  // namespace lamina
