// The rows and labels that a kTextInput with tokens makes of each kind of file.
#include "data/array_file.h"
#include "text/support.h"

namespace lamina::test {
namespace {

class TokenRows : public FolderTest {
 protected:
  struct Rows {
    Ids features;
    std::vector<double> labels;
    std::vector<std::string> classes;
    bool streams;
  };

  // `more` goes into store_conf.
  static Rows Read(const std::string& path, const std::string& text_conf,
                   const std::string& more = "") {
    const Job job = Validated(Job::FromText(fmt::format(
        R"(neuralnet {{ layer {{ name: "data" type: kTextInput
           store_conf {{ path: "{}" batchsize: 1 {} }} text_conf {{ {} }} }} }})",
        path, more, text_conf)));
    LayerSpec layer = SelectNet(job, Phase::kTrain)->layers[0];
    const Feed feed(layer, {});
    Dataset data = feed.Load();
    if (feed.streams())
      feed.ReadRows(std::identity(), data = AllocateRows(feed.spec(), feed.rows()));
    EXPECT_EQ(data.features.dtype(), DType::kInt32);
    feed.Complete(layer.conf);
    const auto& names = layer.conf.store_conf().class_name();
    return {data.features.ToVector<int32_t>(),
            data.labels.ToVector<double>(),
            {names.begin(), names.end()},
            feed.streams()};
  }

  static std::string With(const std::string& tokenizer, const std::string& settings) {
    return fmt::format(R"(tokenizer: "{}" {})", SampleTokenizerPath(tokenizer), settings);
  }

  template <class T>
  static std::string BytesOf(const std::vector<T>& numbers) {
    return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(T)};
  }

  const std::string labelled_ = With("bert", R"(column: "text" label_column: "y" length: 5)");
  const Tokenizer bert_ = SampleTokenizer("bert");
  const Tokenizer gpt2_ = SampleTokenizer("gpt2");
};

TEST_F(TokenRows, OfAPlainTextAreWindows) {
  WriteBytes("a.txt", "\uFEFFthe cat sat\r\non the mat, and the dog");
  const Ids all = bert_.Encode("the cat sat\non the mat, and the dog", false);
  ASSERT_EQ(all.size(), 10U);
  const Rows rows = Read("a.txt", With("bert", "length: 4"));
  EXPECT_EQ(rows.features, Ids(all.begin(), all.begin() + 8));
  EXPECT_EQ(rows.labels, std::vector<double>(all.begin() + 1, all.begin() + 9));
}

TEST_F(TokenRows, OfATableAreCutAndPadded) {
  WriteBytes("a.csv", "y,text\nspam,cat\nHam,\"the cat, the dog\"\nham ,the dog\n,cat\nspam,\n");
  WriteBytes("a.jsonl", R"({"text": "cat", "y": "spam"}
{"y": "Ham", "text": "the cat, the dog"}
{"text": "the dog", "y": "ham"})");
  const int32_t the = *bert_.Find("the"), cat = *bert_.Find("cat"), dog = *bert_.Find("dog");
  for (const char* path : {"a.csv", "a.jsonl"}) {
    const Rows rows = Read(path, labelled_);
    EXPECT_THAT(rows.features, ElementsAre(2, cat, 3, -1, -1, 2, the, cat, *bert_.Find(","), 3, 2,
                                           the, dog, 3, -1));
    EXPECT_THAT(rows.labels, ElementsAre(1, 0, 0));
    EXPECT_THAT(rows.classes, ElementsAre("Ham", "spam"));
  }
}

TEST_F(TokenRows, HaveClassesByNameOrNumberOrElseTargets) {
  WriteBytes("a.csv", "text;y\na;10\nb;9\nc;2,5\n");
  EXPECT_THAT(Read("a.csv", labelled_).classes, ElementsAre("2,5", "9", "10"));
  EXPECT_THAT(Read("a.csv", labelled_ + " targets: true").labels, ElementsAre(10, 9, 2.5));
  const std::string names = R"(class_name: ["POSITIVE", "NEGATIVE"])";
  WriteBytes("a.csv", "text,y\na,negative\nb,0\nc,1\n");
  EXPECT_THAT(Read("a.csv", labelled_, names).labels, ElementsAre(1, 0, 1));
  WriteBytes("a.csv", "text,y\na,negative\nb,positiv\n");
  EXPECT_THAT(ErrorOf([&] { Read("a.csv", labelled_, names); }),
              Mentions("a.csv:3", "\"positiv\""));
}

TEST_F(TokenRows, WithNoLabelColumnPredictTheNextTokenAndThenTheEnd) {
  WriteBytes("a.jsonl", "{\"text\": \" the cat\"}\n{\"text\": \" the cat and the\"}\n");
  const Ids ids = gpt2_.Encode(" the cat and the");
  ASSERT_EQ(ids.size(), 4U);
  const std::string settings = With("gpt2", R"(column: "text" length: 3)");
  Rows rows = Read("a.jsonl", settings + " end_id: 0");
  EXPECT_THAT(rows.features, ElementsAre(ids[0], ids[1], -1, ids[0], ids[1], ids[2]));
  EXPECT_THAT(rows.labels, ElementsAre(ids[1], 0, -1, ids[1], ids[2], ids[3]));
  rows = Read("a.jsonl", settings + " end: 0.5");
  EXPECT_THAT(rows.labels, ElementsAre(ids[1], -1, -1));
}

TEST_F(TokenRows, OfTokenFilesAreTheSameInEveryFormat) {
  const std::vector<uint16_t> narrow{5, 300, 7, 40000, 9};
  const std::vector<uint32_t> wide(narrow.begin(), narrow.end());
  const auto llm_c = [](uint32_t mark) {
    std::vector<uint32_t> header{mark, 1, 5};
    header.resize(256);
    return BytesOf(header);
  };
  WriteBytes("narrow.bin", BytesOf(narrow));
  WriteBytes("wide.ids", BytesOf(wide));
  WriteBytes("c16.bin", llm_c(20240520) + BytesOf(narrow));
  WriteBytes("c32.bin", llm_c(20240801) + BytesOf(wide));
  WriteNpy("a.npy", Blob::From<int64_t>({5}, {5, 300, 7, 40000, 9}));
  for (const auto& [path, settings] :
       std::map<std::string, std::string>{{"narrow.bin", With("gpt2", "")},
                                          {"wide.ids", "id_type: UINT32"},
                                          {"c16.bin", With("gpt2", "")},
                                          {"c32.bin", With("gpt2", "")},
                                          {"a.npy", ""}}) {
    for (const bool streams : {false, true}) {
      const Rows rows = Read(path, settings + " length: 2", fmt::format("stream: {}", streams));
      EXPECT_THAT(rows.features, ElementsAre(5, 300, 7, 40000)) << path;
      EXPECT_THAT(rows.labels, ElementsAre(300, 7, 40000, 9)) << path;
      EXPECT_EQ(rows.streams, streams);
    }
  }
}

TEST_F(TokenRows, AreRefusedWithTheCause) {
  const auto error = [](const std::string& path, const std::string& settings) {
    return ErrorOf([&] { Read(path, settings); });
  };
  WriteBytes("odd.bin", std::string("a\0b", 3));
  WriteBytes("a.csv", "body,y\nthe cat,1\nthe dog,0\n");
  WriteBytes("latin.txt", "the cat\ncaf\xE9");
  WriteNpy("negative.npy", Blob::From<int32_t>({3}, {1, -4, 2}));
  WriteNpy("rows.npy", Blob::From<int32_t>({2, 2}, {1, 2, 3, 4}));
  EXPECT_THAT(error("odd.bin", "id_type: UINT16"), Mentions("odd.bin", "3 bytes", "16 bits"));
  EXPECT_THAT(error("odd.bin", ""), Mentions("odd.bin", "id_type"));
  EXPECT_THAT(error("negative.npy", "length: 2"), HasSubstr("token 2 is negative"));
  EXPECT_THAT(error("rows.npy", "length: 1"), HasSubstr("kArrayInput"));
  EXPECT_THAT(error("latin.txt", With("bert", "length: 1")), HasSubstr("line 2 is not UTF-8"));
  EXPECT_THAT(error("a.csv", With("bert", "length: 1")), HasSubstr("`column`"));
  EXPECT_THAT(error("a.csv", labelled_), Mentions("no column \"text\"", "body"));
  EXPECT_THAT(error("a.csv", R"(column: "body")"), HasSubstr("tokenizer.json"));
  EXPECT_THAT(error("a.csv", R"(column: "body" tokenizer: "a.csv")"),
              Mentions("a.csv", "not JSON"));
}

}  // namespace
}  // namespace lamina::test
