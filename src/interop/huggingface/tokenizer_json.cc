#include "interop/huggingface/tokenizer_json.h"

#include <sstream>
#include <utility>

#include "base/fail.h"
#include "base/unicode.h"

namespace lamina::huggingface {
namespace {

std::vector<std::string> LinesOf(const std::string& file, const std::string& text) {
  if (!IsUtf8(text)) Fail("{}: it is not UTF-8 text", file);
  std::vector<std::string> lines;
  std::istringstream stream(NormalizeText(text));
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

// Builds a tokenizer.json around a vocabulary, as tokenizer_config.json and its companions say.
class TokenizerBuilder {
 public:
  TokenizerBuilder(Source& source, Settings& settings, Json vocabulary)
      : config_(settings.Open("tokenizer_config.json")),
        special_(settings.Open("special_tokens_map.json")),
        vocabulary_(std::move(vocabulary)) {
    const Json numbered =
        ParseJson("added_tokens.json", source.Text("added_tokens.json").value_or("{}"));
    for (const auto& [content, id] : numbered.items()) Add(id, {{"content", content}}, false);
    for (const auto& [id, token] : config_.Get("added_tokens_decoder").items())
      Add(ParseJson("tokenizer_config.json", id), token, false);
  }

  Json WordPiece() {
    config_.Require("do_basic_tokenize", true);
    const Json unknown = Special("unk_token", "[UNK]");
    const Json first = Special("cls_token", "[CLS]");
    const Json last = Special("sep_token", "[SEP]");
    Special("pad_token", "[PAD]");
    Special("mask_token", "[MASK]");
    return Finish({{"normalizer",
                    {{"type", "BertNormalizer"},
                     {"clean_text", true},
                     {"handle_chinese_chars", config_.Flag("tokenize_chinese_chars", true)},
                     {"strip_accents", config_.Get("strip_accents")},
                     {"lowercase", config_.Flag("do_lower_case", true)}}},
                   {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
                   {"post_processor", {{"type", "BertProcessing"}, {"cls", first}, {"sep", last}}},
                   {"decoder", {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}}},
                   {"model",
                    {{"type", "WordPiece"},
                     {"unk_token", unknown[0]},
                     {"continuing_subword_prefix", "##"},
                     {"max_input_chars_per_word", 100},
                     {"vocab", vocabulary_}}}});
  }

  Json ByteLevelBpe(const std::vector<std::string>& merges, bool is_roberta) {
    config_.Require("add_bos_token", false);
    const Json byte_level{{"type", "ByteLevel"},
                          {"add_prefix_space", config_.Flag("add_prefix_space", false)},
                          {"trim_offsets", true},
                          {"use_regex", true}};
    Json around = byte_level;
    if (is_roberta) {
      around.update({{"type", "RobertaProcessing"},
                     {"cls", Special("cls_token", "<s>")},
                     {"sep", Special("sep_token", "</s>")}});
      around.erase("use_regex");
      Special("unk_token", "<unk>");
      Special("pad_token", "<pad>");
      Special("mask_token", "<mask>", true);
    } else {
      for (const char* role : {"bos_token", "eos_token", "unk_token"})
        Special(role, "<|endoftext|>");
    }
    return Finish({{"normalizer", nullptr},
                   {"pre_tokenizer", byte_level},
                   {"post_processor", around},
                   {"decoder", byte_level},
                   {"model", {{"type", "BPE"}, {"vocab", vocabulary_}, {"merges", merges}}}});
  }

 private:
  void Add(const Json& id, const Json& token, bool special) {
    Json entry{{"id", id},        {"single_word", false},   {"lstrip", false},
               {"rstrip", false}, {"normalized", !special}, {"special", special}};
    entry.update(token);
    entry.erase("__type");
    added_[entry.at("content").get<std::string>()] = entry;
  }

  // Returns the token that has this role, and its id.
  Json Special(const std::string& role, const std::string& usual, bool takes_space_before = false) {
    Json token = special_.Has(role)  ? special_.Get(role)
                 : config_.Has(role) ? config_.Get(role)
                                     : Json(usual);
    if (!token.is_object()) token = {{"content", token}, {"lstrip", takes_space_before}};
    const auto content = token.at("content").get<std::string>();
    if (!added_.contains(content)) {
      if (!vocabulary_.contains(content)) Fail("its vocabulary lacks the {} \"{}\"", role, content);
      Add(vocabulary_[content], token, true);
    }
    return Json::array({content, added_[content]["id"]});
  }

  Json Finish(Json parts) const {
    parts.update({{"version", "1.0"}, {"added_tokens", Json::array()}});
    std::map<int64_t, Json> by_id;
    for (const auto& [content, token] : added_) by_id[token.at("id").get<int64_t>()] = token;
    for (const auto& [id, token] : by_id) parts["added_tokens"].push_back(token);
    return parts;
  }

  Config config_, special_;
  Json vocabulary_;
  std::map<std::string, Json> added_;
};

// Null if the model has no tokenizer.
Json ReadTokenizer(Source& source, Settings& settings, const Architecture& architecture) {
  if (const auto text = source.Text("tokenizer.json")) return ParseJson("tokenizer.json", *text);
  if (const auto text = source.Text("vocab.txt")) {
    Json vocabulary = Json::object();
    for (int64_t id = 0; const std::string& token : LinesOf("vocab.txt", *text))
      vocabulary[token] = id++;
    return TokenizerBuilder(source, settings, std::move(vocabulary)).WordPiece();
  }
  if (const auto text = source.Text("vocab.json")) {
    const std::optional<std::string> listed = source.Text("merges.txt");
    if (!listed) Fail("it has vocab.json, and no merges.txt");
    std::vector<std::string> merges = LinesOf("merges.txt", *listed);
    std::erase_if(merges, [](const std::string& line) {
      return line.empty() || line.starts_with("#version");
    });
    return TokenizerBuilder(source, settings, ParseJson("vocab.json", *text))
        .ByteLevelBpe(merges, architecture.family == "Roberta");
  }
  if (source.Find("tokenizer.model"))
    Fail(
        "its tokenizer.model is of the SentencePiece kind, and Lamina supports only WordPiece and "
        "byte-level BPE");
  return nullptr;
}

}  // namespace

std::optional<std::string> TokenizerJson(Source& source, Settings& settings,
                                         const Pretrained& model) {
  try {
    Json tokenizer = ReadTokenizer(source, settings, model.architecture);
    if (tokenizer.is_null()) return std::nullopt;
    if (model.lowers_case) {
      Json steps = Json::array({Json{{"type", "Lowercase"}}});
      if (!tokenizer["normalizer"].is_null()) steps.push_back(tokenizer["normalizer"]);
      tokenizer["normalizer"] = {{"type", "Sequence"}, {"normalizers", steps}};
    }
    return tokenizer.dump();
  } catch (const Json::exception& error) {
    Fail("the files of its tokenizer are damaged ({})", error.what());
  }
}

}  // namespace lamina::huggingface
