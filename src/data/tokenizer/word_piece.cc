// WordPiece: takes the longest token that starts the word, and goes on with the rest.
#include <algorithm>

#include "base/fail.h"
#include "data/tokenizer/characters.h"
#include "data/tokenizer/model.h"
#include "data/tokenizer/settings.h"

namespace lamina::tokenizing {
namespace {

class WordPiece : public Model {
 public:
  WordPiece(const Json& settings, const TokenIds& vocabulary)
      : vocabulary_(vocabulary),
        prefix_(ValueOr<std::string>(settings, "continuing_subword_prefix", "##")),
        most_characters_(ValueOr<int64_t>(settings, "max_input_chars_per_word", 100)) {
    const auto unknown = ValueOr<std::string>(settings, "unk_token", "[UNK]");
    if (!vocabulary.Find(unknown)) Fail("its unk_token \"{}\" is not in its vocab", unknown);
    unknown_ = *vocabulary.Find(unknown);
  }

  void Encode(std::string_view word, std::vector<int32_t>& ids) const override {
    const size_t first = ids.size();
    const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    bool known = std::ranges::count_if(word, starts_character) <= most_characters_;
    while (known && !word.empty()) known = TakeToken(word, ids.size() > first ? prefix_ : "", ids);
    if (known) return;
    ids.resize(first);
    ids.push_back(unknown_);
  }

 private:
  bool TakeToken(std::string_view& word, const std::string& prefix,
                 std::vector<int32_t>& ids) const {
    const std::string whole = prefix + std::string(word);
    for (std::string_view token = whole; token.size() > prefix.size(); TakeLast(token)) {
      if (const std::optional<int32_t> id = vocabulary_.Find(token)) {
        ids.push_back(*id);
        word.remove_prefix(token.size() - prefix.size());
        return true;
      }
    }
    return false;
  }

  const TokenIds& vocabulary_;
  std::string prefix_;
  int64_t most_characters_;
  int32_t unknown_;
};

}  // namespace

std::unique_ptr<Model> MakeWordPiece(const Json& settings, const TokenIds& vocabulary) {
  return std::make_unique<WordPiece>(settings, vocabulary);
}

}  // namespace lamina::tokenizing
