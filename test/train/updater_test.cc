// The updaters, schedules and initialisers against their formulas.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "optim/learning_rate.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

struct State {
  double w = 0.5;
  double h = 0;
  double u = 0;
};
using Rule = std::function<void(State&, double g, double rate, int t)>;

class Updaters : public DeviceTest {
 protected:
  // Trains y = w . x on one row, where x is all 0.02 and the target 3. All weights stay equal, and
  // there are more of them than one chunk holds.
  void ExpectFollows(const std::string& updater, const Rule& rule,
                     const std::string& param = "") const {
    constexpr int kWidth = 1030;
    constexpr int kSteps = 6;
    const Job job = Job::FromText("train_steps: 6 precision: kFP64 updater { " + updater + R"(
        learning_rate { type: kExponential base_lr: 0.1 exponential_conf { change_freq: 2 } } }
      neuralnet {
        layer { name: "data" type: kArrayInput include: kTrain store_conf { batchsize: 1 } }
        layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 1 bias_term: false }
                param { init { type: kConstant value: 0.5 } )" +
                                  param + R"( } }
        layer { name: "loss" type: kMSELoss } })");
    const Dataset data{Blob::From({1, kWidth}, std::vector<double>(kWidth, 0.02)),
                       Blob::From<double>({1}, {3})};
    State state;
    for (int step = 0; step < kSteps; ++step) {
      rule(state, 2 * (kWidth * 0.02 * state.w - 3) * 0.02, 0.1 / std::pow(2, step / 2.0),
           step + 1);
    }
    const TrainResult result = Train(job, {.device = GetParam(), .data = {{Phase::kTrain, data}}});
    EXPECT_TRUE(Near(WeightsOf(result.model).at("fc.weight"),
                     Blob::From({1, kWidth}, std::vector<double>(kWidth, state.w)), 1e-10))
        << updater;
  }
};
LAMINA_ON_EACH_DEVICE(Updaters);

TEST_P(Updaters, FollowSingasRules) {
  ExpectFollows("type: kSGD momentum: 0.8",
                [](State& s, double g, double rate, int) { s.w += s.h = 0.8 * s.h - rate * g; });
  ExpectFollows("type: kNesterov momentum: 0.8", [](State& s, double g, double rate, int) {
    const double next = 0.8 * s.h + rate * g;
    s.w -= 1.8 * next - 0.8 * s.h;
    s.h = next;
  });
  ExpectFollows("type: kAdaGrad delta: 0.01", [](State& s, double g, double rate, int) {
    s.h += g * g;
    s.w -= rate * g / std::sqrt(s.h + 0.01);
  });
  ExpectFollows("type: kRMSProp rmsprop_conf { rho: 0.7 }",
                [](State& s, double g, double rate, int) {
                  s.h = 0.7 * s.h + 0.3 * g * g;
                  s.w -= rate * g / std::sqrt(s.h + 1e-8);
                });
  ExpectFollows("type: kAdaDelta delta: 0.001", [](State& s, double g, double rate, int) {
    s.h = 0.9 * s.h + 0.1 * g * g;
    const double d = g * std::sqrt(s.u + 0.001) / std::sqrt(s.h + 0.001);
    s.u = 0.9 * s.u + 0.1 * d * d;
    s.w -= rate * d;
  });
  ExpectFollows("type: kAdamMax adammax_conf { beta1: 0.5 beta2: 0.6 }",
                [](State& s, double g, double rate, int t) {
                  s.h = 0.5 * s.h + 0.5 * g;
                  s.u = std::max(0.6 * s.u, std::abs(g) + 1e-8);
                  s.w -= rate / (1 - std::pow(0.5, t)) * s.h / s.u;
                });
}

TEST_P(Updaters, ClampThenDecayThenScale) {
  ExpectFollows(
      "type: kSGD clip_low: -0.25 clip_high: 0.25 weight_decay: 0.1",
      [](State& s, double g, double rate, int) {
        s.w -= 0.5 * rate * (std::clamp(g, -0.25, 0.25) + 0.1 * 3 * s.w);
      },
      "lr_scale: 0.5 wd_scale: 3");
  ExpectFollows("type: kSGD clip_norm: 7", [](State& s, double g, double rate, int) {
    s.w -= rate * g * std::min(1.0, 7 / (std::abs(g) * std::sqrt(1030.0) + 1e-6));
  });
}

double RateAt(const std::string& settings, int64_t step) {
  return LearningRate(Job::FromText("updater { learning_rate { base_lr: 2 " + settings + " } }"),
                      110)
      .At(step);
}

TEST(Schedules, FollowTheirFormulas) {
  EXPECT_EQ(RateAt("", 50), 2);
  EXPECT_EQ(RateAt("type: kStep step_conf { gamma: 0.5 change_freq: 10 }", 29), 0.5);
  EXPECT_DOUBLE_EQ(RateAt("type: kExponential exponential_conf { change_freq: 10 }", 5),
                   std::sqrt(2));
  const std::string linear = "type: kLinear linear_conf { change_freq: 10 final_lr: 1 }";
  EXPECT_DOUBLE_EQ(RateAt(linear, 4), 1.6);
  EXPECT_EQ(RateAt(linear, 100), 1);
  EXPECT_DOUBLE_EQ(RateAt("type: kInverse inverse_conf { gamma: 0.5 pow: 2 }", 2), 0.5);
  EXPECT_DOUBLE_EQ(RateAt("type: kInverseT inverset_conf { final_lr: 10 }", 30), 0.5);
  const std::string table = "type: kFixedStep fixedstep_conf { step: [5, 10] step_lr: [0.3, 0.1] }";
  EXPECT_EQ(RateAt(table, 0), 0.3);
  EXPECT_EQ(RateAt(table, 9), 0.3);
  EXPECT_EQ(RateAt(table, 10), 0.1);
  const std::string cosine = "type: kCosine warmup_steps: 10";
  EXPECT_DOUBLE_EQ(RateAt(cosine, 0), 0.2);
  EXPECT_DOUBLE_EQ(RateAt(cosine, 9), 2);
  EXPECT_DOUBLE_EQ(RateAt(cosine, 10), 2);
  EXPECT_DOUBLE_EQ(RateAt(cosine, 60), 1);
}

TEST(Schedules, RefuseMissingOrUnevenSettings) {
  EXPECT_THAT(ErrorOf([] { RateAt("type: kStep", 0); }), HasSubstr("needs step_conf"));
  EXPECT_THAT(ErrorOf([] { RateAt("type: kFixedStep fixedstep_conf { step: 1 }", 0); }),
              HasSubstr("pairs"));
}

class Initializers : public FolderTest {
 protected:
  // Of a weight of [5000, 6].
  static void ExpectMoments(const std::string& init, double mean, double deviation) {
    const Job job = ToyJob({"train_steps=0"}, R"(layer { name: "fc" type: kInnerProduct
        innerproduct_conf { num_output: 5000 } param { )" +
                                                  init + " } }");
    const auto w =
        WeightsOf(Train(job, {.device = "cpu"}).model).at("fc.weight").ToVector<double>();
    const double average = std::accumulate(w.begin(), w.end(), 0.0) / 30000;
    const double squares = std::inner_product(w.begin(), w.end(), w.begin(), 0.0) / 30000;
    EXPECT_NEAR(average, mean, 0.03 * deviation) << init;
    EXPECT_NEAR(std::sqrt(squares - average * average), deviation, 0.02 * deviation) << init;
  }
};

TEST_F(Initializers, HaveTheirMeansAndSpreads) {
  const double uniform = 1 / std::sqrt(3.0);
  ExpectMoments("", 0, uniform / std::sqrt(6));
  ExpectMoments("init { type: kConstant }", 1, 0);
  ExpectMoments("init { type: kGaussian value: 2 mean: 1 std: 3 }", 2, 6);
  ExpectMoments("init { type: kUniform low: 1 high: 5 }", 3, 2 * uniform);
  ExpectMoments("init { type: kGaussianSqrtFanIn }", 0, 1 / std::sqrt(6));
  ExpectMoments("init { type: kUniformSqrtFanIn }", 0, 1 / std::sqrt(6));
  ExpectMoments("init { type: kUniformSqrtFanInOut }", 0, uniform * std::sqrt(6.0 / 5006));
  ExpectMoments("init { type: kUniformSqrtFanInOut value: 2.449 }", 0,
                uniform * std::sqrt(6.0 / 5006));
}

}  // namespace
}  // namespace lamina::test
