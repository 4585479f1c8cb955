#include "sweep/space.h"

#include <set>

#include "support/fixtures.h"
#include "sweep/ranking.h"

namespace lamina::test {
namespace {

using sweep::Variable;

TEST(SweepSpace, SplitsValuesAtTheCommasOutsideBrackets) {
  EXPECT_THAT(Variable::Parse("a.b=1, 2,").values, ElementsAre("1", "2", ""));
  EXPECT_THAT(Variable::Parse("shape=[3,8,8],[192]").values, ElementsAre("3,8,8", "192"));
  EXPECT_THAT(Variable::Parse("f=max(x, 0),[a = x; min(a, 1)]").values,
              ElementsAre("max(x, 0)", "a = x; min(a, 1)"));
  EXPECT_THAT(Variable::Parse("path=../x.npy").values, ElementsAre("../x.npy"));
}

TEST(SweepSpace, NamesTheMistakeInAVariable) {
  for (const auto& [text, cause] :
       std::vector<std::pair<std::string, std::string>>{{"epochs", "a path and its values"},
                                                        {"a=1,2,1", "\"1\" twice"},
                                                        {"a=[1,2", "brackets"},
                                                        {"a=2..1", "lower end"},
                                                        {"a=log:0..1", "above 0"},
                                                        {"a=log:3", "needs a range"},
                                                        {"a=1..2,5", "one of several"}})
    EXPECT_THAT(ErrorOf([&, &text = text] { Variable::Parse(text); }),
                Mentions("--vary " + text, cause));
  EXPECT_THAT(ErrorOf([] { sweep::Grid({Variable::Parse("a=1..2")}); }), HasSubstr("--trials"));
}

TEST(SweepSpace, AGridHasEveryCombination) {
  EXPECT_EQ(sweep::Grid({Variable::Parse("a=1,2"), Variable::Parse("b=x,y")}),
            (std::vector<sweep::Settings>{{"1", "x"}, {"1", "y"}, {"2", "x"}, {"2", "y"}}));
  EXPECT_EQ(sweep::Grid({}).size(), 1);
}

TEST(SweepSpace, SamplesCoverTheirRangesEvenly) {
  const std::vector variables{Variable::Parse("rate=log:1e-4..1e-2"), Variable::Parse("width=1..4"),
                              Variable::Parse("share=0.9990..0.9999")};
  const auto sample = sweep::Sample(variables, 2000, Random(1));
  ASSERT_EQ(sample.size(), 2000);
  int slow = 0;
  std::map<std::string, int> widths;
  std::set<double> shares;
  for (const sweep::Settings& settings : sample) {
    EXPECT_THAT(std::stod(settings[0]), testing::AllOf(testing::Ge(1e-4), testing::Le(1e-2)));
    slow += std::stod(settings[0]) < 1e-3 ? 1 : 0;
    ++widths[settings[1]];
    shares.insert(std::stod(settings[2]));
  }
  EXPECT_NEAR(slow, 1000, 80);
  ASSERT_EQ(widths.size(), 4);
  for (const auto& [width, count] : widths) EXPECT_NEAR(count, 500, 70) << width;
  EXPECT_GT(shares.size(), 1000);
  EXPECT_EQ(sweep::Sample(variables, 5, Random(1)),
            std::vector(sample.begin(), sample.begin() + 5));
  EXPECT_EQ(sweep::Sample({Variable::Parse("a=1..3")}, 10, Random(1)).size(), 3);
}

TEST(SweepSpace, HalvingHasAsManyRoundsAsItsSettingsAllow) {
  EXPECT_THAT(sweep::RoundsFor(27, 1), ElementsAre(1));
  EXPECT_THAT(sweep::RoundsFor(2, 3), ElementsAre(1));
  EXPECT_THAT(sweep::RoundsFor(10, 3), ElementsAre(9, 3, 1));
  EXPECT_THAT(sweep::RoundsFor(1000, 2), ElementsAre(8, 4, 2, 1));
}

}  // namespace
}  // namespace lamina::test
