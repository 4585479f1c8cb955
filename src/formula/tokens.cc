#include "formula/tokens.h"

#include <algorithm>
#include <array>

namespace lamina::formula {
namespace {

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

// The token that a text starts with. A number takes in any letters after it, so that "2x" is one
// malformed number.
Token FirstToken(std::string_view text) {
  size_t length = 1;
  const auto take = [&](Token::Kind kind, const auto& belongs) {
    while (length < text.size() && belongs(text[length])) ++length;
    return Token{kind, text.substr(0, length)};
  };
  if (IsLetter(text[0]))
    return take(Token::Kind::kName, [](char c) { return IsLetter(c) || IsDigit(c); });
  if (IsDigit(text[0]) || (text[0] == '.' && text.size() > 1 && IsDigit(text[1]))) {
    return take(Token::Kind::kNumber, [&](char c) {
      const bool in_exponent = text[length - 1] == 'e' || text[length - 1] == 'E';
      return IsLetter(c) || IsDigit(c) || c == '.' || (in_exponent && (c == '-' || c == '+'));
    });
  }
  constexpr std::array<std::string_view, 7> kPairs{"<=", ">=", "==", "!=", "&&", "||", "**"};
  if (std::ranges::count(kPairs, text.substr(0, 2)) > 0) length = 2;
  return take(Token::Kind::kSymbol, [](char c) { return (c & 0xC0) == 0x80; });  // All of UTF-8's.
}

}  // namespace

std::vector<Token> Tokenize(std::string_view text) {
  std::vector<Token> tokens;
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (text.empty()) break;
    tokens.push_back(FirstToken(text));
    text.remove_prefix(tokens.back().text.size());
  }
  tokens.push_back({Token::Kind::kEnd, text});
  return tokens;
}

bool IsName(std::string_view text) {
  return !text.empty() && IsLetter(text[0]) && FirstToken(text).text == text;
}

}  // namespace lamina::formula
