#include "data/tokenizer/decoder.h"

#include <bit>

#include "base/unicode.h"
#include "data/tokenizer/characters.h"
#include "data/tokenizer/settings.h"

namespace lamina::tokenizing {
namespace {

// Takes out the spaces that English does not have before punctuation and contractions.
std::string CleanedUp(std::string text) {
  static constexpr std::pair<const char*, const char*> kChanges[] = {
      {" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
      {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
      {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
  for (const auto& [from, to] : kChanges) text = Replaced(text, from, to);
  return text;
}

bool BeginsCharacter(std::string_view bytes) {
  const auto whole = static_cast<size_t>(std::countl_one(static_cast<uint8_t>(bytes[0])));
  const auto is_valid_with = [&](char filling) {
    return IsUtf8(std::string(bytes).append(whole - bytes.size(), filling));
  };
  return bytes.size() < whole && (is_valid_with('\x80') || is_valid_with('\xBF'));
}

}  // namespace

Decoder MakeDecoder(const Json& settings) {
  if (settings.is_null())
    return [](const std::string& token, bool is_first) { return is_first ? token : ' ' + token; };
  const std::vector<const Json*> steps = StepsOf(settings, "decoders");
  const Json& only = steps.size() == 1 ? *steps[0] : settings;
  if (KindOf(only) == "ByteLevel")
    return [](const std::string& token, bool) { return FromByteLevel(token).value_or(token); };
  if (KindOf(only) != "WordPiece") RefuseKind(KindOf(only), "ByteLevel and WordPiece");
  return [prefix = ValueOr<std::string>(only, "prefix", "##"),
          cleans = ValueOr(only, "cleanup", true)](const std::string& token, bool is_first) {
    const std::string text = is_first                    ? token
                             : token.starts_with(prefix) ? token.substr(prefix.size())
                                                         : ' ' + token;
    return cleans ? CleanedUp(text) : text;
  };
}

std::string TakeText(std::string& bytes, bool more_follows) {
  std::string text;
  std::string_view rest = bytes;
  while (true) {
    const size_t valid = Utf8Prefix(rest);
    text += rest.substr(0, valid);
    rest.remove_prefix(valid);
    if (rest.empty() || (more_follows && BeginsCharacter(rest))) break;
    size_t broken = 1;
    while (broken < rest.size() && BeginsCharacter(rest.substr(0, broken + 1))) ++broken;
    text += "\uFFFD";
    rest.remove_prefix(broken);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

}  // namespace lamina::tokenizing
