#include "job/parse.h"
#include "support/fixtures.h"
#include "train/planned_job.h"

namespace lamina::test {
namespace {

std::string Replaced(std::string text, const std::string& from, const std::string& to) {
  EXPECT_THAT(text, HasSubstr(from));
  return text.replace(text.find(from), from.size(), to);
}

class Jobs : public FolderTest {
 protected:
  // The error of the toy job with one piece of its text changed.
  static std::string ErrorWith(const std::string& from, const std::string& to) {
    const std::string text = Replaced(ToyJobText(), from, to);
    return ErrorOf([&] { PlannedJob(Job::FromText(text, "toy.conf"), {"cpu"}).ReadData(); });
  }
  static std::string ErrorWithFlag(const std::string& assignment) {
    return ErrorOf([&] { PlannedJob(ToyJob({assignment}), {"cpu"}).ReadData(); });
  }
};

TEST_F(Jobs, AnUnknownWordGetsItsLineAndTheNearestKnownOne) {
  EXPECT_THAT(ErrorWith("num_output: 12", "num_ouput\n\n: 12"),
              Mentions("toy.conf:6:", "num_ouput", "\"num_output\""));
  EXPECT_THAT(ErrorWith("kReLU", "kRelu\n\n"), Mentions("toy.conf:7:", "kRelu", "\"kReLU\""));
  EXPECT_THAT(ErrorWith("kAdam", "kAdm"), Mentions("toy.conf:2:", "kAdm", "\"kAdam\""));
  EXPECT_THAT(ErrorWith("kReLU", "kReLU\nsrclayers: \"fcl\""),
              Mentions("toy.conf:8:", "\"fcl\"", "\"fc1\""));
  EXPECT_THAT(ErrorWith("type: kReLU", "user_type: \"kRelU\""),
              Mentions("toy.conf:7:", "\"kReLU\""));
  EXPECT_THAT(ErrorWith("kReLU", "kReLU negative_slope: 1"), HasSubstr("belongs inside relu_conf"));
  EXPECT_THAT(ErrorWithFlag("disable_pass=fuze"), HasSubstr("\"fuse\""));
}

TEST_F(Jobs, BadSyntaxIsExplained) {
  EXPECT_THAT(ErrorWith("kSoftmaxLoss }", "kSoftmaxLoss"), Mentions("toy.conf:3:", "never closed"));
  EXPECT_THAT(ErrorWith("kSoftmaxLoss }", "kSoftmaxLoss } }"), HasSubstr("closes no block"));
  EXPECT_THAT(ErrorWith("12", "1.5"), Mentions("toy.conf:6:", "num_output takes a whole number"));
  EXPECT_THAT(ErrorWith("\"relu\"", "relu"), HasSubstr("name takes text in quotes"));
  EXPECT_THAT(ErrorWith("\"relu\"", "“relu”"), Mentions("toy.conf:7:", "curly quote"));
  EXPECT_THAT(ErrorWith("kReLU", "kReLU type: kTanh"), HasSubstr("type is written twice"));
  EXPECT_THAT(ErrorWith("kFP32", "kFP32 // strict"), HasSubstr("a comment starts with #"));
}

TEST_F(Jobs, ValuesOutOfRangeAreRefusedWhereTheyStand) {
  EXPECT_THAT(ErrorWith("batchsize: 8", "batchsize: 0"),
              Mentions("toy.conf:4:", "batchsize is 0", "[1, inf)"));
  EXPECT_THAT(ErrorWith("0.02", "nan"), Mentions("toy.conf:2:", "base_lr is nan"));
  EXPECT_THAT(ErrorWith("kReLU", "kDropout dropout_conf { dropout_ratio: 1 }"),
              Mentions("\"relu\"", "[0, 1)"));
  EXPECT_THAT(ErrorWith("num_output: 12", ""),
              Mentions("toy.conf:6:", "needs the field num_output"));
  EXPECT_THAT(ErrorWithFlag("updater.momentum=-1"),
              HasSubstr("--set updater.momentum=-1: momentum is -1"));
  EXPECT_THAT(ErrorWithFlag("layer.loss.softmaxloss_conf.topk=4"), Mentions("topk is 4", "[1, 3]"));
  EXPECT_THAT(ErrorWithFlag("validation_split=0.001"), HasSubstr("none for validation"));
}

TEST_F(Jobs, NetsThatCannotWorkAreRefusedByLayerAndShape) {
  EXPECT_THAT(ErrorWith("num_output: 12", "num_output: 0"),
              Mentions("layer \"fc1\"", "[8, 6]", "[8, 0]"));
  EXPECT_THAT(ErrorWith("\"fc1\"", "\"fc1\" srclayers: \"fc2\""),
              HasSubstr("cycle: fc1 <- fc2 <- relu <- fc1"));
  EXPECT_THAT(ErrorWith("\"relu\"", "\"fc1\""),
              Mentions("toy.conf:7:", "\"fc1\"", "already, at toy.conf:6"));
  EXPECT_THAT(ErrorWith("kReLU", "kAdd srclayers: [\"fc1\", \"data\"]"),
              Mentions("\"relu\"", "[8, 12] and [8, 6]"));
  EXPECT_THAT(ErrorWith("kReLU", "kReshape reshape_conf { shape: [5, -1] }"),
              Mentions("12 values", "[5, -1]"));
  EXPECT_THAT(ErrorWith("kReLU", "kReLU srclayers: \"data:1\""), HasSubstr("int32"));
  EXPECT_THAT(ErrorWith("kReLU", "kReLU srclayers: \"fc1:1\""), HasSubstr("has 1 output"));
  EXPECT_THAT(ErrorWith("kReLU", "kReLU include: kTrain exclude: kTest"),
              HasSubstr("both include and exclude"));
  EXPECT_THAT(ErrorWith("type: kReLU", ""), HasSubstr("needs a type"));
  EXPECT_THAT(ErrorWith("kSoftmaxLoss", "kSoftmax"), HasSubstr("no loss layer"));
  EXPECT_THAT(ErrorWith("kSoftmaxLoss", "kMSELoss"), HasSubstr("Integers are classes"));
  EXPECT_THAT(ErrorWith("train_y", "train_t"), HasSubstr("Floats are targets"));
  EXPECT_THAT(ErrorWith("label_path: \"train_y.npy\"", ""), HasSubstr("give that a label_path"));
  EXPECT_THAT(
      ErrorWith("kSoftmaxLoss }", "kSoftmaxLoss } layer { name: \"again\" type: kSoftmaxLoss }"),
      HasSubstr("no gradient passes back through a loss"));
}

TEST_F(Jobs, BadAxesAndThresholdsGetTheLayerTheValueAndTheRange) {
  const auto error = [](const std::string& layer) {
    return ErrorWith(
        "kReLU }",
        R"(kReshape reshape_conf { shape: [3, 4] } } layer { name: "op" type: )" + layer + " }");
  };
  EXPECT_THAT(error("kSoftmax softmax_conf { axis: 0 }"),
              Mentions("\"op\"", "axis is 0", "[1, 2]", "batch"));
  EXPECT_THAT(error("kLogSoftmax softmax_conf { axis: -3 }"),
              Mentions("\"op\"", "axis is -3", "[-2, -1]"));
  EXPECT_THAT(error("kCudnnSoftmax softmax_conf { axis: 3 }"),
              Mentions("\"op\"", "axis is 3", "[1, 2]"));
  EXPECT_THAT(error("kTrace trace_conf { axis2: 0 }"), Mentions("\"op\"", "axis2 is 0", "[1, 2]"));
  EXPECT_THAT(error("kTrace trace_conf { axis1: 2 }"),
              Mentions("\"op\"", "axis1 is 2 and axis2 is -1"));
  EXPECT_THAT(error("kSoftReLU softrelu_conf { threshold: 0 }"),
              Mentions("\"op\"", "threshold is 0", "(0, inf)"));
}

TEST_F(Jobs, ParamsThatCannotWorkAreRefused) {
  EXPECT_THAT(ErrorWithFlag("layer.fc2.param.0.share_from=fc1.wieght"),
              HasSubstr("\"fc1.weight\"?"));
  EXPECT_THAT(ErrorWithFlag("layer.fc2.param.0.share_from=fc1.weight"),
              Mentions("[3, 12]", "[12, 6]"));
  EXPECT_THAT(ErrorWithFlag("layer.fc2.param.1.name=fc1.bias"), HasSubstr("is taken"));
  EXPECT_THAT(ErrorWithFlag("layer.fc2.param.2.name=third"), HasSubstr("settings for 3 params"));
  EXPECT_THAT(ErrorWithFlag("layer.fc2.param.0.init.value=0"), HasSubstr("init needs a type"));
  EXPECT_THAT(ErrorWithFlag("layer.fc2.param.1.init.type=kUniformSqrtFanIn"),
              HasSubstr("needs a matrix"));
  EXPECT_THAT(
      ErrorWith("kReLU }", R"(kReLU } layer { name: "late" type: kInnerProduct include: kTest
                                      innerproduct_conf { num_output: 12 } })"),
      HasSubstr("nothing would train it"));
}

TEST_F(Jobs, NothingEssentialHasASilentDefault) {
  EXPECT_THAT(ErrorWith("train_steps: 20", ""), HasSubstr("epochs or train_steps"));
  EXPECT_THAT(ErrorWith("train_steps: 20", "train_steps: 20 epochs: 1"), HasSubstr("keep one"));
  EXPECT_THAT(ErrorWith("type: kAdam", ""), HasSubstr("an updater with a type"));
  EXPECT_THAT(ErrorWith("batchsize: 8", ""), HasSubstr("batchsize"));
  EXPECT_THAT(ErrorWithFlag("early_stopping.patience=2"), HasSubstr("needs validation"));
  testing::internal::CaptureStderr();
  const PlannedJob planned(
      ToyJob({"layer.relu.dropout_conf.dropout_ratio=0.1", "updater.momentum=0.9"}), {"cpu"});
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              Mentions("dropout_conf has no effect", "momentum has no effect"));
}

TEST_F(Jobs, LikelyMistakesGetAWarning) {
  testing::internal::CaptureStderr();
  const PlannedJob planned(
      ToyJob({"layer.data@train.store_conf.std_value=255",
              "layer.fc1.innerproduct_conf.num_output=3",
              "layer.fc2.innerproduct_conf.num_output=6", "layer.fc2.param.0.share_from=fc1.weight",
              "layer.fc2.param.0.lr_scale=0", "layer.fc1.param.0.init={ type: kUniform std: 2 }"}),
      {"cpu"});
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              Mentions("in training 0 and 255", "beside share_from", "transpose: true",
                       "only value, low and high"));
}

TEST_F(Jobs, TheModelMustBeAbleToPredictEvenWithTestingOff) {
  EXPECT_THAT(
      ErrorOf([] {
        PlannedJob(ToyJob({"test_steps=0", "layer.data@test.store_conf.batchsize="}), {"cpu"});
      }),
      Mentions("toy.conf:5", "batchsize"));
}

TEST_F(Jobs, ReadAlikeHoweverAnEditorSavesThem) {
  const std::string text = ToyJobText();
  const auto with_line_ends = [&](const std::string& end) {
    std::string changed;
    for (const char c : text) changed += c == '\n' ? end : std::string(1, c);
    return changed;
  };
  std::string utf16 = "\xFF\xFE";
  for (const char c : text) utf16 += std::string{c, '\0'};
  for (const std::string& variant :
       {with_line_ends("\r\n"), with_line_ends(" # é }\r"), "\xEF\xBB\xBF" + text, utf16}) {
    EXPECT_EQ(PrintText(Job::FromText(variant).proto()), PrintText(Job::FromText(text).proto()));
  }
}

TEST_F(Jobs, PathsAreLookedForFromHereAndThenBesideTheJob) {
  WriteBytes("elsewhere/job.conf", "");
  for (const char* path : {"both", "elsewhere/both", "elsewhere/beside"}) WriteBytes(path, "");
  const Job job = Job::FromFile("elsewhere/job.conf");
  EXPECT_EQ(job.Locate("both"), fs::current_path() / "both");
  EXPECT_EQ(job.Locate("beside"), fs::current_path() / "elsewhere/beside");
}

using Overrides = Jobs;

TEST_F(Overrides, ReachEveryLayerOfANameAndReplaceLists) {
  const Job job =
      ToyJob({"layer.data.store_conf.batchsize=3", "layer.data@test.store_conf.path=a b,'c'.npy",
              "layer.data.store_conf.shape=2,3", "layer.loss.srclayers=[fc2, data]",
              "layer.fc1.name=block.0.fc", "layer.block.0.fc.innerproduct_conf.num_output=7",
              "epochs=2", "precision="});
  const auto& layers = job.proto().neuralnet().layer();
  for (const int i : {0, 1}) {
    EXPECT_THAT(layers[i].store_conf().batchsize(), ElementsAre(3));
    EXPECT_THAT(layers[i].store_conf().shape(), ElementsAre(2, 3));
  }
  EXPECT_EQ(layers[0].store_conf().path(), "train_x.npy");
  EXPECT_EQ(layers[1].store_conf().path(), "a b,'c'.npy");
  EXPECT_EQ(layers[2].innerproduct_conf().num_output(), 7);
  EXPECT_THAT(layers[5].srclayers(), ElementsAre("fc2", "data"));
  EXPECT_FALSE(job.proto().has_train_steps());
  EXPECT_FALSE(job.proto().has_precision());
}

TEST_F(Overrides, ExplainTheirMistakes) {
  EXPECT_THAT(ErrorWithFlag("train_step=1"), Mentions("--set train_step=1", "\"train_steps\""));
  EXPECT_THAT(ErrorWithFlag("layer.fc3.name=x"), HasSubstr("no layer \"fc3\""));
  EXPECT_THAT(ErrorWithFlag("train_steps=many"), HasSubstr("whole number"));
  EXPECT_THAT(ErrorWithFlag("train_steps"), HasSubstr("FIELD=VALUE"));
  EXPECT_THAT(ErrorWithFlag("seed.x=1"), HasSubstr("has no fields"));
}

}  // namespace
}  // namespace lamina::test
