#include "job/override.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cctype>
#include <memory>
#include <sstream>

#include "base/fail.h"
#include "base/text.h"
#include "job/net_spec.h"
#include "job/parse.h"

namespace lamina {
namespace {

std::string Quoted(const std::string& text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) quoted += fmt::format("\\{:03o}", c);
  return quoted + '"';
}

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
  if (const auto* block = dynamic_cast<const BlockProto*>(&element)) names.push_back(block->name());
  const auto* param = dynamic_cast<const ParamProto*>(&element);
  if (param != nullptr && param->has_name()) names.push_back(param->name());
  return names;
}

class Assignment {
 public:
  explicit Assignment(std::string value) : value_(std::move(value)) {}

  // `rest` is what is left of the dotted path; `at` is the path of `message`.
  void Apply(pb::Message& message, const std::string& at, const std::string& rest) {
    const size_t dot = rest.find('.', rest.starts_with('[') ? rest.find(']') : 0);
    const std::string word = rest.substr(0, dot);
    const pb::FieldDescriptor* field = FindField(*message.GetDescriptor(), word);
    if (field == nullptr) throw Error(UnknownField(*message.GetDescriptor(), word));
    if (dot == std::string::npos) return Replace(message, at, *field);
    if (field->message_type() == nullptr) Fail("{} is a value, and has no fields", word);
    if (field->is_repeated()) return ApplyToElements(message, at, *field, rest.substr(dot + 1));
    Apply(*message.GetReflection()->MutableMessage(&message, field), FieldPath(at, *field),
          rest.substr(dot + 1));
  }

  std::vector<std::string> replaced;

 private:
  void Replace(pb::Message& message, const std::string& at, const pb::FieldDescriptor& field) {
    const std::unique_ptr<pb::Message> parsed(message.New());
    if (!value_.empty()) {
      const std::string text = Spelling(field) + ": " + AsText(field, value_);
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
    if (other != nullptr && !value_.empty()) message.GetReflection()->ClearField(&message, other);
    replaced.push_back(FieldPath(at, field));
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
        if (name == rest) Fail("name a field of {} {}", field.name(), name);
        if (!rest.starts_with(name + ".") || name.size() < length) continue;
        if (name.size() > length) picked.clear();
        length = name.size();
        picked.push_back(i);
      }
    }
    if (picked.empty()) {
      const std::string word = rest.substr(0, rest.find('.'));
      Fail("the job has no {} \"{}\"{}", field.name(), word, Suggest(word, known));
    }
    for (const int i : picked) {
      Apply(*reflection.MutableRepeatedMessage(&message, &field, i), FieldPath(at, field, i),
            rest.substr(length + 1));
    }
  }

  std::string value_;
};

}  // namespace

std::vector<std::string> Override(JobProto& job, const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos) Fail("write FIELD=VALUE, as in train_steps=20");
  const std::string path = assignment.substr(0, equals);
  JobProto changed = job;
  Assignment change(assignment.substr(equals + 1));
  change.Apply(changed, "", path.starts_with("layer.") ? "neuralnet." + path : path);
  // The two are ways to say one thing, so either replaces the other.
  if (path == "epochs" && changed.has_epochs()) changed.clear_train_steps();
  if (path == "train_steps" && changed.has_train_steps()) changed.clear_epochs();
  job = std::move(changed);
  return change.replaced;
}

}  // namespace lamina
