#include "interop/onnx/import/operators.h"

#include "base/fail.h"
#include "base/unicode.h"
#include "interop/onnx/import/net_builder.h"

namespace lamina::importing {
namespace {

// Each of its numbers or texts.
std::vector<std::string> WordsOf(const onnx::AttributeProto& attribute) {
  std::vector<std::string> words(attribute.strings().begin(), attribute.strings().end());
  for (const int64_t number : attribute.ints()) words.push_back(std::to_string(number));
  if (attribute.type() == onnx::AttributeProto::INT) words.push_back(std::to_string(attribute.i()));
  if (attribute.type() == onnx::AttributeProto::FLOAT) words.push_back(NumberText(attribute.f()));
  if (attribute.type() == onnx::AttributeProto::STRING) words.push_back(attribute.s());
  return words;
}

std::optional<std::string> Refusal(const Operator& known, const onnx::AttributeProto& attribute) {
  for (const std::string_view rule : known.attributes) {
    if (rule == attribute.name()) return std::nullopt;
    if (!rule.starts_with(attribute.name() + "=")) continue;
    const std::string allowed = fmt::format("|{}|", rule.substr(attribute.name().size() + 1));
    for (const std::string& word : WordsOf(attribute)) {
      if (allowed.find("|" + word + "|") == std::string::npos)
        return attribute.name() + " = " + word;
    }
    return std::nullopt;
  }
  return "the attribute " + attribute.name();
}

// No sound attribute is larger, and so arithmetic on them cannot overflow.
int64_t CheckedInt(std::string_view name, int64_t number) {
  if (number < INT32_MIN || number > INT32_MAX) Fail("its attribute {} is {}", name, number);
  return number;
}

}  // namespace

const Value& Node::Input(size_t i) const {
  if (!Has(i)) Fail("it lacks its input {}", i);
  return inputs[i];
}

const Constant& Node::ConstantAt(size_t i) const {
  if (!Input(i)->constant) {
    Fail("its input \"{}\" depends on the data, and Lamina supports only a constant there",
         MendUtf8(proto.input(static_cast<int>(i))));
  }
  return *inputs[i]->constant;
}

const onnx::AttributeProto* Node::Attribute(std::string_view name) const {
  const auto found = std::ranges::find(proto.attribute(), name, &onnx::AttributeProto::name);
  return found == proto.attribute().end() ? nullptr : &*found;
}

int64_t Node::Int(std::string_view name, int64_t usual) const {
  return Attribute(name) != nullptr ? CheckedInt(name, Attribute(name)->i()) : usual;
}

double Node::Real(std::string_view name, double usual) const {
  return Attribute(name) != nullptr ? Attribute(name)->f() : usual;
}

std::string Node::Text(std::string_view name, const std::string& usual) const {
  return Attribute(name) != nullptr ? Attribute(name)->s() : usual;
}

Dims Node::Ints(std::string_view name, const Dims& usual) const {
  if (Attribute(name) == nullptr) return usual;
  Dims numbers;
  for (const int64_t number : Attribute(name)->ints()) numbers.push_back(CheckedInt(name, number));
  return numbers;
}

Dims Node::IntsOrInput(std::string_view name, size_t i, const Dims& usual) const {
  if (Has(i)) return ConstantAt(i).Integers();
  if (Attribute(name) == nullptr) return usual;
  return Constant::List({Attribute(name)->ints().begin(), Attribute(name)->ints().end()})
      .Integers();
}

const Operators& AllOperators() {
  static const Operators kAll = [] {
    Operators all;
    for (const auto add :
         {AddElementwiseOperators, AddShapeOperators, AddProductOperators, AddWindowOperators,
          AddResizeOperators, AddNormOperators, AddRecurrentOperators})
      add(all);
    return all;
  }();
  return kAll;
}

std::vector<std::string> UnsupportedParts(const onnx::NodeProto& node,
                                          const std::function<bool(const std::string&)>& is_read) {
  const std::string& name = node.op_type();
  if (!node.domain().empty() && node.domain() != "ai.onnx") return {node.domain() + "." + name};
  const auto found = AllOperators().find(name);
  if (found == AllOperators().end()) return {name};
  std::vector<std::string> parts;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (const auto refusal = Refusal(found->second, attribute))
      parts.push_back(name + " with " + *refusal);
  }
  for (size_t i = 0; const std::string& output : node.output()) {
    if (++i > found->second.outputs && is_read(output))
      parts.push_back(fmt::format("output {} of {}", i, name));
  }
  return parts;
}

Value WithScores(const Term& before, const AttentionScores& scores, std::function<Value()> make) {
  Term term{before.shape, before.batch};
  term.scores = scores;
  term.make = std::move(make);
  return std::make_shared<Term>(std::move(term));
}

}  // namespace lamina::importing
