#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::tokenizing {

struct AddedToken {
  std::string text;
  int32_t id;
  bool single_word;  // It is not found inside a word.
  bool lstrip;       // It swallows the white space before it.
  bool rstrip;
};

// Tokens such as [MASK], which are cut out of a text before the rest is split into words.
class AddedTokens {
 public:
  void Add(AddedToken token);

  // Gives the tokens and the text between them, in order. The leftmost wins, and then the longest.
  void Split(std::string_view text, const std::function<void(std::string_view)>& on_text,
             const std::function<void(int32_t)>& on_token) const;

 private:
  const AddedToken* LongestAt(std::string_view text) const;

  std::array<std::vector<AddedToken>, 256> by_first_byte_;
};

}  // namespace lamina::tokenizing
