#include "job/arguments.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "formula/constants.h"
#include "formula/tokens.h"
#include "job/override.h"
#include "job/schema.h"
#include "lamina/layer.h"

namespace lamina {
namespace {

constexpr const char* kIndex = "index";
constexpr size_t kLongestValue = 1000;  // In characters.
constexpr size_t kLongestList = 64;

std::string_view WithoutSpaces(std::string_view text) {
  constexpr const char* kSpaces = " \t\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

bool IsQuote(char c) { return c == '\'' || c == '"'; }

bool IsQuotedWord(std::string_view text) {
  return text.size() > 1 && IsQuote(text[0]) && text.find(text[0], 1) == text.size() - 1;
}

// The items of "[a, max(b, c)]", in which the brackets are optional.
std::vector<std::string_view> ItemsOfList(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) {
    text = WithoutSpaces(text.substr(1, text.size() - 2));
    if (text.empty()) return {};
  }
  std::vector<std::string_view> items;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (IsQuote(text[i])) {
      i = text.find(text[i], i + 1);
      if (i == std::string_view::npos) Fail("a quote is never closed");
    } else if (text[i] == '(' || text[i] == ')') {
      depth += text[i] == '(' ? 1 : -1;
    } else if (text[i] == ',' && depth == 0) {
      items.push_back(WithoutSpaces(text.substr(start, i - start)));
      start = i + 1;
    }
  }
  items.push_back(WithoutSpaces(text.substr(start)));
  return items;
}

// One `arg`, `set` or `when`.
struct WrittenEntry {
  std::string line;
  std::string place;  // `job.conf:7: layer "fc": arg "width = 8"`
};

WrittenEntry EntryAt(const WrittenAt& at, const char* field, int index, const std::string& text) {
  constexpr size_t kLongestShown = 200;
  const std::string line = at.line_of(index < 0 ? field : fmt::format("{}[{}]", field, index));
  return {line, fmt::format("{}: {}: {} \"{}\"", line, at.owner, field,
                            text.size() > kLongestShown ? "..." : text)};
}

// Of a number that a field of integers is to hold. Arithmetic such as 0.1 * 30 is not quite exact.
std::string WholeNumberText(const pb::FieldDescriptor& field, double number) {
  const double whole = std::round(number);
  if (std::abs(number - whole) > 1e-12 * std::abs(whole))
    Fail("it comes to {}, and {} takes a whole number", number, field.name());
  return fmt::format("{:.0f}", whole + 0.0);  // Never "-0".
}

}  // namespace

NameAndValue SplitAtEquals(std::string_view text) {
  const size_t equals = text.find('=');
  NameAndValue split{std::string(WithoutSpaces(text.substr(0, equals))), std::nullopt};
  if (equals != std::string_view::npos) split.value = WithoutSpaces(text.substr(equals + 1));
  return split;
}

Scope::Scope(const BlockProto& block, const WrittenAt& block_at, const LayerProto& use,
             const WrittenAt& use_at, const Scope& around)
    : repetition_(around.repetition_) {
  std::vector<std::string> declared;
  for (int i = 0; i < block.arg_size(); ++i) {
    const std::string& name = declared.emplace_back(SplitAtEquals(block.arg(i)).name);
    const auto refuse = [&](const char* why) {
      Fail("{}: {}", EntryAt(block_at, "arg", i, block.arg(i)).place, why);
    };
    if (!formula::IsName(name)) refuse("write it as \"name\", or as \"name = default\"");
    if (name == kIndex || name == "true" || name == "false")
      refuse("that name has a meaning already; choose another");
    if (!own_.emplace(name, std::nullopt).second) refuse("the block has this argument already");
  }

  std::map<std::string, Value> given;
  for (int i = 0; i < use.arg_size(); ++i) {
    const WrittenEntry entry = EntryAt(use_at, "arg", i, use.arg(i));
    const NameAndValue arg = SplitAtEquals(use.arg(i));
    At(entry.place, [&] {
      if (!arg.value) Fail("write it as \"name = value\"");
      if (!own_.contains(arg.name)) {
        Fail(R"(block "{}" has no argument "{}"{})", block.name(), arg.name,
             Suggest(arg.name, declared));
      }
      if (!given.emplace(arg.name, around.Evaluate(*arg.value, entry.line)).second)
        Fail("{} is given twice", arg.name);
    });
  }

  for (int i = 0; i < block.arg_size(); ++i) {
    const NameAndValue arg = SplitAtEquals(block.arg(i));
    if (given.contains(arg.name)) {
      own_[arg.name] = std::move(given[arg.name]);
    } else if (arg.value) {
      const WrittenEntry entry = EntryAt(block_at, "arg", i, block.arg(i));
      own_[arg.name] = At(entry.place, [&] { return Evaluate(*arg.value, entry.line); });
    } else {
      Fail(R"({0}: block "{1}" has no default for {2}; add arg: "{2} = ...")", use_at.Place(),
           block.name(), arg.name);
    }
  }
}

bool Scope::Keeps(const LayerProto& layer, const WrittenAt& at) const {
  if (!layer.has_when()) return true;
  const WrittenEntry entry = EntryAt(at, "when", -1, layer.when());
  return At(entry.place, [&] { return NumberOf(Evaluate(layer.when(), entry.line)) != 0; });
}

std::map<std::string, std::string> Scope::ApplySettings(
    LayerProto& layer, const WrittenAt& at,
    const std::function<bool(const std::string& path)>& wanted) const {
  std::map<std::string, std::string> lines;
  for (int i = 0; i < layer.set_size(); ++i) {
    NameAndValue setting = SplitAtEquals(layer.set(i));
    if (!wanted(setting.name)) continue;
    const WrittenEntry entry = EntryAt(at, "set", i, layer.set(i));
    At(entry.place, [&] {
      if (!setting.value) Fail("write it as \"field = value\"");
      const std::string first = setting.name.substr(0, setting.name.find('.'));
      if (first == "arg" || first == "set" || first == "when")
        Fail("{} takes expressions itself; write it as a field of the layer", first);
      const Value value = Evaluate(*setting.value, entry.line);
      LayerType built_in = kUserLayer;
      if (setting.name == "type" && value.size() == 1 && value[0].word &&
          !LayerType_Parse(*value[0].word, &built_in) &&
          Registry::Global().Find<Layer>(*value[0].word) != nullptr) {
        setting.name = "user_type";
      }
      const auto text = [&](const pb::FieldDescriptor& field) { return TextFor(field, value); };
      for (const std::string& field : AssignField(layer, setting.name, text))
        lines[field] = entry.line;
    });
  }
  return lines;
}

Scope::Value Scope::Evaluate(std::string_view text, const std::string& line) const {
  if (text.size() > kLongestValue)
    Fail("a value may have at most {} characters", FormatCount(kLongestValue));
  Value list;
  for (const std::string_view item : ItemsOfList(WithoutSpaces(text))) {
    const Value value = EvaluateItem(item, line);
    list.insert(list.end(), value.begin(), value.end());
    if (list.size() > kLongestList) Fail("a list may have at most {} items", kLongestList);
  }
  return list;
}

Scope::Value Scope::EvaluateItem(std::string_view text, const std::string& line) const {
  if (text.empty()) Fail("a value is missing");
  const auto word = [&](std::string_view letters) {
    return Value{{.word = std::string(letters), .scope = this, .line = line}};
  };
  if (IsQuotedWord(text)) return word(text.substr(1, text.size() - 2));
  if (formula::IsName(text)) return Find(std::string(text)).value_or(word(text));
  if (const NameAndValue second = SplitAtEquals(text);
      formula::IsName(second.name) && second.value && !second.value->starts_with('=')) {
    Fail(R"(one string holds one "name = value", as in ["a = 1", "b = 2"]; to compare, write ==)");
  }
  return {{.number = Calculate(WithWordsCompared(text))}};
}

// Formulas know only numbers, so each "activation != none" becomes 1 or 0 first.
std::string Scope::WithWordsCompared(std::string_view text) const {
  std::string compared(text);
  const std::vector<formula::Token> tokens = formula::Tokenize(text);
  for (size_t i = 0; i + 3 < tokens.size(); ++i) {
    const std::string_view name = tokens[i].text, sign = tokens[i + 1].text;
    std::string_view other = tokens[i + 2].text;
    if ((sign != "==" && sign != "!=") || !arguments_->contains(std::string(name))) continue;
    if (IsQuote(other[0])) {
      other = text.substr(other.data() - text.data());
      other = other.substr(0, other.find(other[0], 1) + 1);
    }
    if (!formula::IsName(other) && !IsQuotedWord(other)) continue;
    const Value left = EvaluateItem(name, ""), right = EvaluateItem(other, "");
    if (left.size() != 1 || right.size() != 1 || !left[0].word || !right[0].word) continue;
    const size_t start = name.data() - text.data();
    const size_t length = other.data() + other.size() - name.data();
    compared.replace(start, length, length, ' ');  // Which keeps the columns for messages.
    compared[start] = (left[0].word == right[0].word) == (sign == "==") ? '1' : '0';
  }
  return compared;
}

double Scope::Calculate(std::string_view text) const {
  std::map<std::string, double> numbers;
  bool all_known = true;
  for (const std::string& name : formula::NamesIn(text)) {
    const std::optional<Value> value = Find(name);
    if (value) numbers[name] = NumberOf(*value);
    all_known &= value.has_value();
  }
  if (!all_known) {  // So that the error can suggest the nearest.
    for (const std::string& name : KnownNames()) numbers.emplace(name, 0);
  }
  const double number = formula::EvaluateConstant(text, numbers);
  if (!std::isfinite(number)) Fail("it comes to {}, and must be a finite number", number);
  return number;
}

std::optional<Scope::Value> Scope::Find(const std::string& name) const {
  if (name == "true" || name == "false") return Value{{.number = name == "true" ? 1.0 : 0.0}};
  if (name == kIndex) {
    repetition_->index_was_read = true;
    return Value{{.number = static_cast<double>(repetition_->index)}};
  }
  const auto found = arguments_->find(name);
  if (found == arguments_->end()) return std::nullopt;
  if (!found->second) Fail("a default may use only the arguments before it, and not {}", name);
  return found->second;
}

std::vector<std::string> Scope::KnownNames() const {
  std::vector<std::string> names{kIndex, "true", "false"};
  for (const auto& [name, value] : *arguments_) names.push_back(name);
  return names;
}

double Scope::NumberOf(const Value& value) {
  if (value.size() != 1) Fail("a list of {} stands where one number is needed", value.size());
  const Item& item = value[0];
  if (item.word) {
    Fail("\"{}\", at {}, is neither a number nor an argument{}", *item.word, item.line,
         Suggest(*item.word, item.scope->KnownNames()));
  }
  return item.number;
}

std::string Scope::TextFor(const pb::FieldDescriptor& field, const Value& value) {
  if (field.message_type() != nullptr)
    Fail("{} is a group of fields; name one of them after a dot", Spelling(field));
  if (!field.is_repeated() && value.size() != 1)
    Fail("{} takes one value, and this is a list of {}", field.name(), value.size());
  std::vector<std::string> items;
  for (const Item& item : value) items.push_back(TextFor(field, item));
  return fmt::format("{}", fmt::join(items, ", "));
}

std::string Scope::TextFor(const pb::FieldDescriptor& field, const Item& item) {
  switch (field.cpp_type()) {
    case pb::FieldDescriptor::CPPTYPE_STRING:
      return Quoted(item.word.value_or(fmt::format("{}", item.number)));
    case pb::FieldDescriptor::CPPTYPE_ENUM: {
      const pb::EnumDescriptor& words = *field.enum_type();
      if (!item.word) {
        Fail("it comes to {}, and {} takes a word such as {}", item.number, field.name(),
             words.value(0)->name());
      }
      if (words.FindValueByName(*item.word) != nullptr) return *item.word;
      std::vector<std::string> known = item.scope->KnownNames();
      for (int i = 0; i < words.value_count(); ++i) known.emplace_back(words.value(i)->name());
      Fail("unknown {} \"{}\", at {}{}", field.name(), *item.word, item.line,
           Suggest(*item.word, known));
    }
    case pb::FieldDescriptor::CPPTYPE_BOOL:
      return NumberOf({item}) != 0 ? "true" : "false";
    case pb::FieldDescriptor::CPPTYPE_FLOAT:
    case pb::FieldDescriptor::CPPTYPE_DOUBLE:
      return fmt::format("{}", NumberOf({item}));
    default:
      return WholeNumberText(field, NumberOf({item}));
  }
}

}  // namespace lamina
