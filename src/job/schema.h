// Questions about job.proto itself.
#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <string>
#include <vector>

namespace lamina {

namespace pb = google::protobuf;

// As a job file spells it: "num_output", or "[my.conf]" for an extension.
std::string Spelling(const pb::FieldDescriptor& field);
// The fields of a message, the extensions of loaded plugins among them.
std::vector<const pb::FieldDescriptor*> FieldsOf(const pb::Descriptor& message);
// Null if there is none.
const pb::FieldDescriptor* FindField(const pb::Descriptor& message, const std::string& spelling);
// The message for a field or an enum value that does not exist, with the nearest that does.
std::string UnknownField(const pb::Descriptor& message, const std::string& word);
std::string UnknownValue(const pb::FieldDescriptor& field, const std::string& word);

// The fields that are set.
std::vector<const pb::FieldDescriptor*> SetFields(const pb::Message& message);

// The name by which the registry knows a `type`, or the `user_type` that overrides it.
template <class Conf>
std::string TypeOf(const Conf& conf) {
  if (conf.has_user_type()) return conf.user_type();
  return std::string(
      pb::GetEnumDescriptor<decltype(conf.type())>()->FindValueByNumber(conf.type())->name());
}

}  // namespace lamina
