// Training on texts, and using the model.
#include <nlohmann/json.hpp>

#include "data/array_file.h"
#include "lamina/predictor.h"
#include "model/model_file.h"
#include "text/support.h"

namespace lamina::test {
namespace {

class TextModels : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    WriteReviews("reviews.csv", 60);
  }

  Blob Predicted(const fs::path& model, const std::string& arguments) const {
    const Outcome outcome =
        Lamina(fmt::format("predict {} {} -o out.npy", model.string(), arguments));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return ArrayFile("out.npy").Read(DType::kFloat32);
  }
};
LAMINA_ON_EACH_DEVICE(TextModels);

TEST_P(TextModels, LearnAndNeedNoOtherFile) {
  fs::copy(SampleTokenizerPath("bert"), "tokenizer.json");
  const fs::path model =
      TrainHere(JobWith(ClassifierJob(),
                        {"layer.data.text_conf.tokenizer=tokenizer.json", "updater.type=kAdam",
                         "updater.learning_rate.base_lr=0.01", "train_steps=120"}))
          .model;
  fs::remove("tokenizer.json");
  WriteBytes("new.txt", "\uFEFFthe good cat\r\n\r\nthe bad dog");
  EXPECT_THAT(Lamina(fmt::format("predict {} new.txt", model.string())).out,
              testing::MatchesRegex("prediction,p_down,p_up\nup,[^\n]*\n[^\n]*\ndown,[^\n]*\n"));
  EXPECT_THAT(Lamina(fmt::format("predict {} new.txt", model.string())).err,
              HasSubstr("new.txt:2: it has no text"));
  const Ids good = SampleTokenizer("bert").Encode("the good cat");
  EXPECT_THAT(Shell(fmt::format("lamina tokenize {} new.txt", model.string())).out,
              testing::StartsWith(fmt::format("2 {} {} {} 3\n2 3\n2 ", good[1], good[2], good[3])));
  const Outcome tested = Lamina(fmt::format("test {} reviews.csv --json", model.string()));
  EXPECT_GT(nlohmann::json::parse(tested.out).at("accuracy").get<double>(), 0.95) << tested.err;
}

TEST_P(TextModels, PredictARowAlikeInAnyBatchFileOrBucket) {
  const fs::path model = TrainHere(JobWith(ClassifierJob())).model;
  std::string lines, objects;
  for (int i = 0; i < 60; ++i) {
    lines += Review(i) + '\n';
    objects += nlohmann::json{{"n", i}, {"text", Review(i)}}.dump() + '\n';
  }
  WriteBytes("all.txt", lines);
  WriteBytes("all.jsonl", objects);
  const Blob all = Predicted(model, "all.txt");
  ASSERT_EQ(all.shape(), (Shape{60, 2}));
  EXPECT_FALSE(Near(all.Rows(0, 1), all.Rows(1, 1), 1e-4));
  for (const char* input : {"reviews.csv", "all.jsonl", "- < all.txt",
                            "all.txt --set layer.data.text_conf.buckets=false"})
    EXPECT_TRUE(Near(Predicted(model, input), all, 1e-5)) << input;
  const Predictor predictor(model, {GetParam()});
  for (int i = 0; i < 60; i += 7) {
    const Ids ids = SampleTokenizer("bert").Encode(Review(i));
    EXPECT_TRUE(Near(predictor.PredictRows({"text"}, {{Review(i)}}), all.Rows(i, 1), 1e-5));
    EXPECT_TRUE(
        Near(predictor.Predict(Blob::From({1, std::ssize(ids)}, ids)), all.Rows(i, 1), 1e-5));
  }
  EXPECT_THAT(ErrorOf([&] { predictor.Predict(Blob({1, 41})); }), HasSubstr("up to 40 tokens"));
}

TEST_P(TextModels, GiveAValueForEachStepOfTheLongestText) {
  WriteBytes("story.txt", ReadBytes("reviews.csv"));
  const fs::path model =
      TrainHere(JobWith(LanguageModelJob(""), {"layer.data.store_conf.path=story.txt"})).model;
  WriteBytes("short.txt", " the cat\n");
  WriteBytes("both.txt", " the cat\n the cat and the cat and the cat and the\n");
  const Blob alone = Predicted(model, "short.txt");
  const Blob both = Predicted(model, "both.txt");
  ASSERT_EQ(alone.shape(), (Shape{1, 2, 350}));
  ASSERT_EQ(both.shape(), (Shape{2, 10, 350}));
  const Blob steps = both.Reshaped({20, 350});
  EXPECT_TRUE(Near(steps.Rows(0, 2), alone.Reshaped({2, 350}), 1e-6));
  EXPECT_TRUE(Near(steps.Rows(2, 8), Blob({8, 350}), 0));
  EXPECT_TRUE(Near(steps.Rows(10, 2), alone.Reshaped({2, 350}), 1e-6));
  EXPECT_THAT(Lamina(fmt::format("predict {} short.txt", model.string())).out,
              HasSubstr(",prediction_699\n"));
}

TEST_P(TextModels, PassTheirTokenizerOnAndKeepItOutOfTheJobFile) {
  const fs::path first = TrainHere(JobWith(ClassifierJob(), {"name=first"})).model;
  EXPECT_THAT(ReadBytes("runs/first/job.conf"), Not(HasSubstr("tokenizer_json")));
  Job job = JobWith(ClassifierJob(), {"name=second", "checkpoint_path=" + first.string()});
  job.proto().mutable_neuralnet()->mutable_layer(0)->mutable_text_conf()->clear_tokenizer();
  const fs::path second = TrainHere(job).model;
  EXPECT_EQ(ReadModel(second).job.proto().neuralnet().layer(0).text_conf().tokenizer_json(),
            ReadBytes(SampleTokenizerPath("bert")));
  EXPECT_THAT(ReadBytes("runs/second/job.conf"), Not(HasSubstr("tokenizer_json")));
  const fs::path again = TrainHere(Job::FromFile("runs/second/job.conf", {"name=again"})).model;
  EXPECT_TRUE(Near(WeightsOf(again), WeightsOf(second), 0));
}

TEST_P(TextModels, ReadTestDataAsTheTrainingDataWasRead) {
  WriteBytes("test.csv", "mood,text\nup,good\nup,the good dog\n");
  Job job = JobWith(ClassifierJob());
  auto& layers = *job.proto().mutable_neuralnet()->mutable_layer();
  LayerProto& test = *layers.Add();
  test = layers[0];
  test.clear_text_conf();
  test.set_include(0, kTest);
  test.mutable_store_conf()->set_path("test.csv");
  std::rotate(layers.begin(), layers.end() - 1, layers.end());
  const TrainResult result = TrainHere(job);
  const std::vector<double> up = Predicted(result.model, "test.csv").ToVector<double>();
  EXPECT_NEAR(result.scores.at(Phase::kTest).values.at("loss"), -std::log(up[1] * up[3]) / 2, 1e-5);
}

TEST_P(TextModels, RegressIfTheLossTakesTargets) {
  std::string table = "text,mood\n";
  for (int i = 0; i < 60; ++i) table += Review(i) + (i % 2 == 0 ? ",4\n" : ",1\n");
  WriteBytes("reviews.csv", table);
  const fs::path model =
      TrainHere(
          JobWith(ClassifierJob(), {"layer.loss.type=kMSELoss", "updater.type=kAdam",
                                    "layer.scores.innerproduct_conf.num_output=1",
                                    "updater.learning_rate.base_lr=0.005",
                                    "updater.learning_rate.type=kCosine", "train_steps=1500"}))
          .model;
  EXPECT_TRUE(
      Near(Predicted(model, "reviews.csv").Rows(0, 2), Blob::From<float>({2, 1}, {4, 1}), 0.1));
}

TEST_P(TextModels, RefuseALayerThatWouldReadThePadding) {
  for (const char* layer :
       {"type: kTimePooling", "type: kAttention srclayers: ['embed', 'embed', 'embed']",
        "type: kGRU gru_conf { dim_hidden: 4 last_step: true }"}) {
    const Job job = JobWith(TextJob("bert", R"(column: "text" label_column: "mood")",
                                    fmt::format("layer {{ name: 'mixer' {} }}", layer)));
    EXPECT_THAT(ErrorOf([&] { TrainHere(job); }), Mentions("\"mixer\"", "padding", "kLengths"));
  }
}

}  // namespace
}  // namespace lamina::test
