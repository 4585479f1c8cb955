#include "data/tokenizer/tokenizer.h"

#include <algorithm>
#include <unordered_set>

#include "base/fail.h"
#include "base/text.h"
#include "base/unicode.h"
#include "data/tokenizer/added_tokens.h"
#include "data/tokenizer/decoder.h"
#include "data/tokenizer/model.h"
#include "data/tokenizer/normalizer.h"
#include "data/tokenizer/post_processor.h"
#include "data/tokenizer/pre_tokenizer.h"
#include "data/tokenizer/settings.h"

namespace lamina {
namespace tokenizing {
namespace {

// Runs `read`, and turns the JSON library's exceptions into an Error.
decltype(auto) Reading(std::string_view place, const auto& read) {
  constexpr size_t kLongestMessage = 160;
  return At(place, [&] {
    try {
      return read();
    } catch (const Json::exception& error) {
      std::string_view message = error.what();
      message = message.substr(0, message.find("; last read"));
      Fail("{}", message.substr(message.find("] ") + 2, kLongestMessage));
    }
  });
}

// Old files do not name it.
std::string KindOfModel(const Json& model) {
  if (model.contains("type")) return KindOf(model);
  if (model.contains("merges")) return "BPE";
  if (model.contains("max_input_chars_per_word")) return "WordPiece";
  return model.at("vocab").is_array() ? "Unigram" : "WordLevel";
}

}  // namespace

// The stages that a text goes through, in order, and then the way back.
struct Pipeline {
  AddedTokens raw_tokens;
  Normalizer normalizer;
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenizer;
  TokenIds vocabulary;
  std::unique_ptr<Model> model;
  Template around;

  TokenIds added_ids;
  std::unordered_map<int32_t, std::string> tokens;
  std::unordered_set<int32_t> special_ids;
  Decoder decoder;
  int32_t size = 0;

  void Read(const Json& file) {
    if (!Member(file, "model").is_object())
      Fail("it has no \"model\", so it is not a tokenizer.json");
    const auto read = [&](const char* part, const auto& take) {
      Reading(fmt::format("its {}", part), [&] { take(Member(file, part)); });
    };
    read("model", [&](const Json& part) { ReadModel(part); });
    read("normalizer", [&](const Json& part) { normalizer = Normalizer(part); });
    read("pre_tokenizer", [&](const Json& part) { pre_tokenizer = PreTokenizer(part); });
    read("post_processor", [&](const Json& part) { around = TemplateOf(part); });
    read("decoder", [&](const Json& part) { decoder = MakeDecoder(part); });
    read("added_tokens", [&](const Json& part) {
      for (const Json& token : part) ReadAddedToken(token);
    });
    if (KindOfModel(file.at("model")) == "BPE" && !pre_tokenizer.is_byte_level())
      Fail("it is BPE with no ByteLevel pre_tokenizer, and Lamina reads only byte-level BPE");
    for (const std::vector<int32_t>* ids : {&around.before, &around.after}) {
      for (const int32_t id : *ids) size = std::max(size, id + 1);
    }
  }

  void ReadModel(const Json& settings) {
    const std::string kind =
        ValueOr(settings, "byte_fallback", false) && KindOfModel(settings) == "BPE"
            ? "BPE with byte_fallback"
            : KindOfModel(settings);
    if (kind != "BPE" && kind != "WordPiece") RefuseKind(kind, "WordPiece and byte-level BPE");
    for (const auto& [token, id] : settings.at("vocab").get_ref<const Json::object_t&>())
      AddToken(vocabulary, token, IdOf(id));
    model = kind == "BPE" ? MakeBpe(settings, vocabulary) : MakeWordPiece(settings, vocabulary);
  }

  void ReadAddedToken(const Json& settings) {
    AddedToken token{settings.at("content").get<std::string>(), IdOf(settings.at("id")),
                     ValueOr(settings, "single_word", false), ValueOr(settings, "lstrip", false),
                     ValueOr(settings, "rstrip", false)};
    token.id = vocabulary.Find(token.text).value_or(token.id);
    AddToken(added_ids, token.text, token.id);
    const bool special = ValueOr(settings, "special", false);
    if (special) special_ids.insert(token.id);
    if (!ValueOr(settings, "normalized", !special)) return raw_tokens.Add(std::move(token));
    tokens[token.id] = token.text = normalizer(token.text);
    normalized_tokens.Add(std::move(token));
  }

  void AddToken(TokenIds& ids, const std::string& token, int32_t id) {
    ids.Add(token, id);
    tokens[id] = token;
    size = std::max(size, id + 1);
  }

  // It may stop once there are more than `most` ids.
  void Encode(std::string_view text, int64_t most, std::vector<int32_t>& ids) const {
    const auto on_token = [&](int32_t id) { ids.push_back(id); };
    const auto on_word = [&](std::string_view word) {
      if (std::ssize(ids) <= most) model->Encode(word, ids);
    };
    const auto on_normalized = [&](std::string_view part) { pre_tokenizer.Split(part, on_word); };
    const auto on_raw = [&](std::string_view part) {
      normalized_tokens.Split(normalizer(part), on_normalized, on_token);
    };
    raw_tokens.Split(text, on_raw, on_token);
  }
};

}  // namespace tokenizing

struct Tokenizer::Parts : tokenizing::Pipeline {};

Tokenizer Tokenizer::FromJson(std::string_view json) {
  const auto parts = std::make_shared<Parts>();
  parts->Read(tokenizing::Reading("it is not JSON", [&] { return nlohmann::json::parse(json); }));
  return Tokenizer(parts);
}

Tokenizer::Truncated Tokenizer::EncodeAtMost(std::string_view text, int64_t most,
                                             bool special_tokens) const {
  if (!IsUtf8(text)) Fail("the text is not UTF-8");
  const auto [before, after] = special_tokens ? parts_->around : tokenizing::Template();
  if (most < std::ssize(before) + std::ssize(after)) {
    Fail("a row of {} has no room for the tokenizer's {} special tokens", Plural(most, "token"),
         before.size() + after.size());
  }
  const int64_t room = most - std::ssize(after);
  std::vector<int32_t> ids = before;
  parts_->Encode(text, room, ids);
  const bool is_cut = std::ssize(ids) > room;
  if (is_cut) ids.resize(room);
  ids.insert(ids.end(), after.begin(), after.end());
  return {std::move(ids), is_cut};
}

std::string Tokenizer::Decode(std::span<const int32_t> ids, bool special_tokens) const {
  StreamDecoder decoder(*this, special_tokens);
  std::string text;
  for (const int32_t id : ids) text += decoder.Add(id);
  return text + decoder.Finish();
}

std::optional<int32_t> Tokenizer::Find(std::string_view token) const {
  const std::optional<int32_t> added = parts_->added_ids.Find(token);
  return added ? added : parts_->vocabulary.Find(token);
}

int32_t Tokenizer::size() const { return parts_->size; }

std::string StreamDecoder::Add(int32_t id) {
  const Tokenizer::Parts& parts = *tokenizer_.parts_;
  const auto token = parts.tokens.find(id);
  if (token == parts.tokens.end() || (!special_tokens_ && parts.special_ids.contains(id)))
    return "";
  held_back_ += parts.decoder(token->second, !std::exchange(started_, true));
  return tokenizing::TakeText(held_back_, true);
}

std::string StreamDecoder::Finish() { return tokenizing::TakeText(held_back_, false); }

}  // namespace lamina
