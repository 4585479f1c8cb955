// The features and the labels that a table's rows become.
#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "data/feed.h"
#include "table/encoder.h"
#include "table/table_fixture.h"

namespace lamina::test {
namespace {

using testing::FloatNear;
using testing::Pointwise;

class TableEncodings : public Tables {
 protected:
  // As the train net gets them.
  static Dataset TrainingRows(const std::string& bytes, const std::string& settings) {
    WriteBytes("t.csv", bytes);
    const auto reader = Registry::Global().Create<DataReader>("kTableInput");
    reader->Open(InputLayer(settings), DType::kFloat32);
    return reader->Read();
  }
  static LayerProto InputLayer(const std::string& settings) {
    LayerProto layer;
    layer.set_name("data");
    layer.set_type(kTableInput);
    layer.mutable_store_conf()->set_path("t.csv");
    *layer.mutable_table_conf() = Settings(settings);
    return layer;
  }

  // As a model encodes the first row of a new table.
  static std::vector<float> Features(const TableProto& trained, const std::string& bytes) {
    const auto data = LoadFor(trained, bytes);
    const TableEncoder encoder(trained.found(), data->features);
    std::vector<float> features(encoder.width());
    encoder.Encode(0, features.data());
    return features;
  }

  static double Correlation(const std::vector<float>& a, const std::vector<float>& b) {
    const auto centred = [](std::vector<float> values) {
      const float mean =
          std::reduce(values.begin(), values.end()) / static_cast<float>(values.size());
      for (float& value : values) value -= mean;
      return values;
    };
    const auto dot = [&](const std::vector<float>& x, const std::vector<float>& y) {
      return std::inner_product(x.begin(), x.end(), centred(y).begin(), 0.0);
    };
    return dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
  }
  static std::vector<float> ColumnOf(const Blob& rows, int64_t column) {
    std::vector<float> values;
    for (int64_t row = 0; row < rows.shape()[0]; ++row)
      values.push_back(rows.Rows(row, 1).span<float>()[column]);
    return values;
  }
};

TEST_F(TableEncodings, RanksIgnoreTheTailsAndBinsAreCentred) {
  const TableProto trained =
      Trained("x,y\n1,a\n10,b\n100,a\n1000,b\n1000000,a\n,b\n", "target: 'y' ranks: true bins: 4");
  const auto without_z = [&](const std::string& cell) {
    const std::vector<float> all = Features(trained, "x,y\n" + cell + ",a\n");
    return std::vector(all.begin() + 1, all.end());
  };
  // The rank, four bins, and the mark of a missing value.
  EXPECT_THAT(without_z("55"), Pointwise(FloatNear(1e-6), {3.46 * (0.375 - 0.5), 0.125, -0.125,
                                                           -0.375, -0.125, 0.0}));
  EXPECT_THAT(without_z("1e9"),
              Pointwise(FloatNear(1e-6), {1.73, 0.125, 0.375, 0.625, 0.875, 0.0}));
  EXPECT_THAT(without_z(""), Pointwise(FloatNear(1e-6), {0.0, 0.125, 0.375, -0.375, -0.125, 3.0}));
}

TEST_F(TableEncodings, ACommonValueAmongManyGetsItsOwnFeature) {
  const TableProto trained = Trained(
      Lines("x,even,y", 200,
            [](int row) {
              return fmt::format("{},{},{}", row % 4 == 0 ? 0.1 : row - 100.5, row % 40, row % 2);
            }),
      "target: 'y' ranks: true");
  EXPECT_FALSE(trained.found().column(1).has_mode());
  EXPECT_EQ(Features(trained, "x,even,y\n0.1,0,0\n")[2], 2);
  EXPECT_EQ(Features(trained, "x,even,y\n0.11,0,0\n")[2], 0);
}

TEST_F(TableEncodings, ATrainingRowDoesNotSeeItsOwnTargetInTheStatistics) {
  const auto correlation = [](bool follows) {
    const Dataset rows = TrainingRows(
        Lines("item,y", 3000,
              [&](int row) {
                const int item = row % 1000;
                return fmt::format("i{},{:.3f}", item, Random(1).Normal(follows ? item : row));
              }),
        "target: 'y' target_statistics: true most_categories: 1");
    EXPECT_EQ(rows.features.shape()[1], 3);  // One category, the mean and the count.
    return Correlation(ColumnOf(rows.features, 1), ColumnOf(rows.labels, 0));
  };
  EXPECT_GT(correlation(true), 0.9);
  EXPECT_LT(std::abs(correlation(false)), 0.08);  // With its own target, it would be 0.58.
}

TEST_F(TableEncodings, StatisticsAreShrunkMeansAndAnUnseenCategoryHasThePrior) {
  // Half of the items have four rows of 1, and half have one row of -4, so the deviation is 2.
  const TableProto trained =
      Trained(Lines("item,y", 100,
                    [](int row) {
                      return row % 5 == 0 ? fmt::format("rare{},-4", row / 5)
                                          : fmt::format("usual{},1", row / 5);
                    }),
              "target: 'y' task: REGRESS target_statistics: true most_categories: 1");
  const auto mean = [&](const std::string& item) {
    return Features(trained, "item,y\n" + item + ",0\n")[1];
  };
  const double usual = 4 * 0.5 / (4 + 3);
  const double rare = -2.0 / (1 + 3);
  const double centre = 0.8 * usual + 0.2 * rare;
  const double deviation = 0.4 * (usual - rare);
  EXPECT_NEAR(mean("USUAL7"), (usual - centre) / deviation, 0.006);
  EXPECT_NEAR(mean("rare3"), (rare - centre) / deviation, 0.006);
  EXPECT_NEAR(mean("new"), -centre / deviation, 0.006);
}

TEST_F(TableEncodings, ThePairThatTellsTheMostAndTheRelevantColumnsAreFound) {
  const std::string table = Lines("noise,a,x,b,y", 2000, [](int row) {
    const auto [a, b] = std::pair(Random(1).Bits(row) % 6, Random(2).Bits(row) % 6);
    const double x = Random(3).Normal(row);
    return fmt::format("n{},a{},{:.2f},b{},{:.2f}", Random(4).Bits(row) % 6, a, x, b,
                       x + static_cast<double>((a + b) % 2));
  });
  const TableFindingsProto found =
      Trained(table, "target: 'y' category_pairs: 1 relevance_power: 1").found();
  ASSERT_EQ(found.statistics_size(), 1);
  EXPECT_THAT(found.statistics(0).column(), testing::UnorderedElementsAre(1, 3));
  EXPECT_EQ(found.statistics(0).key_size(), 36);
  EXPECT_GT(found.column(2).scale(), 10 * found.column(0).scale());
  EXPECT_THAT(ErrorOf([&] { Trained(table, "relevance_power: 1"); }), HasSubstr("need a target"));
}

TEST_F(TableEncodings, TextsThatShareWordsShareFeatures) {
  const std::array<std::string, 4> words{"Gewinn", "größer", "meeting", "tomorrow"};
  const std::string table = Lines("text,y", 60, [&](int row) {
    return fmt::format("{} is on {} number {},{}", words[row % 4], words[row / 4 % 4], row,
                       row % 2);
  });
  EXPECT_THAT(ErrorOf([&] { Trained(table, "target: 'y'"); }), HasSubstr("no column is left"));
  const TableProto trained = Trained(table, "target: 'y' text_features: 512");
  const auto of = [&](const std::string& text) {
    return Features(trained, "text,y\n" + text + ",0\n");
  };
  const std::vector<float> first = of("größer Gewinn");
  EXPECT_NEAR(std::inner_product(first.begin(), first.end(), first.begin(), 0.0), 16, 1e-4);
  EXPECT_EQ(of("GEWINN   Größer"), first);
  EXPECT_GT(Correlation(of("größere Gewinne"), first), 0.6);
  EXPECT_LT(Correlation(of("meeting tomorrow"), first), 0.2);
  EXPECT_THAT(of(""), testing::Each(0));
}

TEST_F(TableEncodings, SeveralTargetsAndAWeightArePackedIntoTheLabels) {
  const std::string settings =
      "target: 'kind' other_target: 'size' weight: 'w' column { name: 'size' kind: NUMBER }";
  const Dataset rows =
      TrainingRows("x,kind,size,w\n1,b,0.5,1\n2,a,2.5,3\n3,a,,1\n4,c,2.5,0\n5,c,0.5,4\n", settings);
  EXPECT_EQ(rows.features.shape(), Shape({4, 1}));
  EXPECT_THAT(rows.labels.ToVector<float>(),
              ElementsAre(0, 1, 0, -1, 0.5, 1, 0, 0, 1, 1.5, 0, 0, 1, 1, 0, 0, 0, 1, -1, 2));
  EXPECT_THAT(Said(), HasSubstr("no value of the target \"size\": line 4"));
  EXPECT_THAT(
      ErrorOf([&] { TrainingRows("x,kind,size,w\n1,b,0.5,1\n2,a,2.5,-3\n3,a,1.5,1\n", settings); }),
      Mentions("t.csv:3", "\"w\"", "negative"));
  EXPECT_THAT(ErrorOf([&] { TrainingRows("x,kind,size,w\n1,b,0.5,0\n2,a,2.5,0\n", settings); }),
              HasSubstr("\"w\" is 0 in every"));
}

TEST_F(TableEncodings, ManyCategoriesStayIdsUntilTheBatchIsMade) {
  const auto streams = [](int levels) {
    WriteBytes("t.csv", Lines("a,y", 40'000, [&](int row) {
                 return fmt::format("v{},{}", row % levels, row % 7);
               }));
    return Feed({InputLayer("target: 'y'"), 0, "kTableInput", Role::kInput, "data", {}},
                {.device = &Cpu()})
        .streams();
  };
  EXPECT_TRUE(streams(250));
  EXPECT_FALSE(streams(5));
}

}  // namespace
}  // namespace lamina::test
