// What `predict` and `export` say of their input and their outputs, and where they write.
#include <cmath>
#include <csignal>

#include "base/file.h"
#include "cli/support.h"
#include "data/array_file.h"

namespace lamina::test {
namespace {

class TablePredictions : public CpuCommandTest {
 protected:
  TablePredictions() {
    WriteRows("t.csv", "key,area,zone,y", 150, [](int row) {
      const double area = 40 + 100 * Random(1).Uniform(row);
      const bool north = Random(2).Bits(row) % 2 == 0;
      return fmt::format("r{},{:.1f},{},{:.1f}", row, area, north ? "north" : "south",
                         3 * area + (north ? 90 : 0));
    });
    WriteTableJob(false);
    LogOf("train t.conf");
  }

  static Outcome PredictOn(const std::string& table, const std::string& flags = "") {
    WriteBytes("new.csv", table);
    Outcome outcome = OnCpu("predict runs/t/model.safetensors new.csv " + flags);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }
};

TEST_F(TablePredictions, WarnOfEachColumnThatIsUnlikeTraining) {
  EXPECT_THAT(PredictOn("area,zone\n100,N\n50,S\n60,north\n").err,
              Mentions("warning", "\"zone\" has an unknown category in 2 of 3 rows", "\"N\""));
  EXPECT_THAT(PredictOn("area,zone\n1076,north\n538,south\n").err,
              Mentions("\"area\" is far outside its training range in 2 of 2 rows", "1076"));
  EXPECT_THAT(PredictOn("area,zone\n,north\n,south\n").err,
              HasSubstr("\"area\" is empty in 2 of 2 rows"));
  EXPECT_THAT(PredictOn("area,zone\n100,\n50,\n").err,
              HasSubstr("\"zone\" is empty in 2 of 2 rows"));
  EXPECT_THAT(PredictOn(ReadBytes("t.csv") + "r,9000,north,0\n").err,
              HasSubstr("range in 1 of 151 rows"));
  WriteBytes("new.csv", "area,zone,y\n100,N,390\n50,S,150\n");
  EXPECT_THAT(LogOf("test runs/t/model.safetensors new.csv"),
              HasSubstr("unknown category in 2 of 2"));

  EXPECT_EQ(PredictOn(ReadBytes("t.csv") + "r,,east,0\n").err, "");
  EXPECT_EQ(PredictOn("area,zone\n170,north\n").err, "");
}

TEST_F(TablePredictions, NameARowWithNoValues) {
  const Outcome outcome = PredictOn("area,zone\n100,north\n,\n60,south\n70,south\n");
  EXPECT_EQ(std::ranges::count(outcome.out, '\n'), 5);
  EXPECT_THAT(outcome.err, HasSubstr("new.csv:3: the row has no value"));
}

TEST_F(TablePredictions, SayThatTheyAreCsvUnderAnotherFormatsName) {
  EXPECT_THAT(PredictOn("area,zone\n100,north\n", "-o p.parquet").err, HasSubstr("gets CSV text"));
}

TEST_F(TablePredictions, KeepEveryId) {
  EXPECT_THAT(PredictOn("key,area,zone\nk1,100,north\n", "--id key --id zone").out,
              testing::StartsWith("key,zone,prediction\nk1,north,3"));
}

TEST_F(TablePredictions, SayThatALayerGivesStandardisedUnits) {
  const std::string rows = "area,zone\n100,north\n";
  const auto value_of = [](const Outcome& outcome) {
    return std::stod(outcome.out.substr(outcome.out.find('\n')));
  };
  const Outcome layer = PredictOn(rows, "--layer out");
  ASSERT_THAT(layer.err, Mentions("standardised units", "multiply by ", " and add "));
  const auto after = [&](const std::string& words) {
    return std::stod(layer.err.substr(layer.err.find(words) + words.size()));
  };
  EXPECT_NEAR(value_of(layer) * after("multiply by ") + after(" and add "),
              value_of(PredictOn(rows)), 1e-3);
  EXPECT_EQ(PredictOn(rows, "--layer loss").err, "");
  EXPECT_THAT(LogOf("export runs/t/model.safetensors --layer out -o t.onnx"),
              HasSubstr("standardised units"));
}

class ArrayPredictions : public CpuCommandTest {
 protected:
  static void TrainToy(const std::string& layers = "") {
    WriteBytes("toy.conf", ToyJobText(layers));
    LogOf("train toy.conf");
  }

  static constexpr const char* kPredict = "lamina predict runs/toy/model.safetensors --device cpu ";
};

TEST_F(ArrayPredictions, NameAnIdOutsideTheVocabulary) {
  WriteBytes("toy.conf", ToyJobText(R"(
    layer { name: "embed" type: kEmbedding embedding_conf { vocab_size: 10 feature_dim: 2 } }
    layer { name: "relu" type: kReLU }
    layer { name: "out" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss })"));
  WriteNpy("train_x.npy", Blob({50, 3}, DType::kInt32));
  WriteNpy("test_x.npy", Blob({21, 3}, DType::kInt32));
  LogOf("train toy.conf");
  for (const std::string id : {"10", "-1", "2.5"}) {
    const Outcome outcome = Shell(fmt::format(R"(printf '0,1,9\n1,2,{}\n' | {} -)", id, kPredict));
    EXPECT_THAT(outcome.err,
                Mentions("warning", "row 2, column 3", "the id " + id, "\"embed\"", "[0, 9]"));
    EXPECT_THAT(outcome.out, testing::ContainsRegex("[0-9]\n,nan,nan,nan\n$"));
  }
  EXPECT_EQ(Shell(fmt::format("echo 0,1,9 | {} -", kPredict)).err, "");
}

TEST_F(ArrayPredictions, SayThatThereIsASecondHeadAndGiveItOnRequest) {
  for (const std::string nets : {"", "include: kTrain"}) {
    TrainToy(R"(
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { name: "kind" type: kSoftmaxLoss }
      layer { name: "back" type: kInnerProduct srclayers: "data" innerproduct_conf { num_output: 6 } }
      layer { name: "copy" type: kMSELoss srclayers: ["back", "data:0"] )" +
             nets + " }");
    const std::string predict = std::string(kPredict) + "test_x.npy ";
    EXPECT_THAT(Shell(predict).err, Mentions("\"kind\"", "without \"copy\"", "--all-outputs"));
    const Outcome all = Shell(predict + "--all-outputs");
    EXPECT_EQ(all.err, "");
    EXPECT_THAT(all.out, testing::StartsWith(
                             "prediction_kind,p_0_kind,p_1_kind,p_2_kind,prediction_0_copy,"));
    EXPECT_EQ(std::ranges::count(all.out, ','), 22 * 9);
    EXPECT_THAT(Shell(predict + "--all-outputs -o p.npy").err, HasSubstr("{output}"));
    ASSERT_EQ(
        Shell(fmt::format("{0}-o '{{output}}.npy' && {0}--layer back -o back.npy", predict)).status,
        0);
    EXPECT_TRUE(ReadBytes("copy.npy") == ReadBytes("back.npy"));

    EXPECT_THAT(LogOf("export runs/toy/model.safetensors -o first.onnx"),
                HasSubstr("without \"copy\""));
    EXPECT_THAT(LogOf("export runs/toy/model.safetensors -o all.onnx --all-outputs"),
                Not(HasSubstr("without")));
    EXPECT_GT(fs::file_size("all.onnx"), fs::file_size("first.onnx") + 36 * sizeof(float));
  }
  EXPECT_THAT(ReadBytes("runs/toy/report.html"), Not(HasSubstr("is analysed")));
}

TEST_F(ArrayPredictions, TakeAnEnsembleForOneHead) {
  TrainToy(R"(
    layer { name: "a" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss_a" type: kSoftmaxLoss include: kTrain }
    layer { name: "b" type: kInnerProduct srclayers: "data" innerproduct_conf { num_output: 3 } }
    layer { name: "loss_b" type: kSoftmaxLoss include: kTrain }
    layer { name: "mean" type: kAdd srclayers: ["a", "b"] exclude: kTrain }
    layer { name: "loss" type: kSoftmaxLoss exclude: kTrain })");
  EXPECT_EQ(Shell(std::string(kPredict) + "test_x.npy").err, "");
}

TEST_F(ArrayPredictions, AddToAFileThatTheShellOpened) {
  TrainToy();
  const std::string rows = Shell(std::string(kPredict) + "test_x.npy").out;
  WriteBytes("all.csv", "old\n");
  ASSERT_EQ(
      Shell(fmt::format(
                "{0} test_x.npy -o /dev/stdout >>all.csv && {0} test_x.npy -o /dev/fd/3 3>>all.csv",
                kPredict))
          .status,
      0);
  EXPECT_EQ(ReadBytes("all.csv"), "old\n" + rows + rows);
}

TEST_F(ArrayPredictions, OverwriteABindMountedFile) {
  if (Shell("touch a b; unshare -rm mount --bind a b").status != 0)
    GTEST_SKIP() << "this user may not mount";
  TrainToy();
  const std::string rows = Shell(std::string(kPredict) + "test_x.npy").out;
  WriteBytes("folder/out.csv", "");
  for (const char* also :
       {"true", "mount --bind folder folder && mount -o remount,ro,bind folder"}) {
    WriteBytes("host.csv", std::string(10'000, 'x'));
    const Outcome outcome =
        Shell(fmt::format("unshare -rm sh -c '{} && mount --bind host.csv folder/out.csv && {} "
                          "test_x.npy -o folder/out.csv'",
                          also, kPredict));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(ReadBytes("host.csv"), rows);
    EXPECT_THAT(Glob("folder/out.csv?*"), testing::IsEmpty());
  }
}

// The first waits for its input while the second runs.
TEST_F(ArrayPredictions, ToOnePathEachLeaveAWholeFileAndNoOther) {
  TrainToy();
  const std::string waits = fmt::format(
      "mkfifo in; {} - -o p.csv <in & exec 3>in; rm in; until [ -e p.csv.lamina-tmp ]; do kill -0 "
      "$! || exit; sleep 0.01; done; ",
      kPredict);
  const Outcome both = Shell(fmt::format(
      "{}{} train_x.npy -o p.csv && cp p.csv second.csv; cat test_x.npy >&3; exec 3>&-; wait $!",
      waits, kPredict));
  EXPECT_EQ(both.status, 0) << both.err;
  EXPECT_EQ(ReadBytes("second.csv"), Shell(std::string(kPredict) + "train_x.npy").out);
  const std::string first = Shell(std::string(kPredict) + "test_x.npy").out;
  EXPECT_EQ(ReadBytes("p.csv"), first);

  EXPECT_EQ(Shell(waits + "sleep 0.1; kill $!; wait $!").status, 128 + SIGTERM);
  EXPECT_EQ(ReadBytes("p.csv"), first);
  EXPECT_THAT(Glob("p.csv?*"), testing::IsEmpty());
}

TEST_F(ArrayPredictions, EndQuietlyWhenTheirReaderLeaves) {
  TrainToy();
  WriteToyData("many", 50'000, 3);
  for (const char* output : {"", "-o /dev/stdout"}) {
    const Outcome outcome =
        Shell(fmt::format("({} many_x.npy {}; echo $? >status) | head -1", kPredict, output));
    EXPECT_EQ(outcome.out, "prediction,p_0,p_1,p_2\n");
    EXPECT_EQ(outcome.err, "");
    EXPECT_EQ(std::stoi(ReadBytes("status")), 128 + SIGPIPE);
  }
}

}  // namespace
}  // namespace lamina::test
