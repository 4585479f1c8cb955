// The program as a user runs it.
#include <nlohmann/json.hpp>

#include "data/array_file.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

using Json = nlohmann::json;

class Commands : public DeviceTest {
 protected:
  Commands() { WriteBytes("toy.conf", ToyJobText()); }

  Json JsonOf(const std::string& command) const {
    const Outcome outcome = Lamina(command + " --json");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return Json::parse(outcome.out);
  }
};
LAMINA_ON_EACH_DEVICE(Commands);

TEST_P(Commands, TrainTestAndPredictAgree) {
  const Json trained = JsonOf(
      "train toy.conf --workspace 'my run' --seed 3 --threads 1 --set train_steps=30 "
      "--set 'layer.data.store_conf.class_name=[\"a,b\", \"c\", \"d\"]'");
  EXPECT_EQ(trained["step"], 30);
  EXPECT_EQ(trained["rows"], 21);
  EXPECT_EQ(trained["device"], device().name());
  EXPECT_THAT(ReadBytes("my run/job.conf"), Mentions("train_steps: 30", "seed: 3"));
  EXPECT_EQ(JsonOf("test 'my run/model.safetensors' --threads 1")["loss"], trained["loss"]);

  EXPECT_EQ(JsonOf("test 'my run/model.safetensors' --set layer.data.store_conf.path=train_x.npy "
                   "--set layer.data.store_conf.label_path=train_y.npy")["rows"],
            50);

  const Outcome csv = Lamina("predict 'my run/model.safetensors' test_x.npy");
  EXPECT_THAT(csv.out, testing::StartsWith("prediction,\"p_a,b\",p_c,p_d\n"));
  EXPECT_EQ(std::count(csv.out.begin(), csv.out.end(), '\n'), 22);
  EXPECT_EQ(JsonOf("predict 'my run/model.safetensors' test_x.npy -o p.npy")["rows"], 21);
  EXPECT_EQ(ArrayFile("p.npy").shape(), Shape({21, 3}));
  EXPECT_EQ(Lamina("predict 'my run/model.safetensors' test_x.npy -o test_x.npy").status, 2);
  EXPECT_THAT(Lamina("test 'my run/model.safetensors' train_x.npy").err, HasSubstr("--labels"));
}

TEST_P(Commands, CheckShowsThePlanAndWritesNothing) {
  EXPECT_THAT(Lamina("check toy.conf").out,
              Mentions("[8, 12]", "InnerProductLayer", "fuse_activation: fc1+relu", "memory"));
  const Json json = JsonOf("check toy.conf");
  EXPECT_EQ(json["params"], 123);
  EXPECT_GT(json["bytes"], 4 * 123 * 4);
  EXPECT_FALSE(fs::exists("runs"));
}

TEST_P(Commands, GradcheckPassesAndSkipsWhatIsNoDerivative) {
  const Json json = JsonOf(
      "gradcheck toy.conf --set layer.relu.type=kSoftReLU --set "
      "layer.relu.softrelu_conf.gradient_from_output=true");
  std::vector<std::string> statuses;
  for (const Json& layer : json["layers"]) statuses.push_back(layer["status"]);
  EXPECT_THAT(statuses, ElementsAre("ok", "skipped", "ok", "ok"));
}

TEST_P(Commands, BenchTimesTheStepWithOrWithoutData) {
  fs::remove("test_x.npy");
  const Json real = JsonOf("bench toy.conf --layers");
  EXPECT_GT(real["step_us"], 0);
  EXPECT_EQ(real["layers"].back()["name"], "update");
  fs::remove("train_x.npy");
  EXPECT_THAT(Lamina("bench toy.conf --synthetic").err, HasSubstr("must give the shape"));
  EXPECT_GT(JsonOf("bench toy.conf --synthetic --set layer.data.store_conf.shape=9 --set "
                   "layer.loss.type=kMSELoss")["step_us"],
            0);
  EXPECT_FALSE(fs::exists("runs"));
}

TEST_P(Commands, ExitWithTwoForAMistakeAndOneForAFailedRun) {
  const Outcome huge = Lamina(
      "train toy.conf --set layer.fc1.innerproduct_conf.num_output=1000000 "
      "--set layer.fc2.innerproduct_conf.num_output=1000000");
  EXPECT_EQ(huge.status, 2);
  EXPECT_THAT(huge.err,
              Mentions("\"fc2\"", "[1000000, 1000000]", ".0 TB) of memory", "are available"));
  const Outcome below_file = Lamina("train toy.conf --workspace toy.conf/run");
  EXPECT_EQ(below_file.status, 2);
  EXPECT_THAT(below_file.err, Mentions("toy.conf is not a folder"));
  EXPECT_FALSE(fs::exists("runs"));
  const Outcome diverged = Lamina("train toy.conf --set updater.learning_rate.base_lr=1e30");
  EXPECT_EQ(diverged.status, 1);
  EXPECT_THAT(diverged.err, Mentions("step 2", "\"fc2\""));
  EXPECT_EQ(diverged.out, "");
}

TEST_P(Commands, ASignalLeavesACheckpointThatResumesExactly) {
  const std::string train = "lamina train toy.conf --set disp_freq=500 --device " + GetParam();
  const Outcome stopped =
      Shell(train +
            " --set train_steps=1000000000 --json & "
            "until [ -s runs/toy/metrics.jsonl ]; do sleep 0.01; done; kill $!; kill $!; wait $!");
  ASSERT_EQ(stopped.status, 143) << stopped.err;
  const std::string end =
      " --set train_steps=" + std::to_string(Json::parse(stopped.out)["step"].get<int>() + 50);
  EXPECT_THAT(Shell(train + end + " --resume").err, HasSubstr("resuming from"));
  ASSERT_EQ(Shell(train + end + " --workspace whole").status, 0);
  EXPECT_TRUE(ReadBytes("whole/model.safetensors") == ReadBytes("runs/toy/model.safetensors"));
  EXPECT_EQ(ReadBytes("whole/metrics.jsonl"), ReadBytes("runs/toy/metrics.jsonl"));
}

using CommandLine = FolderTest;

TEST_F(CommandLine, EveryCommandHasHelpWithExamples) {
  for (const std::string command :
       {"train", "test", "predict", "check", "bench", "layers", "gradcheck", "new-layer", "fit",
        "export", "generate", "tokenize", "convert", "report", "sweep", "inspect"}) {
    EXPECT_THAT(Shell("lamina --help").out, HasSubstr("  " + command + " "));
    const Outcome help = Shell("lamina " + command + " --help");
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.out, HasSubstr("Examples:\n  lamina " + command));
  }
}

TEST_F(CommandLine, MistakesExitWithTwoAndAHint) {
  WriteBytes("toy.conf", ToyJobText());
  for (const auto& [arguments, hint] : std::vector<std::pair<std::string, std::string>>{
           {"", "Commands"},
           {"trian toy.conf", "\"train\"?"},
           {"train", "JOB is required"},
           {"train toy.conf --resum", "\"--resume\"?"},
           {"train toy.conf other.conf", "other.conf"},
           {"train missing.conf", "missing.conf: cannot open"},
           {"train train_x.npy", "binary file"},
           {"train toy.conf --device tpu", "unknown device"},
           {"train toy.conf --device gpu:99", "gpu:99 was asked for"},
           {"train toy.conf --threads 0", "--threads"},
           {"train toy.conf --seed -1", "--seed"},
           {"predict toy.conf train_x.npy", "not a safetensors file"},
           {"new-layer 3d", "start with a letter"},
           {"new-layer kReLU", "built-in"},
           {"layers kRelu", "\"kReLU\"?"}}) {
    const Outcome outcome = Shell("lamina " + arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(hint));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST_F(CommandLine, LayersListsTypesAndTheirDefaults) {
  EXPECT_THAT(Shell("lamina layers").out, Mentions("kArrayInput", "kCudnnSoftmax", "kMSELoss"));
  EXPECT_THAT(Shell("lamina layers kDropout").out,
              Mentions("dropout_ratio", "[0, 1)", "default 0.5", "chance"));
}

TEST_F(CommandLine, TheReferenceInTheDocsIsCurrent) {
  EXPECT_TRUE(Shell("lamina layers --markdown").out ==
              ReadBytes(SourceFolder() / "docs/reference.md"))
      << "run: build/lamina layers --markdown > docs/reference.md";
}

TEST_F(CommandLine, VersionListsTheBackEnds) {
  EXPECT_THAT(Shell("lamina --version").out,
              Mentions("lamina 0.", "OpenBLAS", "protobuf", "\ncuda ", "\ncudnn "));
}

TEST_F(CommandLine, ProgressIsABarOnATerminalAndLinesInAPipe) {
  WriteBytes("toy.conf", ToyJobText());
  const std::string piped = Shell("lamina train toy.conf --device cpu").err;
  EXPECT_THAT(piped, Mentions("step  7/20", "rows/s"));
  EXPECT_EQ(piped.find_first_of("\r\x1b"), std::string::npos);
  EXPECT_THAT(
      Shell("TERM=xterm script -qec 'lamina train toy.conf --device cpu' /dev/null </dev/null").out,
      Mentions("\r[#", "loss", "rows/s", "s left"));
}

TEST_F(CommandLine, AFullDiskIsAFailedRun) {
  const Outcome outcome = Shell("lamina layers >/dev/full");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("No space left"));
}

TEST_F(CommandLine, TheMlpExampleLearnsItsSpirals) {
  const Outcome outcome = Shell("mlp_example");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_GT(std::stod(outcome.out.substr(std::string("validation accuracy").size())), 0.97);
}

}  // namespace
}  // namespace lamina::test
