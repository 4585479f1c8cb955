#include "formula/constants.h"

#include "formula/parse.h"
#include "formula/tokens.h"

namespace lamina::formula {

double EvaluateConstant(std::string_view text, const std::map<std::string, double>& numbers) {
  Graph graph;
  Names names;
  for (const auto& [name, number] : numbers) names[name] = graph.Number(number);
  return Parse(text, graph, names).node().number();  // The graph has folded it.
}

std::vector<std::string> NamesIn(std::string_view text) {
  const std::vector<Token> tokens = Tokenize(text);
  std::vector<std::string> names;
  for (size_t i = 0; i + 1 < tokens.size(); ++i) {
    if (tokens[i].kind == Token::Kind::kName && tokens[i + 1].text != "(")
      names.emplace_back(tokens[i].text);
  }
  return names;
}

}  // namespace lamina::formula
