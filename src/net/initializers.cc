// SINGA's initialisers. With U = value * uniform(low, high), N = value * normal(mean, std), and a
// param stored as [r, c]:
//   kUniform U    kUniformSqrtFanIn U sqrt(3 / c)    kUniformSqrtFanInOut U sqrt(6 / (r + c))
//   kGaussian N   kGaussianSqrtFanIn N / sqrt(c)     kConstant value
// and two that start as kUniform within 1 / sqrt(c), of which some or all is then replaced.
#include <algorithm>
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

// The layers' own default for a weight.
class UsualWeight : public Initializer {
 public:
  void Setup(const InitProto& conf, const Shape& shape) override {
    if (shape.rank() < 2)
      Fail("{} needs a matrix or filters, and the param is {}", InitMethod_Name(conf.type()),
           shape.ToString());
    if (conf.has_low() || conf.has_high() || conf.has_mean() || conf.has_std())
      Warn("in an init of type {}, only value has an effect", InitMethod_Name(conf.type()));
    InitProto uniform;
    uniform.set_value(conf.value() / std::sqrt(static_cast<double>(shape.row_size())));
    uniform_.Setup(uniform, shape);
  }
  void Fill(Random random, std::span<float> values) const override {
    uniform_.Fill(random, values);
  }

 private:
  SingaInitializer<kUniform> uniform_;
};

// Output i copies input i, through a filter's middle tap. Outputs beyond the inputs stay random.
class IdentityWeight : public UsualWeight {
 public:
  void Setup(const InitProto& conf, const Shape& shape) override {
    UsualWeight::Setup(conf, shape);
    shape_ = shape;
    value_ = static_cast<float>(conf.value());
  }

  void Fill(Random random, std::span<float> values) const override {
    UsualWeight::Fill(random, values);
    const int64_t copied = std::min(shape_[0], shape_[1]);
    std::ranges::fill(values.first(copied * shape_.row_size()), 0.0F);
    int64_t middle = 0;
    for (int axis = 2; axis < shape_.rank(); ++axis)
      middle = middle * shape_[axis] + shape_[axis] / 2;
    for (int64_t i = 0; i < copied; ++i)
      values[i * shape_.row_size() + i * shape_.Count(2, shape_.rank()) + middle] = value_;
  }

 private:
  Shape shape_;
  float value_ = 1;
};

template <InitMethod... kMethods>
void AddAll(Registry& registry) {
  (registry.Add<SingaInitializer<kMethods>>(InitMethod_Name(kMethods)), ...);
}

}  // namespace

LAMINA_REGISTER(registry) {
  AddAll<kConstant, kGaussian, kUniform, kGaussianSqrtFanIn, kUniformSqrtFanIn,
         kUniformSqrtFanInOut>(registry);
  registry.Add<IdentityWeight>(InitMethod_Name(kIdentityInit));
  // Training replaces it with what it finds in the data; see train/whitening.h.
  registry.Add<UsualWeight>(InitMethod_Name(kWhiteningInit));
}

}  // namespace lamina
