// Cross-validation, of arrays and of tables.
#include <fmt/format.h>

#include <numeric>
#include <set>

#include "data/hold_out.h"
#include "table/table_fixture.h"

namespace lamina::test {
namespace {

class Folds : public Tables {
 protected:
  // 43 rows in time order, in groups of up to 5, of which each seventh has the rare class.
  static std::vector<int64_t> RowsOfFold(Phase phase, const std::string& split, int fold) {
    const std::string settings =
        fmt::format("target: 'y' split {{ validation: 0.25 folds: 4 fold: {} {} }}", fold, split);
    const auto data = Load(Lines("t,g,x,y", 43,
                                 [](int row) {
                                   return fmt::format("{},g{},{},{}", row, row / 5, row % 3,
                                                      row % 7 == 0 ? "rare" : "usual");
                                 }),
                           settings);
    return RowsFor(phase, *data, Settings(settings).split());
  }
};

TEST_F(Folds, HoldEachRowOutOnceAndShareOutEachClass) {
  std::vector<int64_t> classes(103);
  for (size_t row = 0; row < classes.size(); row += 10) classes[row] = 1;
  std::vector<int> times(classes.size());
  for (int fold = 0; fold < 5; ++fold) {
    const std::vector<int64_t> rows = RowsMarked(PickFold(103, classes, 5, fold, Random(3)), true);
    EXPECT_EQ(rows.size(), RowsInFold(103, 5, fold));
    EXPECT_THAT(std::ranges::count_if(rows, [&](int64_t row) { return classes[row] == 1; }),
                testing::AnyOf(2, 3));
    for (const int64_t row : rows) ++times[row];
  }
  EXPECT_THAT(times, testing::Each(1));
}

TEST_F(Folds, OfATableAreStratifiedOrKeepGroupsWhole) {
  for (const std::string split : {"", "by_group: 'g'"}) {
    std::vector<int> times(43);
    for (int fold = 0; fold < 4; ++fold) {
      const std::vector<int64_t> held = RowsOfFold(Phase::kVal, split, fold);
      const std::vector<int64_t> trained = RowsOfFold(Phase::kTrain, split, fold);
      EXPECT_EQ(held.size() + trained.size(), 43);
      std::set<int64_t> groups;
      for (const int64_t row : held) {
        ++times[row];
        groups.insert(row / 5);
      }
      if (split.empty()) {
        EXPECT_THAT(std::ranges::count_if(held, [](int64_t row) { return row % 7 == 0; }),
                    testing::AnyOf(1, 2));
      } else {
        for (const int64_t row : trained) EXPECT_FALSE(groups.contains(row / 5));
      }
    }
    EXPECT_THAT(times, testing::Each(1)) << split;
  }
}

TEST_F(Folds, ByTimeTrainOnlyOnThePast) {
  int64_t end = 9;
  for (int fold = 0; fold < 4; ++fold) {
    const std::vector<int64_t> trained = RowsOfFold(Phase::kTrain, "by_time: 't'", fold);
    const std::vector<int64_t> held = RowsOfFold(Phase::kVal, "by_time: 't'", fold);
    EXPECT_EQ(trained.back() + 1, trained.size());
    EXPECT_EQ(held.front(), trained.size());
    EXPECT_NEAR(held.front(), end, 1);
    EXPECT_NEAR(held.size(), 43.0 / 5, 1);
    end = held.back() + 1;
  }
  EXPECT_EQ(end, 43);
}

TEST_F(Folds, AreTheSameForStreamedData) {
  const auto weights = [](const std::string& more) {
    return WeightsOf(
        Train(ToyJob({"validation_folds=3", "validation_fold=2", more}), {.device = "cpu"}).model);
  };
  const NamedBlobs resident = weights("layer.data.store_conf.stream=false");
  EXPECT_TRUE(Near(weights("layer.data.store_conf.stream=true"), resident, 0));
  EXPECT_FALSE(Near(weights("validation_fold=1"), resident, 1e-3));
  EXPECT_THAT(ErrorOf([&] { weights("validation_fold=3"); }), HasSubstr("below validation_folds"));
  EXPECT_THAT(ErrorOf([&] { weights("validation_folds=51"); }), HasSubstr("50 rows"));
}

}  // namespace
}  // namespace lamina::test
