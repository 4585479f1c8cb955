// From a table to a model, and its predictions.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "data/array_file.h"
#include "lamina/c_api.h"
#include "lamina/predictor.h"
#include "report/scorecard.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

using Json = nlohmann::json;

constexpr const char* kModel = "runs/t/model.safetensors";

class Fitting : public DeviceTest {
 protected:
  // `label` follows x and the colour, `amount` follows x, and `noise` nothing.
  static void WriteTable(int rows = 120) {
    std::string text = "id,x,colour,noise,amount,label\n";
    for (int row = 0; row < rows; ++row) {
      const double x = Random(1).Normal(row);
      const bool red = Random(2).Bits(row) % 2 == 0;
      text += fmt::format("r{},{:.2f},{},{},{:.1f},{}\n", row, x, red ? "red" : "blue",
                          Random(3).Bits(row) % 2, 5000 + 300 * x + 60 * Random(4).Normal(row),
                          x + (red ? 0.6 : -0.6) > 0 ? "=high" : "low");
    }
    WriteBytes("t.csv", text);
  }

  Json JsonOf(const std::string& command) const {
    const Outcome outcome = Lamina(command + " --json");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return Json::parse(outcome.out);
  }

  // A small job, where fit's search is not what is tested.
  void TrainOn(
      const std::string& settings,
      const std::string& head = "2 } } layer { name: \"loss\" type: kSoftmaxLoss }") const {
    WriteBytes(
        "t.conf",
        R"(epochs: 80 validation_split: 0.2 updater { type: kAdam } precision: kFP32 neuralnet {
      layer { name: "data" type: kTableInput store_conf { path: "t.csv" batchsize: 16 } table_conf { split { test: 0.2 } )" +
            settings + R"( } }
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: )" +
            head + " }");
    trained_ = Lamina("train t.conf");
    ASSERT_EQ(trained_.status, 0) << trained_.err;
  }

  mutable Outcome trained_;
};
LAMINA_ON_EACH_DEVICE(Fitting);

TEST_P(Fitting, ClassifiesAndWritesAJobThatGivesTheSameModel) {
  WriteTable();
  const Json result = JsonOf("fit t.csv --target label --drop amount");
  EXPECT_GE(result["accuracy"], 0.85);
  EXPECT_EQ(result["rows"], 24);
  EXPECT_EQ(result["learned"], true);
  EXPECT_EQ(result["importance"][0]["column"], "x");
  EXPECT_EQ(result["classes"][0]["name"], "=high");
  EXPECT_NEAR(JsonOf(std::string("test ") + kModel)["loss"], result["loss"], 1e-6);
  EXPECT_THAT(ReadBytes("runs/t/job.conf"), HasSubstr("# The prediction is their mean."));
  JsonOf("train runs/t/job.conf --workspace again");
  EXPECT_TRUE(Near(WeightsOf("again/model.safetensors"), WeightsOf(kModel), 0));
}

TEST_P(Fitting, RegressesInTheUsersUnitsAndAdmitsToNoise) {
  WriteTable();
  const Json result = JsonOf("fit t.csv --target 5");
  EXPECT_THAT(result["rmse"].get<double>(), testing::AllOf(testing::Gt(30), testing::Lt(120)));
  EXPECT_GT(result["r2"], 0.8);
  EXPECT_NEAR(Predictor(kModel)
                  .PredictRows({"x", "colour", "noise", "label"}, {{"1", "red", "0", "=high"}})
                  .data<float>()[0],
              5300, 100);
  EXPECT_THAT(Lamina("fit t.csv --target noise").out, HasSubstr("has learned nothing"));
}

TEST_P(Fitting, PredictsByNameWithGapsAndNewCategories) {
  WriteTable();
  TrainOn("target: \"label\" drop: \"amount\"");
  EXPECT_THAT(trained_.err, Mentions("77 rows", "val", "\"id\" (an id)"));
  fs::remove("t.csv");
  WriteBytes("new.csv", "Colour;NOISE;x;id\nred;1;2,5;@a\n;;;b\nmauve;0;-3,0;-7\n");
  const std::string predict = std::string("predict ") + kModel;
  EXPECT_THAT(
      Lamina(predict + " - --id id <new.csv").out,
      testing::MatchesRegex(
          "id,prediction,p_=high,p_low\n'@a,'=high,[0-9.e,-]+\nb,[^\n]+\n-7,low,[0-9.e,-]+\n"));
  WriteBytes("new.csv", "x,colour,noise\n1,red\n-3,blue,0\n");
  EXPECT_THAT(Lamina(predict + " new.csv -o out.csv").err,
              Mentions("new.csv:2", "--skip-bad-rows"));
  EXPECT_FALSE(fs::exists("out.csv"));
  EXPECT_THAT(Lamina(predict + " new.csv --skip-bad-rows").out, HasSubstr("\n,nan,nan\nlow,"));
  WriteBytes("new.csv", "x,color,noise\n1,red,0\n");
  EXPECT_THAT(Lamina(predict + " new.csv").err,
              Mentions("lacks the column \"colour\"", "did you mean \"color\""));

  WriteBytes("new.csv", "label,x,colour,noise\n=HIGH.,3,red,0\nlow,-3,red,0\n");
  EXPECT_EQ(JsonOf(fmt::format("test {} new.csv", kModel))["accuracy"], 1);
  WriteBytes("new.csv", "label,x,colour,noise\nlow,3,red,0\nlwo,-3,red,0\n");
  EXPECT_THAT(Lamina(fmt::format("test {} new.csv", kModel)).err,
              Mentions("new.csv:3", "did you mean \"low\""));
}

TEST_P(Fitting, TakesArraysOfNumbersAlsoThroughC) {
  WriteTable();
  TrainOn(R"(target: "amount" drop: ["colour", "label"])",
          "1 } } layer { name: \"loss\" type: kMSELoss }");
  lamina_model* model = lamina_open(kModel, GetParam().c_str());
  ASSERT_NE(model, nullptr);
  EXPECT_STREQ(lamina_column_name(model, 1), "noise");
  const std::array<float, 4> rows{1, 0, NAN, 1};
  std::array<float, 2> amounts{};
  EXPECT_EQ(lamina_predict(model, rows.data(), 2, amounts.data()), 0);
  EXPECT_THAT(amounts, ElementsAre(testing::FloatNear(5300, 60), testing::FloatNear(5000, 90)));
  const std::array names{"x", "nose"};
  EXPECT_EQ(lamina_predict_rows(model, names.data(), 2, names.data(), 1, amounts.data()), -1);
  EXPECT_THAT(lamina_last_error(), HasSubstr("row 1"));
  lamina_close(model);
  EXPECT_EQ(lamina_open("missing", nullptr), nullptr);
}

TEST_P(Fitting, GivesARowTheSameAnswerInAnyFile) {
  const auto answers = [&](const std::string& table) {
    WriteBytes("new.csv", table);
    const Outcome outcome = Lamina(fmt::format("predict {} new.csv -o y.npy", kModel));
    EXPECT_EQ(outcome.status, 0) << table << outcome.err;
    return ArrayFile("y.npy").Read(DType::kFloat32).ToVector<float>();
  };
  const auto train = [&](std::string text, const std::string& line, const std::string& target) {
    for (int row = 0; row < 40; ++row)
      text +=
          fmt::format(fmt::runtime(line), row % 9, row % 2 == 0 ? "red" : "blue", row % 9 + 0.5);
    WriteBytes("t.csv", text);
    TrainOn("target: \"" + target + "\"", "1 } } layer { name: \"loss\" type: kMSELoss }");
  };
  using testing::FloatNear;
  using testing::SizeIs;
  train("", "{1},s{0},{2}\n", "3");
  EXPECT_THAT(answers("red,s1\n"), SizeIs(1));
  EXPECT_THAT(answers(",\nnew,\nblue,s2\n"), SizeIs(3));
  train("a;b;d;y\n", "{0},5;{0}.345;2023-12-1{0};{2}\n", "y");
  EXPECT_THAT(answers("a;b;d\n1,5;2.345;01.12.2023\n"),
              ElementsAre(FloatNear(answers("a,b,d\n1.5,2.3450,2023-12-01\n").at(0), 1e-5)));
  train("x;y\n", "{0},5;{2}\n", "y");
  EXPECT_THAT(answers("x\n2,5\n\"\"\n\n7,5\n\n"),
              testing::ContainerEq(answers("x,other\n2.5,a\n,b\n,c\n7.5,d\n")));
}

TEST_P(Fitting, WarnsOfCodesLeaksAndTimeOrder) {
  std::string text = "day,level,copy,y\n";
  for (int row = 0; row < 200; ++row) {
    const bool high = Random(1).Bits(row) % 2 == 0;
    text += fmt::format("{}-01-{:02},{},{},{}\n", 2000 + row / 28, row % 28 + 1,
                        row % 20 == 0 ? -200 : row % 13, high ? "p" : "q", high ? "a" : "b");
  }
  WriteBytes("t.csv", text);
  TrainOn("target: \"y\"");
  EXPECT_THAT(trained_.err, Mentions("table_conf.missing -200", "table_conf.drop \"copy\"",
                                     "table_conf.split.by_time \"day\""));
  TrainOn(R"(target: "y" missing: "-200" drop: ["copy", "day"])");
  EXPECT_THAT(trained_.err, Not(HasSubstr("warning")));
  WriteBytes("t.csv", text + "2030-01-01,5,p,a\n");
  EXPECT_THAT(Lamina("train t.conf --resume").err, HasSubstr("rows have changed"));
}

TEST(Scorecards, HaveTheUsualDefinitions) {
  const ClassScorecard card =
      ScoreClasses(std::vector<float>{0.9, 0.1, 0.6, 0.4, 0.2, 0.8, 0.6, 0.4, 0.1, 0.9},
                   std::vector{0, 0, 0, 1, 1}, {"a", "b"}, 0);
  EXPECT_DOUBLE_EQ(card.accuracy.value, 0.6);
  EXPECT_DOUBLE_EQ(card.balanced_accuracy, (2.0 / 3 + 0.5) / 2);
  EXPECT_EQ(card.classes[1].precision(), 0.5);
  EXPECT_DOUBLE_EQ(card.auc.value().value, 4.5 / 6);
  EXPECT_FALSE(card.beats_chance());
  const RegressionScorecard amounts =
      ScoreRegression(std::vector<float>{1, 2, 5}, std::vector<double>{1, 3, 2}, 0);
  EXPECT_DOUBLE_EQ(amounts.rmse.value, std::sqrt(10.0 / 3));
  EXPECT_DOUBLE_EQ(amounts.mae, 4.0 / 3);
  EXPECT_NEAR(amounts.r2.value(), 1 - 10.0 / 2, 1e-12);
}

struct RealTable {
  const char* name;
  const char* arguments;
  const char* metric;
  double bound;  // The least accuracy, or the most RMSE.
};

class SlowFitting : public FolderTest, public testing::WithParamInterface<RealTable> {};

// Each bound is a few standard errors of its test rows from the usual score, which leaves room
// for another processor's rounding. bench/tables.py has the scores on fixed splits.
INSTANTIATE_TEST_SUITE_P(
    , SlowFitting,
    testing::ValuesIn(std::vector<RealTable>{
        {"adult", "adult/adult.data --target 15 --test adult/adult.test", "accuracy", 0.86},
        {"red_wine", "wine-quality/winequality-red.csv --target quality --task regress", "rmse",
         0.67},
        {"white_wine", "wine-quality/winequality-white.csv --target quality --task classify",
         "accuracy", 0.63},
        {"penguins", "penguins/penguins.csv --target species", "accuracy", 0.93},
        {"raw_penguins", "penguins/penguins_raw.csv --target Species", "accuracy", 0.95},
        {"optdigits", "optdigits/optdigits.tra --target 65 --test optdigits/optdigits.tes",
         "accuracy", 0.968},
        {"abalone", "abalone/abalone.data --target 9", "rmse", 2.12},
        {"seoul_bike", "seoul-bike/*.csv --target 'Rented Bike Count'", "rmse", 165},
        {"algerian_fires", "algerian-fires/*.csv --target Classes --skip-bad-rows", "accuracy",
         0.9},
        {"sao_paulo_traffic", "sao-paulo-traffic/*.csv --target 'Slowness in traffic (%)'", "rmse",
         3.2}}),
    [](const auto& each) { return each.param.name; });

TEST_P(SlowFitting, ARealTableAsItIsReachesItsUsualScore) {
  const fs::path data = SharedOrSkip("data/adult");
  if (data.empty()) return;
  const RealTable& table = GetParam();
  const Outcome outcome =
      Shell(fmt::format("here=$PWD; cd {} && lamina fit {} --json --workspace $here/run",
                        data.parent_path().string(), table.arguments));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Json result = Json::parse(outcome.out);
  const double score = result.at(table.metric);
  const double baseline = result.at("baseline");
  RecordProperty("score", fmt::format("{:.4g} on {} rows, from {:.4g}", score,
                                      result.at("rows").dump(), baseline));
  if (std::string(table.metric) == "rmse") {
    EXPECT_LE(score, table.bound);
    EXPECT_LT(score, 0.9 * baseline);
  } else {
    EXPECT_GE(score, table.bound);
    EXPECT_GT(score, baseline + 0.09);
  }
}

}  // namespace
}  // namespace lamina::test
