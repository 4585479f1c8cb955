#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.h"
#include "job/layer_types.h"
#include "job/reference.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

std::string MarkdownLink(const std::string& text, std::string_view heading) {
  std::string anchor(heading);
  std::transform(anchor.begin(), anchor.end(), anchor.begin(), ToLower);
  return fmt::format("[{}](#{})", text, anchor);
}

// Markdown would take a <word> for a tag, and a pair of stars for emphasis.
std::string Escaped(const std::string& text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '<' || c == '|' || c == '*') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string LayerTable() {
  std::string text = "| Type | Kind | What it does | Settings |\n|---|---|---|---|\n";
  for (const LayerTypeInfo& type : LayerTypes()) {
    std::string settings;
    for (const std::string& block : type.about.settings) {
      const pb::FieldDescriptor* field = FindField(*LayerProto::descriptor(), block);
      if (field == nullptr || field->message_type() == nullptr) continue;
      settings += (settings.empty() ? "" : ", ") +
                  MarkdownLink("`" + block + "`", field->message_type()->name());
    }
    text += fmt::format("| `{}` | {} | {} | {} |\n", type.name, type.kind,
                        Escaped(type.about.summary), settings);
  }
  return text;
}

std::string TypeCell(const pb::FieldDescriptor& field, const std::string& type) {
  if (field.message_type() != nullptr) return MarkdownLink(type, field.message_type()->name());
  if (field.enum_type() == LayerType_descriptor()) return MarkdownLink(type, "layers");
  if (field.enum_type() == nullptr) return type;
  std::string values;
  for (int i = 0; i < field.enum_type()->value_count(); ++i) {
    const std::string_view name = field.enum_type()->value(i)->name();
    if (!name.starts_with("kUser"))
      values += fmt::format("{}`{}`", values.empty() ? "" : ", ", name);
  }
  return (field.is_repeated() ? "list of " : "") + values;
}

bool HasNoEffect(const pb::FieldDescriptor& field) {
  return field.options().HasExtension(no_effect);
}

// Lists the fields that have an effect, and adds the messages that they hold to those `pending`.
std::string MessageTable(const pb::Descriptor& message,
                         std::vector<const pb::Descriptor*>& pending) {
  std::string text = fmt::format(
      "\n### {}\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n", message.name());
  for (const FieldReference& described : DescribeFields(message)) {
    const pb::FieldDescriptor& field = *FindField(message, described.name);
    if (HasNoEffect(field)) continue;
    const pb::Descriptor* nested = field.message_type();
    if (nested != nullptr && std::count(pending.begin(), pending.end(), nested) == 0)
      pending.push_back(nested);
    text +=
        fmt::format("| `{}` | {}{} | {} | {} |\n", described.name, TypeCell(field, described.type),
                    described.range.empty() ? "" : " in " + described.range, described.fallback,
                    Escaped(described.comment));
  }
  return text;
}

// The types are not links, since a message that only these fields hold has no table.
std::string NoEffectSection(const std::vector<const pb::Descriptor*>& messages) {
  std::string text =
      "\n## SINGA's fields that have no effect\n\n"
      "Lamina accepts these fields so that [SINGA's jobs](singa.md) run as they are.\n"
      "Any value but the default gets a warning.\n\n"
      "| Message | Field | Type | Default | Why it has no effect |\n|---|---|---|---|---|\n";
  for (const pb::Descriptor* message : messages) {
    const std::string name(message->name());
    for (const FieldReference& described : DescribeFields(*message)) {
      const pb::FieldDescriptor& field = *FindField(*message, described.name);
      if (!HasNoEffect(field)) continue;
      text += fmt::format("| {} | `{}` | {} | {} | {} |\n", MarkdownLink(name, name),
                          described.name, described.type, described.fallback,
                          Escaped(field.options().GetExtension(no_effect)));
    }
  }
  return text;
}

}  // namespace

std::string ReferencePage() {
  std::string text =
      "# Reference\n\n"
      "Every layer type and job field. `lamina layers --markdown > docs/reference.md` writes this "
      "page from the\n"
      "registry and the comments in `src/proto/job.proto`.\n\n## Layers\n\n" +
      LayerTable() + "\n## Job fields\n\nA job file is one `JobProto`.\n";
  std::vector<const pb::Descriptor*> messages{JobProto::descriptor()};
  for (size_t i = 0; i < messages.size(); ++i) text += MessageTable(*messages[i], messages);
  return text + NoEffectSection(messages);
}

}  // namespace lamina
