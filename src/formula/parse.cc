// Recursive descent, with a function for each rule:
//   formula     = { name "=" or ";" } or [ ";" ]
//   or          = and { "||" and }
//   and         = comparison { "&&" comparison }
//   comparison  = sum [ ( "<" | "<=" | ">" | ">=" | "==" | "!=" ) sum ]
//   sum         = product { ( "+" | "-" ) product }
//   product     = signed { ( "*" | "/" ) signed }
//   signed      = ( "-" | "+" ) signed | operand
//   operand     = number | name | name "(" or { "," or } ")" | "(" or ")"
#include "formula/parse.h"

#include <algorithm>
#include <charconv>
#include <numbers>

#include "base/fail.h"
#include "base/text.h"
#include "formula/builtins.h"
#include "formula/tokens.h"

namespace lamina::formula {
namespace {

Value IsTrue(Value x) { return Apply(Function::kNotEqual, {x, x.graph->Number(0)}); }

Value Combine(std::string_view symbol, Value a, Value b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  if (symbol == "<") return Less(a, b);
  if (symbol == "<=") return LessEqual(a, b);
  if (symbol == ">") return Less(b, a);
  if (symbol == ">=") return LessEqual(b, a);
  if (symbol == "==") return Equal(a, b);
  if (symbol == "!=") return Apply(Function::kNotEqual, {a, b});
  return Apply(symbol == "&&" ? Function::kMin : Function::kMax, {IsTrue(a), IsTrue(b)});
}

// For what people bring from other languages.
std::string_view AdviceOn(std::string_view symbol) {
  if (symbol == "^" || symbol == "**") return "; write a power as pow(x, 2)";
  if (symbol == "=") return R"(; "==" compares, and a statement before this one must end in ";")";
  if (symbol == "?" || symbol == "if") return "; write a choice as where(condition, a, b)";
  if (symbol == "&" || symbol == "and" || symbol == "|" || symbol == "or")
    return R"(; conditions are joined with "&&" and "||")";
  return "";
}

class Parser {
 public:
  Parser(std::string_view text, Graph& graph, Names& names)
      : text_(text), tokens_(Tokenize(text)), graph_(graph), names_(names) {}

  Value Formula() {
    while (Peek().kind == Token::Kind::kName && tokens_[next_ + 1].text == "=") {
      const std::string name(Peek().text);
      next_ += 2;
      const Value value = Or();
      if (Peek().kind != Token::Kind::kEnd) Expect(";", "an operator or \";\"");
      if (Peek().kind == Token::Kind::kEnd)
        Refuse(Peek(),
               fmt::format("it has no result; end it with an expression, such as \"; {}\"", name));
      names_.insert_or_assign(name, value);
    }
    const Value result = Or();
    if (Accept({";"}) != nullptr && Peek().kind != Token::Kind::kEnd)
      Refuse(Peek(),
             "the result has been given already; a statement has the form \"name = value;\"");
    if (Peek().kind != Token::Kind::kEnd) Unexpected("an operator or the end");
    return result;
  }

 private:
  using Symbols = std::initializer_list<std::string_view>;

  Value Or() { return LeftToRight({"||"}, &Parser::And); }
  Value And() { return LeftToRight({"&&"}, &Parser::Comparison); }
  Value Sum() { return LeftToRight({"+", "-"}, &Parser::Product); }
  Value Product() { return LeftToRight({"*", "/"}, &Parser::Signed); }

  Value Comparison() {
    const Symbols symbols{"<", "<=", ">", ">=", "==", "!="};
    const Value left = Sum();
    const Token* symbol = Accept(symbols);
    if (symbol == nullptr) return left;
    const Value right = Sum();
    if (const Token* second = Accept(symbols))
      Refuse(*second, "comparisons cannot be chained; write a < b && b < c");
    return Operation(*symbol, [&] { return Combine(symbol->text, left, right); });
  }

  Value LeftToRight(Symbols symbols, Value (Parser::*operand)()) {
    Value left = (this->*operand)();
    while (const Token* symbol = Accept(symbols)) {
      const Value right = (this->*operand)();
      left = Operation(*symbol, [&] { return Combine(symbol->text, left, right); });
    }
    return left;
  }

  // Every recursion comes through here.
  Value Signed() {
    if (depth_++ > kDeepestNesting)
      Refuse(Peek(), fmt::format("it is nested more than {} deep", kDeepestNesting));
    const Token* sign = Accept({"-", "+"});
    const Value value = sign != nullptr ? Signed() : Operand();
    --depth_;
    return sign != nullptr && sign->text == "-" ? Operation(*sign, [&] { return -value; }) : value;
  }

  Value Operand() {
    if (Accept({"("}) != nullptr) {
      const Value value = Or();
      Expect(")", "an operator or \")\"");
      return value;
    }
    const Token& token = Peek();
    if (token.kind != Token::Kind::kNumber && token.kind != Token::Kind::kName)
      Unexpected("a number, a name or \"(\"");
    ++next_;
    if (token.kind == Token::Kind::kNumber) return Number(token);
    return Accept({"("}) != nullptr ? Call(token) : Named(token);
  }

  Value Number(const Token& token) {
    double number = 0;
    const auto [stop, error] = std::from_chars(token.text.begin(), token.text.end(), number);
    if (stop != token.text.end())
      Refuse(token, fmt::format("\"{}\" is not a number; a product needs its \"*\"", token.text));
    if (error != std::errc()) Refuse(token, fmt::format("{} is out of range", token.text));
    return graph_.Number(number);
  }

  Value Named(const Token& token) {
    const std::string name(token.text);
    if (const auto found = names_.find(name); found != names_.end()) return found->second;
    if (name == "pi") return graph_.Number(std::numbers::pi);
    if (name == "inf") return graph_.Number(HUGE_VAL);
    if (std::ranges::count(BuiltinNames(), name) > 0)
      Refuse(token, fmt::format("{0} is a function, and needs its arguments, as in {0}(x)", name));
    if (Peek().text == "=" && depth_ > 1)
      Refuse(token, "arguments go by position, as in mean(x, 1), and \"==\" compares");
    std::vector<std::string> known;
    for (const auto& [other, value] : names_) known.push_back(other);
    const std::string near = Suggest(name, known);
    Refuse(token,
           fmt::format("unknown name \"{}\"{}{}", name, near,
                       near.ends_with('?') ? "" : ". Declare others with learn or constant"));
  }

  Value Call(const Token& name) {
    std::vector<Value> arguments;
    if (Accept({")"}) == nullptr) {
      arguments.push_back(Or());
      while (Accept({","}) != nullptr) arguments.push_back(Or());
      Expect(")", "an operator, \",\" or \")\"");
    }
    return Operation(name, [&] { return CallBuiltin(std::string(name.text), arguments); });
  }

  // Counts the operation, and places its errors at the token.
  template <class Make>
  Value Operation(const Token& token, const Make& make) {
    if (++operations_ > kMostOperations) {
      Refuse(token, fmt::format("it has more than {} operators and calls; divide it among layers",
                                kMostOperations));
    }
    try {
      return make();
    } catch (const Error& error) {
      Refuse(token, error.what());
    }
  }

  const Token& Peek() const { return tokens_[next_]; }

  const Token* Accept(Symbols symbols) {
    return std::ranges::count(symbols, Peek().text) > 0 ? &tokens_[next_++] : nullptr;
  }

  void Expect(std::string_view symbol, std::string_view wanted) {
    if (Accept({symbol}) == nullptr) Unexpected(wanted);
  }

  [[noreturn]] void Unexpected(std::string_view wanted) const {
    const Token& token = Peek();
    if (token.kind == Token::Kind::kEnd)
      Refuse(token, fmt::format("it ends where {} is needed", wanted));
    Refuse(token, fmt::format("{:?} stands where {} is needed{}", token.text, wanted,
                              AdviceOn(token.text)));
  }

  // The message shows the text around the token, with a mark under it.
  [[noreturn]] void Refuse(const Token& token, std::string_view cause) const {
    constexpr size_t kAround = 60;
    const auto offset = static_cast<size_t>(token.text.data() - text_.data());
    const size_t first = offset - std::min(offset, kAround);
    std::string shown(text_.substr(first, offset - first + kAround));
    std::ranges::replace_if(
        shown, [](char c) { return c > 0 && c < ' '; }, ' ');
    std::ranges::replace_if(
        shown, [](char c) { return c < ' ' || c > '~'; }, '?');
    Fail("column {} of the expression: {}\n    {}\n    {:>{}}", offset + 1, cause, shown, '^',
         offset - first + 1);
  }

  std::string_view text_;
  std::vector<Token> tokens_;
  Graph& graph_;
  Names& names_;
  size_t next_ = 0;
  int depth_ = 0;
  int operations_ = 0;
};

}  // namespace

Value Parse(std::string_view text, Graph& graph, Names& names) {
  if (text.size() > kLongestExpression) {
    Fail("the expression is {} characters long, and may have at most {}", text.size(),
         kLongestExpression);
  }
  return Parser(text, graph, names).Formula();
}

}  // namespace lamina::formula
