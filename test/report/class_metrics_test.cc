// The scores of a classifier, and their calibration.
#include "report/class_metrics.h"

#include <gmock/gmock.h>

#include <cmath>

#include "fit/calibration.h"
#include "lamina/random.h"
#include "report/class_curves.h"

namespace lamina::test {
namespace {

std::vector<float> OfTwoClasses(const std::vector<float>& seconds) {
  std::vector<float> scores;
  for (const float second : seconds) scores.insert(scores.end(), {1 - second, second});
  return scores;
}

// The figures are scikit-learn's.
TEST(ClassMetrics, HaveTheUsualDefinitionsWithTiesAndWeights) {
  const std::vector<float> scores = OfTwoClasses({0.9, 0.7, 0.7, 0.4, 0.2, 0.1});
  const std::vector<int32_t> labels{1, 0, 1, 0, 1, 0};
  const std::vector<double> weights{1, 2, 1, 3, 2, 1};
  const ClassAnswers plain{scores, labels};
  const ClassAnswers weighted{scores, labels, weights};
  EXPECT_NEAR(AreaUnderRoc(plain, 1).value(), 6.5 / 9, 1e-12);
  EXPECT_NEAR(AreaUnderRoc(weighted, 1).value(), 13.0 / 24, 1e-12);
  EXPECT_NEAR(AveragePrecision(plain, 1).value(), (1 + 2.0 / 3 + 0.6) / 3, 1e-12);
  EXPECT_NEAR(AveragePrecision(weighted, 1).value(), (1 + 0.5 + 2 * 4.0 / 9) / 4, 1e-12);
  EXPECT_NEAR(LogLoss(plain), -std::log(0.9 * 0.3 * 0.7 * 0.6 * 0.2 * 0.9) / 6, 1e-6);
  EXPECT_NEAR(ScoreDecisions(weighted, 1, {}).f1, 0.5, 1e-12);
  EXPECT_NEAR(ScoreDecisions(weighted, std::nullopt, {}).f1, (0.5 + 2.0 / 3) / 2, 1e-12);
  EXPECT_NEAR(ScoreDecisions(plain, 1, std::vector{0.15, 0.85}).f1, 0.75, 1e-12);
  EXPECT_THAT(CurvesOf(plain, 1).value().roc, testing::Contains(std::pair(1.0 / 3, 2.0 / 3)));
  EXPECT_FALSE(AreaUnderRoc({scores, std::vector<int32_t>(6)}, 1));
}

TEST(ClassMetrics, ThePositiveClassIsYesUnlessThatIsTheRule) {
  EXPECT_EQ(PositiveClass({"no", "yes"}, std::vector{1, 1, 0}), 1);
  EXPECT_EQ(PositiveClass({"0", "1"}, std::vector{1, 1, 1, 1, 0}), 0);
  EXPECT_EQ(PositiveClass({"bad", "good"}, std::vector{1, 1, 0}), 0);
  EXPECT_FALSE(PositiveClass({"a", "b", "c"}, std::vector{0, 1, 2}));
}

TEST(Calibration, FindsTheTemperatureAndTheThresholdOfOverconfidentLogits) {
  fit::Target target{{}, fit::Metric::kBalancedAccuracy, {0.5, 0.5}};
  target.found.set_kind(CATEGORY);
  fit::TargetAnswers answers{.target = target.found, .positive = 1};
  constexpr int kRows = 40'000;
  double share = 0;
  for (int row = 0; row < kRows; ++row) {
    const double logit = 1.5 * Random(1).Normal(row) - 2.5;
    answers.labels.push_back(Random(2).Uniform(row) < 1 / (1 + std::exp(-logit)) ? 1 : 0);
    answers.values.insert(answers.values.end(), {0, static_cast<float>(3 * logit)});
    share += answers.labels.back() / static_cast<double>(kRows);
  }
  target.class_shares = {1 - share, share};
  const fit::Calibration calibration = fit::Calibrate(target, answers, {});
  EXPECT_NEAR(calibration.temperature, 3, 0.1);
  EXPECT_NEAR(fit::ThresholdOf(calibration.decision_weights, 1), share,
              0.03);  // The optimum in theory.
  const ClassCurves curves = CurvesOf({answers.values, answers.labels}, 1).value();
  EXPECT_GT(curves.calibration.size(), 8);
  for (const auto& [predicted, observed] : curves.calibration)
    EXPECT_NEAR(observed, predicted, 0.1);
}

}  // namespace
}  // namespace lamina::test
