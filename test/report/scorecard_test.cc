#include "report/scorecard.h"

#include <cmath>

#include "support/fixtures.h"

namespace lamina::test {
namespace {

// Of 40 rows whose target has a long tail. `skill` of its logarithm is known to the predictions.
RegressionScorecard SkewedScorecard(uint64_t seed, double skill) {
  std::vector<float> predictions;
  std::vector<double> targets;
  for (int row = 0; row < 40; ++row) {
    const double known = Random(seed).Normal(row);
    const double unknown = Random(seed).Fork(1).Normal(row);
    targets.push_back(std::exp(2 * (skill * known + std::sqrt(1 - skill * skill) * unknown)));
    predictions.push_back(
        static_cast<float>(std::exp(skill > 0 ? 2 * skill * known : 1 + 0.1 * known)));
  }
  return ScoreRegression(predictions, targets, std::exp(2));
}

TEST(Scorecards, TellSkillFromLuckOnASkewedTarget) {
  int skilled = 0;
  int lucky = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    skilled += SkewedScorecard(seed, 0.995).beats_chance() ? 1 : 0;
    const RegressionScorecard noise = SkewedScorecard(seed, 0);
    lucky += noise.ranks_rows ? 1 : 0;
  }
  EXPECT_EQ(skilled, 100);
  EXPECT_LE(lucky, 6);
}

// A hundred copies of each row say no more than the rows themselves.
TEST(Scorecards, TakeTheirMarginsFromGroups) {
  constexpr int kGroups = 30;
  const auto margins = [](int copies, bool grouped) {
    std::vector<float> scores, predictions;
    std::vector<int32_t> labels;
    std::vector<double> targets;
    std::vector<int64_t> groups;
    for (int row = 0; row < kGroups * copies; ++row) {
      const int group = row % kGroups;
      const float chance = Random(1).Uniform(group);
      scores.insert(scores.end(), {1 - chance, chance});
      labels.push_back(group % 2);
      predictions.push_back(chance);
      targets.push_back(Random(2).Normal(group));
      if (grouped) groups.push_back(group);
    }
    const ClassScorecard card = ScoreClasses(scores, labels, {"a", "b"}, 0, groups);
    return std::array{card.accuracy.margin, card.auc.value().margin,
                      ScoreRegression(predictions, targets, 0, groups).rmse.margin};
  };
  for (size_t i = 0; i < 3; ++i) {
    const double of_rows = margins(1, false).at(i);
    EXPECT_NEAR(margins(100, true).at(i), of_rows, 0.08 * of_rows) << i;
    EXPECT_LT(margins(100, false).at(i), of_rows / 8) << i;
  }
}

}  // namespace
}  // namespace lamina::test
