#include <fmt/format.h>

#include "formula/constants.h"
#include "formula/parse.h"
#include "net/lone_layer.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

double ValueOfText(const std::string& text) { return formula::EvaluateConstant(text, {{"n", 6}}); }

// For x of [batch, 4, 3], v of [batch, 5] and a param w of [3].
std::string MistakeIn(const std::string& text) {
  formula::Graph graph;
  formula::Names names{{"x", graph.Input(0, {4, 3}, true)},
                       {"v", graph.Input(1, {5}, true)},
                       {"weight", graph.Input(2, {3}, false)}};
  return ErrorOf([&] { Parse(text, graph, names); });
}

std::string Repeated(const std::string& text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST(FormulaSyntax, OperatorsBindAsInPython) {
  for (const auto& [text, value] : std::map<std::string, double>{{"1 + 2 * 3", 7},
                                                                 {"(1 + 2) * 3", 9},
                                                                 {"8 - 4 - 2", 2},
                                                                 {"8 / 4 / 2", 1},
                                                                 {"-n * -2", 12},
                                                                 {"2 - -+1", 3},
                                                                 {"1 + 1 == 2", 1},
                                                                 {"n > 7 || n >= 6 && n != 5", 1},
                                                                 {"1 || 0 && 0", 1},
                                                                 {"1.5e+1-.5", 14.5},
                                                                 {"a = n / 2;\n a = a * a;\ta;", 9},
                                                                 {"floor(pi)", 3},
                                                                 {"pi = 3; pi", 3},
                                                                 {"clamp(n, -inf, 4)", 4}})
    EXPECT_EQ(ValueOfText(text), value) << text;
}

TEST(FormulaSyntax, AMistakeGivesItsColumnAndCause) {
  for (const auto& [text, column, cause] : std::vector<std::tuple<std::string, int, std::string>>{
           {"x * sigmod(x)", 5, R"(did you mean "sigmoid")"},
           {"x * wieght", 5, R"(did you mean "weight")"},
           {"x + v", 3, "[batch, 4, 3] and [batch, 5] do not broadcast"},
           {"where(x > 0, weight, v)", 1, "do not broadcast"},
           {"x - mean(x, 0)", 5, "batch axis"},
           {"sum(x, -3)", 1, "batch axis"},
           {"sum(weight, 0)", 1, "batch axis"},
           {"sum(x, 3)", 1, "has no axis 3"},
           {"sum(x, 1e300)", 1, "has no axis"},
           {"sum(x, 1.5)", 1, "whole number"},
           {"sum(x, x)", 1, "whole number"},
           {"sum(x)", 1, "needs a value and an axis"},
           {"max(x)", 1, "amax(x, axis)"},
           {"exp()", 1, "takes 1 argument"},
           {"relu", 1, "is a function"},
           {"x ^ 2", 3, "pow(x, 2)"},
           {"x ** 2", 3, "pow(x, 2)"},
           {"2x", 1, "is not a number"},
           {"1e999", 1, "out of range"},
           {"0 < x < 1", 7, "chained"},
           {"(x + 1", 7, "it ends where"},
           {"x + 1)", 6, "\")\" stands where"},
           {"", 1, "it ends where"},
           {"e = x;", 7, "no result"},
           {"e = x  f = x; e", 8, "\";\""},
           {"x; x", 4, "name = value"},
           {"x \xC3\x97 2", 3, "stands where"}}) {
    EXPECT_THAT(MistakeIn(text), Mentions(fmt::format("column {} ", column), cause)) << text;
  }
  EXPECT_THAT(MistakeIn("x + oops"), testing::EndsWith("\n    x + oops\n        ^"));
}

TEST(FormulaSyntax, LengthOperationsAndNestingHaveLimits) {
  EXPECT_EQ(ValueOfText("1" + Repeated(" ", formula::kLongestExpression - 1)), 1);
  EXPECT_THAT(MistakeIn("1" + Repeated(" ", formula::kLongestExpression)),
              HasSubstr("at most 4096"));
  EXPECT_EQ(ValueOfText("0" + Repeated("+1", 256)), 256);
  EXPECT_THAT(MistakeIn("x" + Repeated("+1", 257)), HasSubstr("more than 256"));
  EXPECT_EQ(ValueOfText(Repeated("(", 64) + "1" + Repeated(")", 64)), 1);
  for (const char* opener : {"(", "-", "exp("})
    EXPECT_THAT(MistakeIn(Repeated(opener, 1000) + "x"), HasSubstr("nested more than 64"));
}

TEST(FormulaSyntax, TheLayersNamesAreChecked) {
  const auto mistake = [](const std::string& settings, int sources = 1) {
    return ErrorOf([&] {
      LoneLayer(ParseLayer("type: kFormula " + settings), std::vector(sources, BlobSpec{{2, 3}}),
                {});
    });
  };
  EXPECT_THAT(mistake(""), HasSubstr("needs formula_conf"));
  EXPECT_THAT(mistake("formula_conf { expression: 'x' }", 2),
              Mentions("2 sources", "1 input name"));
  EXPECT_THAT(mistake("formula_conf { expression: 'x' learn { name: 'x' } }"),
              HasSubstr("more than one"));
  EXPECT_THAT(mistake("formula_conf { expression: 'x' input: 'a b' }"),
              HasSubstr("cannot be a name"));
  EXPECT_THAT(mistake("formula_conf { expression: 'x' learn { name: 'b' } }"),
              HasSubstr("learns \"b\""));
  EXPECT_THAT(mistake("formula_conf { expression: 'x * b' learn { name: 'b' shape: 4 } }"),
              HasSubstr("[batch, 3] and [4] do not broadcast"));
}

}  // namespace
}  // namespace lamina::test
