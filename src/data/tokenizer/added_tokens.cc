#include "data/tokenizer/added_tokens.h"

#include <algorithm>

#include "data/tokenizer/characters.h"
#include "data/tokenizer/regex.h"

namespace lamina::tokenizing {
namespace {

bool TouchesWord(std::string_view before, std::string_view after) {
  static const Regex word_character(R"(\w)");
  std::string neighbours;
  if (!before.empty()) AppendCharacter(TakeLast(before), neighbours);
  if (!after.empty()) AppendCharacter(TakeFirst(after), neighbours);
  bool found = false;
  word_character.ForEachMatch(neighbours, [&](size_t, size_t) { found = true; });
  return found;
}

}  // namespace

void AddedTokens::Add(AddedToken token) {
  if (token.text.empty()) return;
  std::vector<AddedToken>& alike = by_first_byte_[static_cast<uint8_t>(token.text[0])];
  alike.push_back(std::move(token));
}

const AddedToken* AddedTokens::LongestAt(std::string_view text) const {
  const AddedToken* longest = nullptr;
  for (const AddedToken& token : by_first_byte_[static_cast<uint8_t>(text[0])]) {
    if (text.starts_with(token.text) &&
        (longest == nullptr || token.text.size() > longest->text.size()))
      longest = &token;
  }
  return longest;
}

void AddedTokens::Split(std::string_view text, const std::function<void(std::string_view)>& on_text,
                        const std::function<void(int32_t)>& on_token) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const AddedToken* token = LongestAt(text.substr(at));
    if (token == nullptr) {
      ++at;
      continue;
    }
    std::string_view before = text.substr(0, at);
    at += token->text.size();
    std::string_view after = text.substr(at);
    if (token->single_word && TouchesWord(before, after)) continue;
    before.remove_prefix(std::min(done, before.size()));
    if (token->lstrip) before = WithoutTrailingSpace(before);
    if (token->rstrip) after = WithoutLeadingSpace(after);
    if (!before.empty()) on_text(before);
    on_token(token->id);
    done = text.size() - after.size();
  }
  if (done < text.size()) on_text(text.substr(done));
}

}  // namespace lamina::tokenizing
