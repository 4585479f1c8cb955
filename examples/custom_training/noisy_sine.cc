// A data reader that makes its data up: x in [-3, 3), and sin(x) as the target, or 10 more than
// that.
#include <cmath>

#include "lamina/plugin.h"
#include "robust.pb.h"

namespace {

class NoisySineReader : public lamina::DataReader {
 public:
  lamina::DataSpec Open(const lamina::LayerProto& conf, lamina::DType) override {
    settings_ = conf.GetExtension(robust::sine);
    const lamina::BlobSpec column{{settings_.rows(), 1}};
    return {column, column};
  }

  lamina::Dataset Read() override {
    const lamina::Random random(settings_.rows());
    const lamina::Blob x({settings_.rows(), 1});
    const lamina::Blob t({settings_.rows(), 1});
    for (int row = 0; row < settings_.rows(); ++row) {
      const bool outlier = random.Fork(0).Uniform(row) < settings_.outliers();
      x.data<float>()[row] = 6 * random.Uniform(row) - 3;
      t.data<float>()[row] = std::sin(x.data<float>()[row]) + (outlier ? 10.0F : 0.0F);
    }
    return {x, t};
  }

 private:
  robust::Sine settings_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<NoisySineReader>("noisy_sine", {.summary = "Made-up points on a sine, with outliers",
                                               .settings = {"store_conf", "[robust.sine]"}});
}
