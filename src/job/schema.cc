#include "job/schema.h"

#include <fmt/format.h>

#include <map>

#include "base/text.h"

namespace lamina {

std::string Spelling(const pb::FieldDescriptor& field) {
  return field.is_extension() ? fmt::format("[{}]", field.full_name()) : std::string(field.name());
}

std::vector<const pb::FieldDescriptor*> FieldsOf(const pb::Descriptor& message) {
  std::vector<const pb::FieldDescriptor*> fields(message.field_count());
  for (int i = 0; i < message.field_count(); ++i) fields[i] = message.field(i);
  message.file()->pool()->FindAllExtensions(&message, &fields);
  return fields;
}

const pb::FieldDescriptor* FindField(const pb::Descriptor& message, const std::string& spelling) {
  if (!spelling.starts_with('[') || !spelling.ends_with(']')) {
    return message.FindFieldByName(spelling);
  }
  const auto* field =
      message.file()->pool()->FindExtensionByName(spelling.substr(1, spelling.size() - 2));
  return field != nullptr && field->containing_type() == &message ? field : nullptr;
}

std::string UnknownField(const pb::Descriptor& message, const std::string& word) {
  std::vector<std::string> known;
  for (const pb::FieldDescriptor* field : FieldsOf(message)) {
    known.push_back(Spelling(*field));
    if (field->message_type() != nullptr && FindField(*field->message_type(), word) != nullptr) {
      return fmt::format(R"(unknown field "{}" here; it belongs inside {} {{ }})", word,
                         Spelling(*field));
    }
  }
  if (!word.starts_with('['))
    return fmt::format(R"(unknown field "{}"{})", word, Suggest(word, known));
  std::erase_if(known, [](const std::string& name) { return !name.starts_with('['); });
  return fmt::format(R"(no plugin that is loaded has the settings "{}"{})", word,
                     known.empty() ? "; name it with plugin: or --plugin" : Suggest(word, known));
}

std::string UnknownValue(const pb::FieldDescriptor& field, const std::string& word) {
  // What other frameworks call some layers, which no edit distance would find.
  static const std::map<std::string, const char*> kOtherNames{{"kLinear", "kInnerProduct"},
                                                              {"kDense", "kInnerProduct"},
                                                              {"kFullyConnected", "kInnerProduct"},
                                                              {"kConv", "kConvolution"},
                                                              {"kConv2D", "kConvolution"},
                                                              {"kConv2d", "kConvolution"},
                                                              {"kMaxPool", "kPooling"},
                                                              {"kAvgPool", "kPooling"},
                                                              {"kSwish", "kSiLU"},
                                                              {"kDropPath", "kStochasticDepth"},
                                                              {"kCrossEntropyLoss", "kSoftmaxLoss"},
                                                              {"kBCELoss", "kSigmoidLoss"},
                                                              {"kL1Loss", "kMAELoss"},
                                                              {"kSmoothL1Loss", "kHuberLoss"}};
  if (field.enum_type()->name() == "LayerType" && kOtherNames.contains(word))
    return fmt::format(R"(unknown type "{}"; did you mean "{}"?)", word, kOtherNames.at(word));
  std::vector<std::string> known(field.enum_type()->value_count());
  for (int i = 0; i < std::ssize(known); ++i) known[i] = field.enum_type()->value(i)->name();
  return fmt::format(R"(unknown {} "{}"{})", field.name(), word, Suggest(word, known));
}

std::vector<const pb::FieldDescriptor*> SetFields(const pb::Message& message) {
  std::vector<const pb::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

}  // namespace lamina
