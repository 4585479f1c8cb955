#include "huggingface/support.h"

namespace lamina::test {
namespace {

class TuningImportedModels : public DeviceTest {
 protected:
  // The tiny models are random, so they need a far higher rate than trained ones.
  nlohmann::json Fit(const std::string& arguments, const std::string& model) const {
    const Outcome outcome =
        Lamina(fmt::format("fit {} --from {} --json --set updater.learning_rate.base_lr=0.01",
                           arguments, TinyModel(model).string()));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }

  // Dark and light images, in the binary format of BMP.
  static void WriteImages(const fs::path& folder, int each) {
    constexpr int kPixelBytes = 8 * 8 * 3;
    const std::array<uint32_t, 13> header{54 + kPixelBytes, 0, 54,         40, 8, 8,
                                          24 << 16 | 1,     0, kPixelBytes};
    for (int i = 0; i < 2 * each; ++i) {
      std::string bytes =
          "BM" + std::string(reinterpret_cast<const char*>(header.data()), sizeof header);
      for (int p = 0; p < kPixelBytes; ++p)
        bytes += static_cast<char>(i % 2 * 150 + Random(i).Bits(p) % 100);
      const fs::path shade = folder / (i % 2 == 0 ? "dark" : "light, or white");
      fs::create_directories(shade);
      WriteBytes(shade / fmt::format("{}.bmp", i), bytes);
    }
  }
};
LAMINA_ON_EACH_DEVICE(TuningImportedModels);

TEST_P(TuningImportedModels, AnImportedJobTrainsOnceItsDataIsNamed) {
  WriteReviews();
  WriteImages("photos", 10);
  std::string story;
  for (int i = 0; i < 100; ++i) story += "good bad dog ";
  WriteBytes("story.txt", story);
  for (const auto& [name, data] :
       std::map<std::string, std::string>{{"bert", "reviews.csv"},
                                          {"bert_sentences", "reviews.csv"},
                                          {"gpt2", "story.txt"},
                                          {"vit", "photos"}}) {
    const NamedBlobs before = WeightsOf(ImportTiny(name).model);
    const Outcome outcome =
        Lamina("train imported/job.conf --set layer.data.store_conf.path=" + data);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const std::string weight = "blocks.0.qkv.weight";
    const Blob after = WeightsOf("runs/" + name + "/model.safetensors").at(weight);
    EXPECT_TRUE(Near(after, before.at(weight), 0.01)) << name;
    EXPECT_FALSE(Near(after, before.at(weight), 0)) << name;
  }
}

TEST_P(TuningImportedModels, FitClassifiesTextsAndItsModelExports) {
  WriteReviews();
  const nlohmann::json result = Fit("reviews.csv --target label --metric f1", "bert_sentences");
  EXPECT_EQ(result["f1"], 1.0) << result;
  EXPECT_THAT(ReadBytes("runs/reviews/test_predictions.csv"),
              testing::StartsWith("line,id,text,label,stars,prediction,p_disliked,p_liked\n"));
  EXPECT_THAT(ReadBytes("runs/reviews/report.html"), HasSubstr("fine-tuned on 86 rows"));

  EXPECT_THAT(Lamina("test runs/reviews/model.safetensors").out, HasSubstr("on 24 test rows"));

  // The model alone has all that these need.
  fs::rename("runs/reviews/model.safetensors", "tuned.safetensors");
  fs::remove_all("runs");
  WriteBytes("new.txt", "a very good film\nthe plot bad fun\n");
  const std::string predicted = Lamina("predict tuned.safetensors new.txt").out;
  EXPECT_THAT(predicted, testing::ContainsRegex("\nliked,.*\ndisliked,"));
  ASSERT_EQ(Shell("lamina export tuned.safetensors --format huggingface -o exported").status, 0);
  EXPECT_THAT(ReadBytes("exported/config.json"),
              Mentions("BertForSequenceClassification", "\"1\": \"liked\""));
  EXPECT_FALSE(fs::exists("exported/modules.json"));
  ASSERT_EQ(Shell("lamina import exported -o again").status, 0);
  EXPECT_THAT(Lamina("predict again/model.safetensors new.txt").out,
              testing::ContainsRegex("\nliked,.*\ndisliked,"));
}

TEST_P(TuningImportedModels, FitPredictsNumbersAndScoresAnotherFile) {
  WriteReviews();
  WriteReviews(30, "later.csv");
  const nlohmann::json result =
      Fit("reviews.csv --target stars --test later.csv --column text=text", "roberta");
  EXPECT_EQ(result["test"]["rows"], 30) << result;
  EXPECT_LT(result["test"]["rmse"], 100) << result;  // The mean would miss by 300.
}

TEST_P(TuningImportedModels, FitClassifiesImages) {
  WriteImages("photos", 30);
  EXPECT_EQ(Fit("photos/ --effort quick", "vit")["test"]["accuracy"], 1.0);
  EXPECT_THAT(Predictor("runs/photos/model.safetensors").class_names(),
              ElementsAre("dark", "light, or white"));
}

TEST_P(TuningImportedModels, FitCitesTheUsersOwnLinesForEmptyTexts) {
  std::string table = "text,label\n";
  for (int row = 0; row < 60; ++row)
    table += fmt::format("{},{}\n", row % 7 == 3 ? "" : fmt::format("the cat {}", row), row % 2);
  WriteBytes("gaps.csv", table);
  const Outcome outcome =
      Lamina("fit gaps.csv --target label --from " + TinyModel("bert").string());
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, Mentions("gaps.csv: 9 rows with no text", "lines 5, 12, 19"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("left out")));
  EXPECT_THAT(outcome.err, Not(HasSubstr("test.csv:")));
}

TEST_P(TuningImportedModels, FitRefusesWhatDoesNotApply) {
  WriteReviews();
  WriteImages("photos", 10);
  const auto refusal = [&](const std::string& arguments, const std::string& model = "bert") {
    const Outcome outcome =
        Lamina(fmt::format("fit {} --from {}", arguments, TinyModel(model).string()));
    EXPECT_EQ(outcome.status, 2) << arguments;
    return outcome.err;
  };
  for (const std::string flag :
       {"--folds 3", "--weight stars", "--time-limit 5", "--target stars", "--column id=number"})
    EXPECT_THAT(refusal("reviews.csv --target label " + flag),
                Mentions("cannot go together", flag.substr(0, 6)));
  EXPECT_THAT(refusal("reviews.csv --target label", "vit"), HasSubstr("folder of images"));
  EXPECT_THAT(refusal("reviews.csv --target label", "llama"), HasSubstr("no tokenizer"));
  EXPECT_THAT(refusal("photos"), HasSubstr("takes texts"));
  EXPECT_THAT(refusal("photos --target label", "vit"), HasSubstr("subfolders are the classes"));
}

}  // namespace
}  // namespace lamina::test
