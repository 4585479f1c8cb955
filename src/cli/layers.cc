#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/text.h"
#include "cli/flags.h"
#include "job/arguments.h"
#include "job/block_library.h"
#include "job/layer_types.h"
#include "job/reference.h"
#include "lamina/job.pb.h"

namespace lamina::cli {
namespace {

std::vector<FieldReference> FieldsIn(const std::string& block) {
  const pb::FieldDescriptor* field = FindField(*LayerProto::descriptor(), block);
  if (field == nullptr || field->message_type() == nullptr) return {};
  return DescribeFields(*field->message_type());
}

Json ToJson(const LayerTypeInfo& type) {
  Json json{{"type", type.name},
            {"kind", type.kind},
            {"summary", type.about.summary},
            {"settings", Json::object()}};
  for (const std::string& block : type.about.settings) {
    for (const FieldReference& field : FieldsIn(block)) {
      json["settings"][block][field.name] = {{"type", field.type},
                                             {"default", field.fallback},
                                             {"range", field.range},
                                             {"help", field.comment}};
    }
  }
  return json;
}

std::string ToText(const LayerTypeInfo& type) {
  std::string text = fmt::format("{} ({} layer)\n{}\n", type.name, type.kind, type.about.summary);
  if (type.about.settings.empty()) text += "\nIt has no settings.\n";
  for (const std::string& block : type.about.settings) {
    text += fmt::format("\n{} {{\n", block);
    for (const FieldReference& field : FieldsIn(block)) {
      text += fmt::format("  {}: {}", field.name, field.type);
      if (!field.range.empty()) text += " in " + field.range;
      if (!field.fallback.empty()) {
        text += field.fallback == "required" ? ", required" : ", default " + field.fallback;
      }
      text += field.comment.empty() ? "\n" : fmt::format("\n      {}\n", field.comment);
    }
    text += "}\n";
  }
  return text;
}

Json ToJson(const LibraryBlock& block) {
  Json json{{"block", block.conf.name()},
            {"import", block.file},
            {"summary", block.summary},
            {"arguments", Json::array()},
            {"text", block.text}};
  for (const std::string& text : block.conf.arg()) {
    const NameAndValue arg = SplitAtEquals(text);
    json["arguments"].push_back({{"name", arg.name}, {"default", arg.value.value_or("required")}});
  }
  return json;
}

std::string ToText(const LibraryBlock& block) {
  return fmt::format("{} (block)\nTo use it, write import: \"{}\" inside neuralnet.\n\n{}",
                     block.conf.name(), block.file, block.text);
}

class LayersCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina layers\n  lamina layers kInnerProduct\n  lamina layers resnet_basic";
  }

  void Declare(Arguments& arguments) override {
    arguments.Optional("TYPE", "", type_,
                       "Show this type's settings, or this block of the library");
    flags_.Declare(arguments);
    arguments.Flag("--markdown", markdown_, "Print the reference of all layers and job fields");
    arguments.Flag("--json", json_, "Print the result as one JSON object");
  }

  int Run() override {
    flags_.Apply();
    if (markdown_) {
      Print(ReferencePage());
      return 0;
    }
    const std::vector<LayerTypeInfo> types = LayerTypes();
    type_.empty() ? List(types) : Show(types);
    return 0;
  }

 private:
  void List(const std::vector<LayerTypeInfo>& types) const {
    Json list;
    std::vector<std::vector<std::string>> table;
    for (const LayerTypeInfo& type : types) {
      list.push_back(ToJson(type));
      table.push_back({type.name, type.kind, type.about.summary});
    }
    Json blocks;
    for (const LibraryBlock& block : LibraryBlocks()) {
      blocks.push_back(ToJson(block));
      table.push_back({block.conf.name(), "block", block.summary});
    }
    json_ ? PrintJson({{"layers", list}, {"blocks", blocks}}) : Print(FormatTable(table));
  }

  void Show(const std::vector<LayerTypeInfo>& types) const {
    std::vector<std::string> known;
    for (const LayerTypeInfo& type : types) {
      if (type.name == type_) return json_ ? PrintJson(ToJson(type)) : Print(ToText(type));
      known.push_back(type.name);
    }
    for (const LibraryBlock& block : LibraryBlocks()) {
      if (block.conf.name() == type_)
        return json_ ? PrintJson(ToJson(block)) : Print(ToText(block));
      known.push_back(block.conf.name());
    }
    Fail("unknown layer type \"{}\"{}", type_, Suggest(type_, known));
  }

  std::string type_;
  bool json_ = false;
  bool markdown_ = false;
  PluginFlags flags_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<LayersCommand>(
      "layers", {.summary = "List the layer types and the library's blocks, or show one"});
}

}  // namespace lamina::cli
