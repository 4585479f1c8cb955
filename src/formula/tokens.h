#pragma once

#include <string_view>
#include <vector>

namespace lamina::formula {

struct Token {
  enum class Kind { kName, kNumber, kSymbol, kEnd };

  Kind kind;
  std::string_view text;  // A part of the expression.
};

// The last token is kEnd. Anything that is not a name or a number is a symbol, so it never fails.
std::vector<Token> Tokenize(std::string_view text);

bool IsName(std::string_view text);

}  // namespace lamina::formula
