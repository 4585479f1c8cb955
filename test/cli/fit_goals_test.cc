// What `fit` can be asked for: rare classes, weights, several targets, quantiles, folds and time.
#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/stopwatch.h"
#include "lamina/predictor.h"
#include "support/samples.h"
#include "table/table_fixture.h"

namespace lamina::test {
namespace {

using Json = nlohmann::json;
using testing::DoubleNear;

constexpr const char* kFitted = "runs/t/model.safetensors";

class FitGoals : public DeviceTest {
 protected:
  // `line` gets the row's number and its x, which is normal.
  static void WriteTable(const std::string& names, int rows,
                         const std::function<std::string(int, double)>& line,
                         const std::string& path = "t.csv") {
    std::string text = "id,x," + names + '\n';
    for (int row = 0; row < rows; ++row) {
      const double x = std::round(1000 * Random(1).Normal(row)) / 1000;
      text += fmt::format("r{},{},{}\n", row, x, line(row, x));
    }
    WriteBytes(path, text);
  }
  static double Noise(int row) { return Random(2).Normal(row); }
  static double ChanceOfRare(double x) { return 1 / (1 + std::exp(5 - 2 * x)); }
  static void WriteRareClass() {
    WriteTable("noise,fraud", 5000, [](int row, double x) {
      return fmt::format("{:.2f},{}", Noise(row),
                         Random(3).Uniform(row) < ChanceOfRare(x) ? "yes" : "no");
    });
  }

  Json JsonOf(const std::string& command) const {
    const Outcome outcome = Lamina(command + " --json");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return Json::parse(outcome.out);
  }
  Json Fit(const std::string& flags) const { return JsonOf("fit t.csv --effort quick " + flags); }

  // By the names of their columns.
  using Row = std::map<std::string, std::string>;
  static std::vector<Row> RowsOf(const std::string& path) {
    const TextRows cells = CellsOf(path, Settings("format { header: true separator: ',' }"));
    std::vector<Row> rows(cells.size() - 1);
    for (size_t row = 1; row < cells.size(); ++row) {
      for (size_t c = 0; c < cells[0].size(); ++c) rows[row - 1][cells[0][c]] = cells[row][c];
    }
    return rows;
  }
  std::vector<Row> Predict(const std::string& table) const {
    WriteBytes("new.csv", table);
    JsonOf(fmt::format("predict {} new.csv -o out.csv", kFitted));
    return RowsOf("out.csv");
  }
};
LAMINA_ON_EACH_DEVICE(FitGoals);

TEST_P(FitGoals, ATunedThresholdFindsARareClassAndStaysInTheModel) {
  WriteRareClass();
  const Json result = Fit("--target fraud --metric f1");
  EXPECT_EQ(result["positive_class"], "yes");
  EXPECT_GT(result["f1"], 0.25);
  EXPECT_GT(result["pr_auc"], 0.15);
  EXPECT_EQ(result["importance"][0]["column"], "x");
  const double threshold = result["threshold"];
  EXPECT_LT(threshold, 0.4);
  int found = 0;
  for (const Row& row : Predict(ReadBytes("t.csv"))) {
    EXPECT_EQ(row.at("prediction") == "yes", std::stod(row.at("p_yes")) >= threshold);
    found += row.at("prediction") == "yes" ? 1 : 0;
  }
  EXPECT_GT(found, 80);
}

TEST_P(FitGoals, BalancedClassesRaiseRecallAndLeaveTheProbabilitiesCalibrated) {
  WriteRareClass();
  EXPECT_GT(Fit("--target fraud --class-weight balanced")["classes"][1]["recall"], 0.6);
  double predicted = 0;
  for (const Row& row : Predict(ReadBytes("t.csv"))) predicted += std::stod(row.at("p_yes"));
  double expected = 0;
  for (const Row& row : RowsOf("t.csv")) expected += ChanceOfRare(std::stod(row.at("x")));
  EXPECT_NEAR(predicted, expected, 0.3 * expected);
}

TEST_P(FitGoals, RowWeightsDecideWhoseTargetIsLearned) {
  WriteTable("w,y", 600, [](int row, double x) {
    return fmt::format("{},{:.3f}", row % 2 == 0 ? 9 : 1, x + (row % 2 == 0 ? 0 : 10));
  });
  const Json result = Fit("--target y --weight w");
  EXPECT_NEAR(std::stod(Predict("x\n0\n")[0]["prediction"]), 1, 0.7);  // Unweighted, it is 5.
  EXPECT_NEAR(result["weighted_rmse"], 3, 0.5);
  WriteBytes("new.csv", "x,y\n0,1\n1,2\n");
  EXPECT_LT(JsonOf(fmt::format("test {} new.csv", kFitted))["rmse"], 1);
}

TEST_P(FitGoals, SeveralTargetsOfMixedKindsAreNoFeatures) {
  WriteTable("side,amount", 400, [](int row, double x) {
    return fmt::format("{},{:.1f}", x > 0 ? "right" : "left", 5000 + 300 * x + 20 * Noise(row));
  });
  const Json result = Fit("--target side --target amount --metric mae");
  EXPECT_GT(result["targets"]["side"]["accuracy"], 0.9);
  EXPECT_LT(result["targets"]["amount"]["mae"], 40);
  EXPECT_EQ(result["mae"], result["targets"]["amount"]["mae"]);
  EXPECT_THAT(Predictor(kFitted).column_names(), ElementsAre("x"));
  Row row = Predict("x\n-1\n")[0];
  EXPECT_THAT(ReadBytes("out.csv"),
              testing::StartsWith("prediction_side,p_left_side,p_right_side,prediction_amount\n"));
  EXPECT_EQ(row["prediction_side"], "left");
  EXPECT_NEAR(std::stod(row["prediction_amount"]), 4700, 50);
  JsonOf("train runs/t/job.conf --workspace again");
  EXPECT_TRUE(Near(WeightsOf("again/model.safetensors"), WeightsOf(kFitted), 0));
}

TEST_P(FitGoals, QuantilesCoverTheirShareAndFollowTheSpread) {
  WriteTable("y", 4000, [](int row, double x) {
    return fmt::format("{:.3f}", 3 * x + (x > 0 ? 2 : 0.3) * Noise(row));
  });
  const Json result = Fit("--target y --quantiles 0.9,0.1");
  EXPECT_NEAR(result["coverage"]["q0.1"], 0.1, 0.045);
  EXPECT_NEAR(result["coverage"]["q0.9"], 0.9, 0.045);
  std::vector<double> widths;
  for (const Row& row : Predict("x\n-1\n1\n"))
    widths.push_back(std::stod(row.at("q0.9")) - std::stod(row.at("q0.1")));
  EXPECT_THAT(ReadBytes("out.csv"), testing::StartsWith("prediction,q0.1,q0.9\n"));
  EXPECT_THAT(widths, ElementsAre(DoubleNear(2.563 * 0.3, 0.4), DoubleNear(2.563 * 2, 1)));
}

TEST_P(FitGoals, EachLossLearnsItsOwnCentreAndNoCountIsNegative) {
  // The median is 0 and the mean 2 exp(x).
  WriteTable("y", 2000, [](int row, double x) {
    return fmt::format("{}", row % 5 == 0 ? std::round(10 * std::exp(x)) : 0);
  });
  for (const auto& [loss, centre] : {std::pair("mse", 2), {"poisson", 2}, {"mae", 0}}) {
    Fit(fmt::format("--target y --loss {}", loss));
    const std::vector<Row> rows = Predict("x\n0\n-3\n-4\n-1000\n1000\n");
    EXPECT_NEAR(std::stod(rows[0].at("prediction")), centre, 0.8) << loss;
    for (const Row& row : rows)
      EXPECT_THAT(std::stod(row.at("prediction")), testing::AllOf(testing::Ge(0), testing::Lt(1e6)))
          << loss;
  }
}

TEST_P(FitGoals, TheModelLearnsEveryRowAndItsScoresAreOfRowsThatWereHeldOut) {
  WriteTable("y", 200, [](int row, double) { return Noise(row) > 0 ? "a" : "b"; });
  const Json result = Fit("--target y");
  double sum = 0;
  for (const Row& row : RowsOf("t.csv")) sum += std::stod(row.at("x"));
  EXPECT_NEAR(
      Predictor(kFitted).job().proto().neuralnet().layer(0).table_conf().found().column(0).mean(),
      sum / 200, 1e-12);
  const Outcome tested = Lamina(fmt::format("test {} --json", kFitted));
  EXPECT_THAT(tested.err, HasSubstr("held-out scores that fit recorded"));
  for (const char* score : {"rows", "loss", "accuracy", "auc"})
    EXPECT_EQ(Json::parse(tested.out)[score], result[score]);
  EXPECT_EQ(lamina::Test(kFitted).values["accuracy"], result["accuracy"]);
  fs::rename(kFitted, "moved.safetensors");
  EXPECT_EQ(
      Json::parse(Shell("lamina inspect moved.safetensors --json").out)["scores"]["test"]["loss"],
      result["loss"]);
  EXPECT_THAT(Lamina("test moved.safetensors t.csv").err, HasSubstr("has learned from"));

  const std::vector<Row> table = RowsOf("t.csv");
  const std::vector<Row> rows = RowsOf("runs/t/test_predictions.csv");
  ASSERT_EQ(rows.size(), 40);
  double right = 0;
  for (const Row& row : rows) {
    for (const auto& [name, cell] : table.at(std::stoi(row.at("line")) - 2))
      EXPECT_EQ(row.at(name), cell);
    right += row.at("prediction") == row.at("y") ? 1 : 0;
  }
  EXPECT_DOUBLE_EQ(result["accuracy"], right / 40);
}

TEST_P(FitGoals, FoldsScoreEveryRowOnceAndTheWorstMistakeIsShown) {
  WriteTable("y", 150,
             [](int row, double x) { return fmt::format("{:.2f}", row == 77 ? x + 4 : x); });
  const Outcome outcome = Lamina("fit t.csv --target y --folds 3 --effort quick");
  EXPECT_THAT(outcome.out, Mentions("3 folds", "on 150 test rows"));
  EXPECT_THAT(outcome.out, testing::ContainsRegex("predicted +id +x\n79 [^\n]+ r77 "));
  const std::vector<Row> rows = RowsOf("runs/t/test_predictions.csv");
  ASSERT_EQ(rows.size(), 150);
  for (size_t i = 0; i < rows.size(); ++i) EXPECT_EQ(rows[i].at("id"), fmt::format("r{}", i));
  EXPECT_THAT(ReadBytes("runs/t/report.html"), Mentions("Residuals", "Importance of the columns",
                                                        "<td>r77</td>", "cross-validation"));
}

TEST_P(FitGoals, ATestFileIsNeverLearned) {
  WriteTable("y", 100, [](int, double x) { return x > 0 ? "up" : "down"; });
  WriteTable(
      "y", 300, [](int, double x) { return x > 0 ? "down" : "up"; }, "test.csv");
  const Json result = Fit("--target y --test test.csv");
  EXPECT_EQ(result["rows"], 300);
  EXPECT_LT(result["accuracy"], 0.1);
  EXPECT_EQ(RowsOf("runs/t/test_predictions.csv").size(), 300);
}

TEST_P(FitGoals, ATimeLimitEndsTheSearchWithAModel) {
  WriteRareClass();
  const Stopwatch watch;
  EXPECT_GT(JsonOf("fit t.csv --target fraud --effort best --time-limit 3")["auc"], 0.75);
  EXPECT_LT(watch.seconds(), 30);  // Without the limit, it takes over a minute.
}

TEST_P(FitGoals, TextIsLearnedAndCodesAreOffered) {
  WriteTable("note,shop,store_id,y", 600, [](int row, double) {
    const bool urgent = Noise(row) > 0;
    const uint64_t shop = Random(5).Bits(row) % 100;
    return fmt::format("please call about order {} {},{},{},{}", row,
                       urgent ? "URGENTLY" : "sometime", shop, row % 9,
                       urgent && Random(6).Bits(shop) % 5 > 0 ? "a" : "b");
  });
  const Outcome outcome = Lamina("fit t.csv --target y --effort quick --json");
  EXPECT_THAT(outcome.err, HasSubstr("--column \"store_id=category\""));
  EXPECT_EQ(Json::parse(outcome.out)["importance"][0]["column"], "note");
  EXPECT_LT(
      Predictor(kFitted)
          .PredictRows({"x", "note", "shop", "store_id"}, {{"0", "please call sometime", "1", "1"}})
          .span<float>()[0],
      0.3);
  EXPECT_THAT(Shell(fmt::format("lamina export {} -o t.onnx", kFitted)).err,
              HasSubstr("column \"note\" is free text"));

  WriteTable("shop,y", 1000, [](int row, double x) {
    return fmt::format("{},{:.2f}", row % 200, x + Noise(row % 200));
  });
  EXPECT_THAT(Lamina("fit t.csv --target y --effort quick").err,
              HasSubstr("--column \"shop=category\""));
  EXPECT_GT(Fit("--target y --column shop=category")["r2"], 0.8);
}

TEST_P(FitGoals, OneUsefulColumnIsFoundAmongHundreds) {
  std::string names = "y";
  for (int c = 0; c < 300; ++c) names += fmt::format(",n{}", c);
  WriteTable(names, 200, [](int row, double x) {
    std::string line = x > 0 ? "a" : "b";
    for (int c = 0; c < 300; ++c) line += fmt::format(",{:.2f}", Noise(300 * row + c));
    return line;
  });
  EXPECT_GT(Fit("--target y")["accuracy"], 0.85);
}

TEST_P(FitGoals, OverridesBeatTheMembersOwnSettings) {
  WriteTable("y", 100, [](int, double x) { return fmt::format("{}", x); });
  EXPECT_EQ(JsonOf("fit t.csv --target y --set train_steps=7 --set layer.m1.arg.width=5 --set "
                   "layer.m1.fc1.innerproduct_conf.num_output=3")["step"],
            7);
  for (const auto& [name, blob] : WeightsOf(kFitted)) {
    if (name.ends_with("fc2.weight")) {
      EXPECT_EQ(blob.shape(), Shape({5, 3}));
    }
  }
  EXPECT_EQ(JsonOf("train runs/t/job.conf --set train_steps=9")["step"], 9);
}

// The target is noise, so a good score could only come from rows that were learned.
TEST_P(FitGoals, AnOverrideOfTheTableChangesWhichRowsAreScored) {
  WriteTable("k,z,y", 200, [](int row, double) {
    return fmt::format("{},{:.3f},{}", row % 7, Noise(-row), Noise(row) > 0 ? "a" : "b");
  });
  EXPECT_LT(Fit("--target y --set layer.data.table_conf.split.seed=5 --set train_steps=3000 --set "
                "layer.m1.arg.gate_decay=0 "
                "--set 'layer.data.table_conf.column={ name: \"k\" kind: CATEGORY }'")["auc"],
            0.75);
}

// The latest rows, which are held out, have a far higher mean than the others.
TEST_P(FitGoals, ALogLinkHoldsWhenTheFinalRowsDiffer) {
  WriteTable("t,y", 1000, [](int row, double x) {
    return fmt::format("{},{}", row, x > 0 || row >= 800 ? 50 + row % 3 : 0);
  });
  Fit("--target y --task regress --loss poisson --split-by-time t");
  EXPECT_LT(std::stod(Predict("x,t\n-1,300\n")[0]["prediction"]), 1);
}

TEST_P(FitGoals, QuantilesIgnoreRowsOfNoWeight) {
  WriteTable("w,y", 1500, [](int row, double x) {
    return fmt::format("{},{:.2f}", row % 2, x + Noise(row) + (row % 2 == 0 ? 100 : 0));
  });
  Fit("--target y --weight w --quantiles 0.9");
  EXPECT_NEAR(std::stod(Predict("x\n0\n")[0]["q0.9"]), 1.28, 1);
}

TEST_P(FitGoals, TakesASpreadsheetAndTextWithoutSpaces) {
  for (const char* file : {"same/openpyxl.xlsx", "same/pandas.jsonl"}) {
    const std::string table = SamplePath(file);
    JsonOf(fmt::format("fit {} --target {} --effort quick --workspace runs/t", table, "kind"));
    EXPECT_EQ(JsonOf(fmt::format("predict {} {} -o out.csv", kFitted, table))["rows"], 40);
  }
  WriteTable("prediction,y", 200, [](int row, double) {
    return fmt::format("第{}号订单的质量{},{}", row, Noise(row) > 0 ? "非常好" : "很差劲",
                       Noise(row) > 0 ? "a" : "b");
  });
  EXPECT_GT(Fit("--target y")["accuracy"], 0.9);
  EXPECT_THAT(ReadBytes("runs/t/test_predictions.csv"),
              testing::StartsWith("line,id,x,prediction_in_table,y,prediction,"));
}

TEST_P(FitGoals, ContradictionsAreRefusedBeforeTheSearch) {
  WriteTable("side,amount", 50,
             [](int, double x) { return fmt::format("{},{}", x > 0 ? "r" : "l", x); });
  for (const auto& [flags, words] : std::vector<std::pair<const char*, const char*>>{
           {"--target side --metric rmse", "--metric rmse is for a target of numbers"},
           {"--target amount --metric f1", "\"amount\" is read as numbers"},
           {"--target side --metric recall", "pr-auc, f1, rmse or mae"},
           {"--target side --quantiles 0.5", "--quantiles is for a target of numbers"},
           {"--target amount --quantiles 5,95", "between 0 and 1"},
           {"--target amount --quantiles 0.5,", "between 0 and 1"},
           {"--target amount --class-weight balanced", "--class-weight is for a target of classes"},
           {"--target side --class-weight 2", "must be balanced"},
           {"--target amount --loss poisson", "never negative"},
           {"--target side --folds 3 --test t.csv", "--folds and --test cannot"},
           {"--target side --folds 3 --test-share 0.1", "--folds and --test-share cannot"},
           {"--target side --folds 1", "--folds"},
           {"--target side --folds 51", "needs 51"},
           {"--target side --target 3", "named twice"},
           {"--target amount --weight amount", "weights too"},
           {"--target side --weight amount", "not negative"},
           {"--target side --weight nothing", "\"nothing\""},
           {"--target side --set layer.m1.fc9.frozen=true", "no layer"},
           {"--target side --effort most", "quick, normal or best"},
           {"--target side --time-limit 0", "above 0"}}) {
    const Outcome outcome = Lamina(std::string("fit t.csv ") + flags);
    EXPECT_EQ(outcome.status, 2) << flags;
    EXPECT_THAT(outcome.err, HasSubstr(words)) << flags;
    EXPECT_THAT(outcome.err, Not(HasSubstr("choosing the nets"))) << flags;
  }
}

}  // namespace
}  // namespace lamina::test
