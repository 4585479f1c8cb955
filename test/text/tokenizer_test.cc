#include <nlohmann/json.hpp>

#include "text/support.h"

namespace lamina::test {
namespace {

using Json = nlohmann::json;

// What the `tokenizers` library gave.
class AsTheLibrary : public testing::TestWithParam<std::string> {
 protected:
  const Json all_ = Json::parse(ReadBytes(SampleTokenizerPath("expected")));
  const std::vector<std::string> texts_ = all_.at("texts");
  const Json& expected_ = all_.at("tokenizers").at(GetParam());
  const Tokenizer tokenizer_ = SampleTokenizer(GetParam());
};

TEST_P(AsTheLibrary, Encodes) {
  EXPECT_EQ(tokenizer_.size(), expected_.at("size").get<int32_t>());
  EXPECT_EQ(tokenizer_.Encode(texts_[0], false), expected_.at("bare").get<Ids>());
  for (size_t i = 0; i < texts_.size(); ++i) {
    SCOPED_TRACE(texts_[i]);
    EXPECT_EQ(tokenizer_.Encode(texts_[i]), expected_.at("ids").at(i).get<Ids>());
    const auto [ids, is_cut] = tokenizer_.EncodeAtMost(texts_[i], 5);
    EXPECT_EQ(ids, expected_.at("cut_to_5").at(i).get<Ids>());
    EXPECT_EQ(is_cut, expected_.at("ids").at(i).size() > 5);
  }
}

TEST_P(AsTheLibrary, Decodes) {
  for (const Json& each : expected_.at("decoded")) {
    EXPECT_EQ(tokenizer_.Decode(each[0].get<Ids>()), each[1].get<std::string>());
    EXPECT_EQ(tokenizer_.Decode(each[0].get<Ids>(), false), each[2].get<std::string>());
  }
}

INSTANTIATE_TEST_SUITE_P(Tokenizers, AsTheLibrary,
                         testing::Values("bert", "cased", "steps", "added", "gpt2", "roberta",
                                         "llama3", "digits", "splits"),
                         [](const auto& each) { return each.param; });

TEST(Tokenizers, StreamWholeCharacters) {
  const Tokenizer tokenizer = SampleTokenizer("gpt2");
  StreamDecoder decoder(tokenizer);
  std::vector<std::string> pieces;
  const Ids ids = tokenizer.Encode("😀!");
  for (const int32_t id : ids) pieces.push_back(decoder.Add(id));
  EXPECT_THAT(pieces, ElementsAre("", "", "", "😀", "!"));
  EXPECT_EQ(decoder.Add(tokenizer.size()), "");
  EXPECT_EQ(decoder.Add(ids[0]), "");
  EXPECT_EQ(decoder.Finish(), "\uFFFD");
}

TEST(Tokenizers, TakeAVeryLongWord) {
  const Tokenizer tokenizer = SampleTokenizer("gpt2");
  std::string text(100'000, ' ');
  for (int i = 0; i < 30'000; ++i) text += "the";
  EXPECT_EQ(tokenizer.Decode(tokenizer.Encode(text)), text);
}

TEST(Tokenizers, FindTokens) {
  EXPECT_EQ(SampleTokenizer("bert").Find("[SEP]"), 3);
  EXPECT_EQ(SampleTokenizer("added").Find("<mask>"), SampleTokenizer("bert").size());
  EXPECT_EQ(SampleTokenizer("bert").Find("zebra"), std::nullopt);
}

TEST(Tokenizers, RefuseWhatTheyCannotEncode) {
  const Tokenizer tokenizer = SampleTokenizer("bert");
  EXPECT_THAT(ErrorOf([&] { tokenizer.Encode("caf\xE9"); }), HasSubstr("not UTF-8"));
  EXPECT_THAT(ErrorOf([&] { tokenizer.EncodeAtMost("a", 1); }), HasSubstr("2 special tokens"));
}

TEST(Tokenizers, RefuseOtherKindsAndDamageByName) {
  const auto error_with = [](const char* changes) {
    Json file = Json::parse(ReadBytes(SampleTokenizerPath("gpt2")));
    file.merge_patch(Json::parse(changes));
    return ErrorOf([&] { Tokenizer::FromJson(file.dump()); });
  };
  for (const auto& [changes, part, cause] : std::vector<std::array<const char*, 3>>{
           {R"({"model": {"type": "Unigram"}})", "its model", "\"Unigram\""},
           {R"({"model": {"byte_fallback": true}})", "its model", "byte_fallback"},
           {R"({"model": {"end_of_word_suffix": "</w>"}})", "its model", "end_of_word_suffix"},
           {R"({"model": {"dropout": 0.1}})", "its model", "dropout"},
           {R"({"model": {"merges": ["a zebra"]}})", "its model", "\"zebra\""},
           {R"({"model": {"vocab": {"a": -1}}})", "its model", "one is -1"},
           {R"({"model": null})", "\"model\"", "not a tokenizer.json"},
           {R"({"normalizer": {"type": "Precompiled"}})", "its normalizer", "\"Precompiled\""},
           {R"({"pre_tokenizer": {"type": "Metaspace"}})", "its pre_tokenizer", "\"Metaspace\""},
           {R"({"pre_tokenizer": {"type": "Whitespace"}})", "BPE", "only byte-level"},
           {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "("}}})",
            "its pre_tokenizer", "is not valid"},
           {R"({"post_processor": {"type": "Other"}})", "its post_processor", "\"Other\""},
           {R"({"decoder": {"type": "CTC"}})", "its decoder", "\"CTC\""},
           {R"({"added_tokens": [{"id": 1}]})", "its added_tokens", "content"}})
    EXPECT_THAT(error_with(changes), Mentions(part, cause)) << changes;
  EXPECT_THAT(ErrorOf([] { Tokenizer::FromJson("{\"model\": "); }), Mentions("not JSON", "line 1"));
}

}  // namespace
}  // namespace lamina::test
