#include "job/override.h"

#include <google/protobuf/reflection.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cctype>
#include <memory>
#include <sstream>

#include "base/fail.h"
#include "base/text.h"
#include "job/arguments.h"
#include "job/net_spec.h"
#include "job/parse.h"

namespace lamina {
namespace {

// The value as a job file would have it. A shell has eaten the quotes by now.
std::string AsText(const pb::FieldDescriptor& field, std::string value) {
  const bool bare_text = field.type() == pb::FieldDescriptor::TYPE_STRING &&
                         value.find('"') == std::string::npos && !value.starts_with('\'');
  if (!field.is_repeated()) return bare_text ? Quoted(value) : value;
  const bool bracketed = value.starts_with('[') && value.ends_with(']');
  if (bracketed) value = value.substr(1, value.size() - 2);
  if (!bare_text) return "[" + value + "]";
  const bool one_path = field.options().GetExtension(is_path) && !bracketed;
  std::istringstream items(value);
  std::string list;
  for (std::string item; std::getline(items >> std::ws, item, one_path ? '\0' : ',');) {
    list += (list.empty() ? "" : ", ") + Quoted(item);
  }
  return "[" + list + "]";
}

// The names by which an element of a list of blocks can be picked.
std::vector<std::string> NamesOf(const pb::Message& element, int index) {
  if (const auto* layer = dynamic_cast<const LayerProto*>(&element)) {
    std::vector<std::string> names{layer->name()};
    for (const Phase phase : kPhases) {
      if (InNet(*layer, phase)) names.push_back(fmt::format("{}@{}", layer->name(), NameOf(phase)));
    }
    return names;
  }
  std::vector<std::string> names{std::to_string(index)};
  const pb::FieldDescriptor* name = FindField(*element.GetDescriptor(), "name");
  if (name != nullptr && name->type() == pb::FieldDescriptor::TYPE_STRING && !name->is_repeated() &&
      element.GetReflection()->HasField(element, name)) {
    names.push_back(element.GetReflection()->GetString(element, name));
  }
  return names;
}

// `rest` starts with a name that none of the `known` elements of `field` has.
[[noreturn]] void RefuseUnknownElement(const pb::FieldDescriptor& field, const std::string& rest,
                                       const std::vector<std::string>& known) {
  // The name ends before the first word that is a field, or else before the last word.
  size_t end = rest.find('.');
  for (size_t next = 0; end != std::string::npos; end = next) {
    next = rest.find('.', end + 1);
    const std::string word = rest.substr(end + 1, next - end - 1);
    if (next == std::string::npos || word.starts_with('[') ||
        FindField(*field.message_type(), word) != nullptr) {
      break;
    }
  }
  const std::string name = rest.substr(0, end);
  const auto inner = std::ranges::find_if(
      known, [&](const std::string& other) { return other.starts_with(name + "."); });
  if (inner != known.end() && field.message_type() == LayerProto::descriptor()) {
    throw UseWasExpanded(fmt::format(
        R"(the job has no layer "{}", only the layers of its block; name one, such as "{}")", name,
        *inner));
  }
  Fail("the job has no {} \"{}\"{}", field.name(), name, Suggest(name, known));
}

class Assignment {
 public:
  explicit Assignment(ValueOfField value) : value_(std::move(value)) {}

  // `rest` is what is left of the dotted path; `at` is the path of `message`.
  void Apply(pb::Message& message, const std::string& at, const std::string& rest) {
    const size_t dot = rest.find('.', rest.starts_with('[') ? rest.find(']') : 0);
    const std::string word = rest.substr(0, dot);
    const pb::FieldDescriptor* field = FindField(*message.GetDescriptor(), word);
    if (field == nullptr) throw Error(UnknownField(*message.GetDescriptor(), word));
    if (dot == std::string::npos) return Replace(message, at, *field);
    if (word == "arg" && field->file() == JobProto::descriptor()->file() &&
        rest.find('.', dot + 1) == std::string::npos) {
      return ReplaceArgument(message, at, *field, rest.substr(dot + 1));
    }
    if (field->message_type() == nullptr) Fail("{} is a value, and has no fields", word);
    if (field->is_repeated()) return ApplyToElements(message, at, *field, rest.substr(dot + 1));
    Apply(*message.GetReflection()->MutableMessage(&message, field), FieldPath(at, *field),
          rest.substr(dot + 1));
  }

  std::vector<std::string> replaced;

 private:
  void Replace(pb::Message& message, const std::string& at, const pb::FieldDescriptor& field) {
    const std::unique_ptr<pb::Message> parsed(message.New());
    const std::string value = value_(field);
    if (!value.empty()) {
      const std::string text = Spelling(field) + ": " + AsText(field, value);
      if (const auto mistake = ParseText(text, *parsed)) throw Error(mistake->message);
      if (SetFields(*parsed).size() > 1) Fail("one --set gives one field its value");
    }
    message.GetReflection()->ClearField(&message, &field);
    message.MergeFrom(*parsed);
    // `type` and `user_type` are ways to say one thing.
    const char* rival = field.name() == "type"        ? "user_type"
                        : field.name() == "user_type" ? "type"
                                                      : "";
    const pb::FieldDescriptor* other = FindField(*message.GetDescriptor(), rival);
    if (other != nullptr && !value.empty()) message.GetReflection()->ClearField(&message, other);
    replaced.push_back(FieldPath(at, field));
  }

  // In a layer's or a block's list of "name = value".
  void ReplaceArgument(pb::Message& message, const std::string& at,
                       const pb::FieldDescriptor& field, const std::string& name) {
    const auto list =
        message.GetReflection()->GetMutableRepeatedFieldRef<std::string>(&message, &field);
    const auto* layer = dynamic_cast<const LayerProto*>(&message);
    if (layer != nullptr && !layer->has_block() && layer->set().empty())
      Fail("layer \"{}\" uses no block, so it has no arguments", layer->name());
    std::vector<std::string> names;
    for (int i = 0; i < list.size(); ++i) names.push_back(SplitAtEquals(list.Get(i)).name);
    const int index = static_cast<int>(std::ranges::find(names, name) - names.begin());
    if (index == list.size()) {
      if (layer == nullptr) Fail("the block has no argument \"{}\"{}", name, Suggest(name, names));
      list.Add("");
    }
    const std::string value = value_(field);
    list.Set(index, value.empty() ? name : name + " = " + value);
    if (value.empty() && layer != nullptr) {  // The block's default then holds.
      list.SwapElements(index, list.size() - 1);
      list.RemoveLast();
    }
    replaced.push_back(FieldPath(at, field, index));
  }

  // A name may itself hold dots, so the longest one that fits is meant.
  void ApplyToElements(pb::Message& message, const std::string& at,
                       const pb::FieldDescriptor& field, const std::string& rest) {
    const pb::Reflection& reflection = *message.GetReflection();
    // A layer's params need not be written out to be set by position.
    if (field.message_type() == ParamProto::descriptor() && rest.size() > 1 &&
        std::isdigit(static_cast<unsigned char>(rest[0])) != 0 && rest[1] == '.') {
      while (reflection.FieldSize(message, &field) <= rest[0] - '0') {
        reflection.AddMessage(&message, &field);
      }
    }
    std::vector<std::string> known;
    std::vector<int> picked;
    size_t length = 0;
    for (int i = 0; i < reflection.FieldSize(message, &field); ++i) {
      for (const auto& name : NamesOf(reflection.GetRepeatedMessage(message, &field, i), i)) {
        if (name.find('@') == std::string::npos) known.push_back(name);
        if (name == rest) {
          std::vector<std::string> fields;
          for (const auto* own : FieldsOf(*field.message_type())) fields.push_back(Spelling(*own));
          Fail("name a field of {} {}{}", field.name(), name, Suggest("", fields));
        }
        if (!rest.starts_with(name + ".") || name.size() < length) continue;
        if (name.size() > length) picked.clear();
        length = name.size();
        picked.push_back(i);
      }
    }
    if (picked.empty()) RefuseUnknownElement(field, rest, known);
    for (const int i : picked) {
      Apply(*reflection.MutableRepeatedMessage(&message, &field, i), FieldPath(at, field, i),
            rest.substr(length + 1));
    }
  }

  ValueOfField value_;
};

}  // namespace

std::string Quoted(const std::string& text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) quoted += fmt::format("\\{:03o}", c);
  return quoted + '"';
}

std::vector<std::string> AssignField(pb::Message& message, const std::string& path,
                                     const ValueOfField& value) {
  Assignment change(value);
  change.Apply(message, "", path);
  return change.replaced;
}

std::vector<std::string> Override(JobProto& job, const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos) Fail("write FIELD=VALUE, as in train_steps=20");
  const std::string path = assignment.substr(0, equals);
  JobProto changed = job;
  std::vector<std::string> replaced =
      AssignField(changed, path.starts_with("layer.") ? "neuralnet." + path : path,
                  [&](const pb::FieldDescriptor&) { return assignment.substr(equals + 1); });
  // The two are ways to say one thing, so either replaces the other.
  if (path == "epochs" && changed.has_epochs()) changed.clear_train_steps();
  if (path == "train_steps" && changed.has_train_steps()) changed.clear_epochs();
  job = std::move(changed);
  return replaced;
}

}  // namespace lamina
