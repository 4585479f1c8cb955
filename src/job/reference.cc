#include "job/reference.h"

#include <fmt/format.h>
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <sstream>

#include "base/fail.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

// Generated code drops comments, so the build also embeds a descriptor that keeps them.
const pb::DescriptorPool& CommentedSchema() {
  static const auto* const pool = [] {
    static constexpr unsigned char kBytes[] = {
#include "job_descriptor.inc"
    };
    pb::FileDescriptorSet files;
    if (!files.ParseFromArray(kBytes, sizeof kBytes)) FailRun("the built-in job.proto is damaged");
    auto* commented = new pb::DescriptorPool;
    commented->AllowUnknownDependencies();
    for (const pb::FileDescriptorProto& file : files.file()) commented->BuildFile(file);
    return commented;
  }();
  return *pool;
}

std::string CommentOn(const pb::FieldDescriptor& field) {
  const pb::FieldDescriptor* commented = CommentedSchema().FindFieldByName(field.full_name());
  pb::SourceLocation location;
  if (commented == nullptr || !commented->GetSourceLocation(&location)) return "";
  std::istringstream words(location.leading_comments);
  std::string comment;
  for (std::string word; words >> word;) comment += (comment.empty() ? "" : " ") + word;
  return comment;
}

std::string TypeText(const pb::FieldDescriptor& field) {
  std::string type(field.type_name());
  if (field.message_type() != nullptr) type = field.message_type()->name();
  if (field.enum_type() != nullptr) type = field.enum_type()->name();
  return field.is_repeated() ? "list of " + type : type;
}

std::string DefaultText(const pb::FieldDescriptor& field, const std::string& comment) {
  if (field.is_required()) return "required";
  if (field.is_repeated() || field.message_type() != nullptr) return "";
  // Some defaults are rules, not values, and the comment gives those.
  if (!field.has_default_value() && comment.find("default") != std::string::npos) return "";
  pb::FieldDescriptorProto described;
  field.CopyTo(&described);
  if (described.default_value().starts_with("kUser")) return "";
  if (field.has_default_value()) return described.default_value();
  if (field.enum_type() != nullptr) return std::string(field.default_value_enum()->name());
  if (field.type() == pb::FieldDescriptor::TYPE_BOOL) return "false";
  return field.type() == pb::FieldDescriptor::TYPE_STRING ? "" : "0";
}

}  // namespace

std::vector<FieldReference> DescribeFields(const pb::Descriptor& message) {
  std::vector<FieldReference> fields;
  for (const pb::FieldDescriptor* field : FieldsOf(message)) {
    const std::string& why = field->options().GetExtension(no_effect);
    const std::string comment =
        why.empty() ? CommentOn(*field) : "SINGA's. It has no effect: " + why + ".";
    fields.push_back({Spelling(*field), TypeText(*field), DefaultText(*field, comment),
                      field->options().GetExtension(range), comment});
  }
  return fields;
}

}  // namespace lamina
