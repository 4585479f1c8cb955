// SINGA's initialisers. With U = value * uniform(low, high), N = value * normal(mean, std), and a
// param stored as [r, c]:
//   kUniform U    kUniformSqrtFanIn U sqrt(3 / c)    kUniformSqrtFanInOut U sqrt(6 / (r + c))
//   kGaussian N   kGaussianSqrtFanIn N / sqrt(c)     kConstant value
#include <cmath>

#include "base/fail.h"
#include "base/log.h"
#include "base/parallel.h"
#include "lamina/initializer.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

// SINGA 0.3 left the sqrt(6) out of kUniformSqrtFanInOut, so its jobs wrote it in themselves.
bool HoldsRootOfSix(const InitProto& conf) {
  const auto near = [](double x) { return std::abs(std::abs(x) - std::sqrt(6.0)) < 0.01; };
  return near(conf.value()) || (near(conf.low()) && near(conf.high()));
}

double FanFactor(const InitProto& conf, InitMethod method, const Shape& shape) {
  if (method == kConstant || method == kUniform || method == kGaussian) return 1;
  if (shape.rank() < 2) {
    Fail("{} needs a matrix, and the param is {}", InitMethod_Name(method), shape.ToString());
  }
  const auto columns = static_cast<double>(shape.row_size());
  if (method == kGaussianSqrtFanIn) return std::sqrt(1 / columns);
  if (method == kUniformSqrtFanIn) return std::sqrt(3 / columns);
  return std::sqrt((HoldsRootOfSix(conf) ? 1 : 6) / (static_cast<double>(shape[0]) + columns));
}

template <InitMethod kMethod>
class SingaInitializer : public Initializer {
 public:
  void Setup(const InitProto& conf, const Shape& shape) override {
    const bool unread =
        (!kIsGaussian && (conf.has_mean() || conf.has_std())) ||
        ((kIsGaussian || kMethod == kConstant) && (conf.has_low() || conf.has_high()));
    if (unread) {
      Warn("in an init of type {}, only value{} an effect", InitMethod_Name(kMethod),
           kMethod == kConstant ? " has"
           : kIsGaussian        ? ", mean and std have"
                                : ", low and high have");
    }
    const double factor = conf.value() * FanFactor(conf, kMethod, shape);
    if (kMethod == kConstant) {
      offset_ = factor;
    } else if (kIsGaussian) {
      offset_ = factor * conf.mean();
      spread_ = factor * conf.std();
    } else {
      if (conf.low() > conf.high()) Fail("low is {}, above high, {}", conf.low(), conf.high());
      offset_ = factor * conf.low();
      spread_ = factor * (conf.high() - conf.low());
    }
  }

  void Fill(Random random, std::span<float> values) const override {
    ParallelSpans(std::ssize(values), 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const double draw = kIsGaussian ? random.Normal(i) : random.Uniform(i);
        values[i] = static_cast<float>(offset_ + spread_ * draw);
      }
    });
  }

 private:
  static constexpr bool kIsGaussian = kMethod == kGaussian || kMethod == kGaussianSqrtFanIn;

  double offset_ = 0;
  double spread_ = 0;
};

template <InitMethod... kMethods>
void AddAll(Registry& registry) {
  (registry.Add<SingaInitializer<kMethods>>(InitMethod_Name(kMethods)), ...);
}

}  // namespace

LAMINA_REGISTER(registry) {
  AddAll<kConstant, kGaussian, kUniform, kGaussianSqrtFanIn, kUniformSqrtFanIn,
         kUniformSqrtFanInOut>(registry);
}

}  // namespace lamina
