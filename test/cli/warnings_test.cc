// Mistakes that do not stop a run get a warning, and correct use gets none.
#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/support.h"
#include "data/array_file.h"

namespace lamina::test {
namespace {

using Warnings = CpuCommandTest;

TEST_F(Warnings, NameALossAndTheLayerThatDoesNotSuitIt) {
  const auto log_of = [](const std::vector<std::string>& types,
                         const std::string& command = "check") {
    const bool binary = types.back() == "kSigmoidLoss";
    std::string layers = fmt::format(
        R"(layer {{ name: "fc" type: kInnerProduct innerproduct_conf {{ num_output: {} }} }})",
        binary ? 1 : 3);
    for (size_t i = 0; i < types.size(); ++i)
      layers += fmt::format(" layer {{ name: \"l{}\" type: {} }}", i, types[i]);
    WriteBytes("toy.conf", ToyJobText(layers));
    if (binary) WriteNpy("train_y.npy", Blob({50}, DType::kInt32));
    if (binary) WriteNpy("test_y.npy", Blob({21}, DType::kInt32));
    return LogOf(command + " toy.conf");
  };
  for (const char* command : {"check", "train"}) {
    EXPECT_THAT(log_of({"kSoftmax", "kSoftmaxLoss"}, command),
                Mentions("warning", "\"l1\" (kSoftmaxLoss)", "own softmax", "remove \"l0\""));
  }
  EXPECT_THAT(log_of({"kSigmoid", "kSigmoidLoss"}), Mentions("own sigmoid", "remove \"l0\""));
  EXPECT_THAT(log_of({"kActivation activation_conf { type: SIGMOID }", "kSoftmaxLoss"}),
              HasSubstr("already applied a sigmoid"));
  EXPECT_THAT(log_of({"kSoftmax", "kDropout", "kSplit", "kSoftmaxLoss"}),
              HasSubstr("remove \"l0\""));
  EXPECT_THAT(log_of({"kNLLLoss"}), Mentions("\"fc\" gives raw scores", "put a kLogSoftmax"));
  EXPECT_THAT(log_of({"kLogSoftmax", "kReLU", "kNLLLoss"}), HasSubstr("\"l1\" gives raw scores"));
  EXPECT_THAT(log_of({"kSoftmax", "kNLLLoss"}), HasSubstr("make that layer a kLogSoftmax"));

  EXPECT_THAT(log_of({"kLogSoftmax", "kSplit", "kNLLLoss"}), HasNoWarning());
  EXPECT_THAT(log_of({"kLogSoftmax", "kSoftmaxLoss"}), HasNoWarning());
  EXPECT_THAT(log_of({"kSoftmax", "kFormula formula_conf { expression: 'log(x)' }", "kNLLLoss"}),
              HasNoWarning());
  EXPECT_THAT(
      log_of({"kSigmoid", "kInnerProduct innerproduct_conf { num_output: 3 }", "kSoftmaxLoss"}),
      HasNoWarning());
}

TEST_F(Warnings, NameATargetOrAWeightThatMakesNoSenseForItsLoss) {
  WriteNpy("x.npy", Blob::From({2, 2}, std::vector<float>{1, 2, 3, 4}));
  const auto log_of = [](const std::string& loss, const std::vector<float>& second_row,
                         float weight = 1, bool streams = false) {
    WriteNpy("y.npy", Blob::From({2, 2}, std::vector<float>{0, 1, second_row[0], second_row[1]}));
    WriteNpy("w.npy", Blob::From({2}, std::vector<float>{1, weight}));
    WriteBytes("job.conf", fmt::format(R"(
      train_steps: 1  updater {{ type: kSGD  learning_rate {{ base_lr: 0.1 }} }}
      neuralnet {{
        layer {{ name: "data" type: kArrayInput include: kTrain store_conf {{
                 path: "x.npy" label_path: "y.npy" batchsize: 2 stream: {} array {{ name: "w" path: "w.npy" }} }} }}
        layer {{ name: "fc" type: kInnerProduct innerproduct_conf {{ num_output: 2 }} }}
        layer {{ name: "loss" type: {} srclayers: ["fc", "data", "w"] }} }})",
                                       streams, loss));
    return LogOf("check job.conf");
  };
  for (const char* loss :
       {"kSoftmaxLoss", "kSigmoidLoss", "kFocalLoss", "kDiceLoss", "kPoissonLoss"}) {
    EXPECT_THAT(log_of(loss, {0.25, 0.75}), HasNoWarning()) << loss;
    for (const bool streams : {false, true}) {
      EXPECT_THAT(log_of(loss, {1, -0.5}, 1, streams),
                  Mentions("warning", "y.npy: row 2, column 2", "-0.5"))
          << loss;
    }
  }
  EXPECT_THAT(log_of("kSigmoidLoss", {3, 0}), HasSubstr("numbers in [0, 1]"));
  EXPECT_THAT(log_of("kSoftmaxLoss", {1, 1}), Mentions("add up to 2", "kSigmoidLoss"));
  EXPECT_THAT(log_of("kHuberLoss", {7, -7}), HasNoWarning());
  EXPECT_THAT(log_of("kHuberLoss", {7, -7}, -2), Mentions("w.npy: row 2", "0 or more"));
}

TEST_F(Warnings, LeadFromAFormulasMistakeToItsCause) {
  const auto run = [](const std::string& command, const std::string& formula) {
    WriteBytes("toy.conf", ToyJobText(fmt::format(R"(
      layer {{ name: "fc" type: kInnerProduct innerproduct_conf {{ num_output: 3 }} }}
      layer {{ name: "f" type: kFormula formula_conf {{ expression: "{}" }} }}
      layer {{ name: "loss" type: kSoftmaxLoss }})",
                                                  formula)));
    return OnCpu(command + " toy.conf");
  };
  EXPECT_THAT(run("train", "log(x)").err, Mentions("step 1", "\"f\"", "No weight has changed"));
  EXPECT_EQ(run("gradcheck", "sqrt(x)").status, 0);
  EXPECT_EQ(run("gradcheck", "where(x > 0, sqrt(x), 0)").status, 1);
  EXPECT_THAT(run("check", "x * k").err, Mentions("the choices are: x", "learn or constant"));
  EXPECT_THAT(run("check", "maximum(x, 0)").err, Mentions("the functions are", "max, "));
  EXPECT_THAT(run("check", "x - mean(x, axis=1)").err, HasSubstr("as in mean(x, 1)"));
}

TEST_F(Warnings, CountTheTestRowsOfATableThatAreCopies) {
  WriteTableJob(true);
  const auto distinct = [](int row) {
    return fmt::format("{:.2f},{:.2f},{}", Random(1).Normal(row), Random(2).Normal(row),
                       Random(3).Bits(row) % 2);
  };
  WriteRows("t.csv", "id,p,q,y", 200,
            [&](int row) { return fmt::format("r{},{}", row, distinct(row % 50)); });
  EXPECT_THAT(LogOf("train t.conf"),
              testing::ContainsRegex("t.csv: (3[0-9]|40) of 40 test rows are also training rows"));

  WriteRows("t.csv", "p,q,y", 200, distinct);
  EXPECT_THAT(LogOf("train t.conf"), HasNoWarning());
  WriteRows("new.csv", "p,q,y", 40, [&](int row) { return distinct(190 + row); });
  const std::string fitted = LogOf("fit t.csv --target y --test new.csv");
  EXPECT_THAT(fitted, HasSubstr("new.csv: 10 of 40 test rows"));

  // Nine kinds of row must repeat.
  WriteRows("t.csv", "p,q,y", 200, [](int row) {
    const auto [p, q] = std::pair(Random(1).Bits(row) % 3, Random(2).Bits(row) % 3);
    return fmt::format("p{},{},{}", p, q, (p + q) % 2);
  });
  EXPECT_THAT(LogOf("train t.conf"), HasNoWarning());
  // So must some of a small survey's ages and ratings.
  for (int seed = 0; seed < 10; ++seed) {
    WriteRows("t.csv", "age,rating,y", 100, [&](int row) {
      const uint64_t rating = Random(seed).Bits(row) % 5;
      return fmt::format("{},{},{:d}", 18 + Random(99).Bits(row) % 50, rating, rating > 1);
    });
    EXPECT_THAT(LogOf("check t.conf"), Not(HasSubstr("also training rows"))) << seed;
  }
}

TEST_F(Warnings, CountTheRowsOfArraysThatAreCopies) {
  WriteBytes("toy.conf", ToyJobText());
  EXPECT_THAT(LogOf("check toy.conf --set validation_split=0.2"), HasNoWarning());
  WriteToyData("train", 30'000, 1);
  WriteToyData("test", 10'000, 2);
  EXPECT_THAT(LogOf("check toy.conf"), HasNoWarning());
  for (const auto& [name, dtype] :
       {std::pair("_x.npy", DType::kFloat32), {"_y.npy", DType::kInt32}}) {
    const Blob trained = ArrayFile(std::string("train") + name).Read(dtype);
    const Blob tested = ArrayFile(std::string("test") + name).Read(dtype);
    tested.Rows(0, 2000).CopyFrom(trained.Rows(0, 2000));
    WriteNpy(std::string("test") + name, tested);
    trained.Rows(15'000, 15'000).CopyFrom(trained.Rows(0, 15'000));
    WriteNpy(std::string("train") + name, trained);
  }
  EXPECT_THAT(LogOf("check toy.conf --set validation_split=0.01"),
              testing::AllOf(
                  testing::ContainsRegex("test_x.npy: [78].. of 4,000 test rows that were sampled"),
                  HasSubstr("of 300 validation rows are also training rows")));
}

TEST_F(Warnings, GiveTheLineOfAnOutlyingTarget) {
  WriteTableJob(false);
  const auto log_with = [](const std::function<double(int, double)>& target) {
    WriteRows("t.csv", "a,b,y", 120, [&](int row) {
      const double a = Random(1).Uniform(row);
      const double b = Random(2).Uniform(row);
      return fmt::format("{:.3f},{:.3f},{:.1f}", a, b, target(row, 50 * (a + b)));
    });
    return LogOf("check t.conf");
  };
  for (const int wild : {0, 7, 33, 119}) {
    EXPECT_THAT(log_with([&](int row, double y) { return row == wild ? 5.5e6 : y; }),
                HasSubstr(fmt::format("t.csv:{}: the target \"y\" is 5500000", wild + 2)));
  }
  EXPECT_THAT(log_with([](int row, double y) { return row == 3   ? -4e4
                                                      : row == 9 ? 6e4
                                                                 : y; }),
              Mentions("t.csv:5: ", "t.csv:11: "));
  double sum = 0;
  const auto with_total = [&](int row, double y) {
    return row == 119 ? sum : (sum += std::round(y), std::round(y));
  };
  EXPECT_THAT(log_with(with_total), Mentions("t.csv:121: ", "the sum of all the other rows"));
  EXPECT_THAT(log_with([](int row, double y) { return y * std::exp(2 * Random(3).Normal(row)); }),
              HasNoWarning());

  WriteBytes(
      "toy.conf",
      ToyJobText(R"(layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 2 } }
                                       layer { name: "loss" type: kMSELoss })"));
  const std::string check =
      "check toy.conf --set layer.data@train.store_conf.label_path=train_t.npy --set "
      "layer.data@test.store_conf.label_path=test_t.npy";
  EXPECT_THAT(LogOf(check), HasNoWarning());
  const Blob targets = ArrayFile("train_t.npy").Read(DType::kFloat32);
  targets.data<float>()[9] = 9999;
  WriteNpy("train_t.npy", targets);
  EXPECT_THAT(LogOf(check), Mentions("train_t.npy: row 5, column 2", "the target 9999"));
}

TEST_F(Warnings, SayWhichOfARepeatedFlagCounts) {
  WriteBytes("toy.conf", ToyJobText());
  EXPECT_THAT(LogOf("train toy.conf --seed 1 --seed 2"),
              HasSubstr("--seed is given 2 times, and only the last counts: 2"));
  EXPECT_THAT(ReadBytes("runs/toy/job.conf"), HasSubstr("seed: 2"));
  EXPECT_THAT(LogOf("check toy.conf --set seed=1 --set seed=2"),
              HasSubstr("only the last counts: seed=2"));
  EXPECT_THAT(LogOf("check toy.conf --seed 1 --set seed=2"), HasSubstr("no effect beside --seed"));
  EXPECT_THAT(
      LogOf("test runs/toy/model.safetensors test_x.npy --labels train_y.npy --labels test_y.npy"),
      HasSubstr("only the last counts: test_y.npy"));
  EXPECT_THAT(
      LogOf("check toy.conf --seed 1 --seed 1 --json --json --set name=a --set train_steps=2"),
      HasNoWarning());
}

TEST_F(Warnings, SayThatAnOverrideDoesNotReachTraining) {
  WriteBytes("toy.conf", ToyJobText(R"(
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss include: kTrain }
    layer { name: "score" type: kSoftmaxLoss exclude: kTrain })"));
  EXPECT_THAT(LogOf("train toy.conf --set layer.score.softmaxloss_conf.scale=2"),
              Mentions("warning", "layer \"score\" is not in the train net"));
  EXPECT_THAT(LogOf("train toy.conf --set layer.score@test.softmaxloss_conf.scale=2 --set "
                    "layer.loss.softmaxloss_conf.scale=2 --set layer.data.store_conf.batchsize=5"),
              HasNoWarning());
}

TEST_F(Warnings, AdviseOnlyFlagsThatTheCommandHas) {
  WriteTableJob(true);
  WriteRows("t.csv", "x,copy,y", 60, [](int row) {
    const uint64_t y = Random(1).Bits(row) % 2;
    return fmt::format("{},c{},{}", row % 10 == 0 ? -999 : Random(2).Uniform(row), y, y);
  });
  EXPECT_THAT(LogOf("check t.conf"),
              testing::AllOf(Mentions("table_conf.missing -999", "table_conf.drop \"copy\""),
                             Not(HasSubstr(" --"))));
  EXPECT_THAT(LogOf("fit t.csv --target y"), Mentions("--missing -999", "--drop \"copy\""));
  EXPECT_THAT(OnCpu("check t.conf --drop copy").err, HasSubstr("has no flag --drop"));
  WriteBytes("t.csv", ReadBytes("t.csv") + "1,c0,0,too,many\n");
  EXPECT_THAT(
      OnCpu("train t.conf").err,
      testing::AllOf(testing::EndsWith("by table_conf.skip_bad_rows\n"), Not(HasSubstr(" --"))));
}

using Verdicts = CpuCommandTest;

TEST_F(Verdicts, CreditAModelOfASkewedTarget) {
  WriteRows("t.csv", "x,noise,y", 200, [](int row) {
    const double x = std::exp(2 * Random(1).Normal(row));
    return fmt::format("{:.3f},{:.2f},{:.2f}", x, Random(2).Uniform(row), 12 * x);
  });
  const Outcome outcome = OnCpu("fit t.csv --target y");
  EXPECT_THAT(outcome.out, testing::AllOf(HasSubstr("RMSE"), Not(HasSubstr("learned nothing"))));
}

TEST_F(Verdicts, CountTheGroupsOfASplitByGroup) {
  WriteRows("t.csv", "patient,x,y", 1000, [](int row) {
    const int patient = row % 50;
    const double x = Random(1).Normal(patient);
    return fmt::format("p{},{:.3f},{}", patient, x + 0.01 * Random(2).Normal(row),
                       x + 2 * Random(3).Normal(patient) > 0 ? "a" : "b");
  });
  WriteTableJob(true, R"(test: 0.2 by_group: "patient")");
  LogOf("train t.conf");
  EXPECT_THAT(OnCpu("test runs/t/model.safetensors").out, HasSubstr("200 test rows in 10 groups"));
  EXPECT_GT(nlohmann::json::parse(OnCpu("test runs/t/model.safetensors --json").out)["margin"],
            0.18);
}

}  // namespace
}  // namespace lamina::test
